"""`save_hs3`."""

from __future__ import annotations

import math
import os
from collections.abc import Collection

from ...likelihood import (
    BaseLikelihood,
    Constraint,
    ExternalLikelihood,
    SimultaneousLikelihood,
)
from ...likelihood.binned import BinnedTerm
from ...likelihood.gaussian import GaussianTerm
from ...likelihood.histfactory import HistFactory
from ...likelihood.unbinned import UnbinnedTerm
from ..json_files import write_json
from .constraints import write_constraint
from .correlated import write_correlated
from .datasets import write_channel
from .document import FORMAT_VERSION
from .draft import Draft, Entry, written_label
from .extensions import write_simulations
from .histfactory_writing import HistFactoryWriter
from .loading import load_hs3

HS3_VERSION = "0.2"
#: Of `nll` as loaded, relative to its size and the number of events: that of a quadrature.
_AGREEMENT = 1e-7


def save_hs3(likelihood: BaseLikelihood, path: str | os.PathLike[str]) -> None:
    """Write a likelihood, with its data and auxiliary measurements, as HS3 JSON.

    `load_hs3` gives it back, and ROOT's `RooJSONFactoryWSTool` reads it. What HS3 cannot hold
    raises ValueError, and then no file is touched. A name that ends in `.gz` is gzipped.

    >>> import tempfile, pystatmodel as psm
    >>> x, mean = psm.Observable("x"), psm.Parameter("mean", 0.0)
    >>> likelihood = psm.Likelihood(psm.Gaussian(x, mean, 1), [1.0, 2.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_hs3(likelihood, f"{folder}/model.json")
    ...     psm.load_hs3(f"{folder}/model.json").nll() == likelihood.nll()
    True
    """
    if not isinstance(likelihood, BaseLikelihood):
        raise TypeError(
            f"save_hs3 takes a likelihood and then a path, not {type(likelihood).__name__}. "
            "For a model, make a Likelihood of it and its data."
        )
    if not isinstance(path, str | os.PathLike) or os.path.isdir(path):
        raise TypeError(f"save_hs3 takes the path of a file, such as 'model.json', not {path!r}.")
    try:
        document = _document(likelihood)
        _require_equal(likelihood, load_hs3(document))
    except ValueError as error:
        raise ValueError(f"This likelihood cannot be saved as HS3: {error}") from None
    write_json(document, path)


def _require_equal(original: BaseLikelihood, loaded: BaseLikelihood) -> None:
    """A subclass may compute something that its formula does not show."""
    for name in {p.name for p in loaded.parameters} - {p.name for p in original.parameters}:
        raise ValueError(f"the file would have a further parameter, '{name}'.")
    ours, theirs = original.nll(), loaded.nll()
    events = sum(abs(term.events) for term in original.terms)
    if not math.isclose(ours, theirs, rel_tol=_AGREEMENT, abs_tol=_AGREEMENT * (1 + events)):
        raise ValueError(f"its nll is {ours}, but that of the file would be {theirs}.")


def _write_likelihood(draft: Draft, likelihood: BaseLikelihood, label: str) -> Entry:
    """Write its parts, and return how they fit together."""
    if any(term.datasets != 1 for term in likelihood.terms):
        raise ValueError("it is a batch of toys. Save one of them: batch.dataset(k).")
    constraints, first = likelihood.constraints, likelihood.terms[0]
    layout: Entry
    if isinstance(likelihood, SimultaneousLikelihood):
        channels = likelihood.channels
        parts = [
            {"label": written_label(key)}
            | _write_likelihood(draft, part, key if isinstance(key, str) and key else label)
            for key, part in channels.items()
        ]
        layout = {"channels": parts, "labelled": likelihood.summands() == [likelihood]}
        inner = {c.identity for part in channels.values() for c in part.constraints}
        constraints = tuple(c for c in constraints if c.identity not in inner)
    elif isinstance(likelihood, HistFactory):
        written = HistFactoryWriter(draft, likelihood.description)
        layout = {"histfactory": written.data, "auxiliaries": written.auxiliaries}
        if likelihood.poi is not None:
            layout["poi"] = draft.variable(likelihood.poi)
            draft.of_interest[layout["poi"]] = None
    elif isinstance(first, UnbinnedTerm | BinnedTerm) and not isinstance(first, Constraint):
        layout = {"data": write_channel(draft, first, label)}
        if simulations := write_simulations(draft, likelihood):
            layout["simulations"] = simulations
    elif isinstance(first, GaussianTerm):
        layout = {"correlated": write_correlated(draft, first, label)}
    elif isinstance(likelihood, ExternalLikelihood):
        raise ValueError("an ExternalLikelihood is Python code, which a file must not hold.")
    else:
        raise ValueError(
            f"HS3 has nothing like a {type(likelihood).__name__}. Keep it with pickle."
        )
    return layout | {"constraints": [write_constraint(draft, c) for c in constraints]}


def _for_root(draft: Draft) -> Entry:
    """From these ROOT makes one RooSimultaneous, one dataset and a ModelConfig."""
    models = draft.channels | draft.for_root
    labels = list(models)
    if draft.aux_distributions and labels:
        # As factors they count in a plain fitTo as well, and still only once.
        factors = [models[labels[0]], *draft.aux_distributions]
        stem = f"{factors[0]}_constrained"
        models[labels[0]] = draft.add("distributions", stem, "product_dist", factors=factors)
    joined = {"index_cat": "channelCat", "indices": list(range(len(labels))), "labels": labels}
    return {
        "combined_distributions": {"simPdf": joined | {"distributions": list(models.values())}},
        "combined_datasets": {"obsData": joined},
        "ModelConfigs": {"model": {"mcName": "ModelConfig", "pdfName": "simPdf"}},
    }


def _document(likelihood: BaseLikelihood) -> Entry:
    from ... import __version__

    draft = Draft(likelihood.parameters)
    layout = _write_likelihood(draft, likelihood, "channel")
    labels, distributions = list(draft.channels), list(draft.channels.values())
    nuisances = [
        name
        for p in likelihood.free_parameters
        if (name := draft.variable(p)) not in draft.of_interest
    ]
    groups: dict[str, Collection[str]] = {
        "default_domain": draft.axes,
        "model_parameters_of_interest": draft.of_interest,
        "model_nuisance_parameters": nuisances,
        "model_global_observables": draft.global_observables,
    }
    domains: list[Entry] = [
        {"name": name, "type": "product_domain", "axes": [draft.axes[v] for v in members]}
        for name, members in groups.items()
        if members
    ]
    metadata: Entry = {
        "hs3_version": HS3_VERSION,
        "packages": [{"name": "pystatmodel", "version": __version__}],
    }
    for_root = _for_root(draft)
    return {
        "metadata": metadata | ({"description": " ".join(draft.notes)} if draft.notes else {}),
        "analyses": [
            {
                "name": "model",
                "likelihood": "likelihood",
                "parameters_of_interest": list(draft.of_interest),
                "domains": [domain["name"] for domain in domains[1:]],
                "init": "default_values",
            }
        ],
        "likelihoods": [
            {
                "name": "likelihood",
                "distributions": distributions,
                "data": [f"obsData_{label}" for label in labels],
                "aux_distributions": draft.aux_distributions,
            }
        ],
        "distributions": draft.sections["distributions"],
        "functions": draft.sections["functions"],
        "domains": domains + draft.sections["domains"],
        "parameter_points": [{"name": "default_values", "parameters": list(draft.values.values())}],
        "misc": {
            "pystatmodel": {
                "format_version": FORMAT_VERSION,
                "likelihoods": {"likelihood": layout},
                **draft.ours,
            },
            "ROOT_internal": for_root,
        },
        "data": draft.sections["data"],
    }
