"""Which of a file's likelihoods is meant, and the distributions and data that make it."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ...model.variables import suggestion
from ..nodes import Node
from .document import Document, listing, look_up


class Selection(NamedTuple):
    name: str
    #: References to distributions, each with one to its data or with a number.
    pairs: list[tuple[Node, Node]]
    auxiliary: list[Node]
    analysis: Node


def _choose(root: Node, wanted: str | None, among: Collection[str], keyword: str) -> str:
    """The one that is asked for, or the only one. ROOT adds Asimov data unasked."""
    if wanted is not None:
        if wanted not in among:
            root.fail(f"there is no {keyword} '{wanted}'. {suggestion(wanted, among)}")
        return wanted
    real = [name for name in among if "asimov" not in name.lower()] or list(among)
    if not real:
        root.fail(f"there is no {keyword} in it, and a likelihood needs that.")
    if len(real) > 1:
        listed = ", ".join(map(repr, list(among)[:30]))
        root.fail(f"there are several to choose from. Pass {keyword}= one of {listed}.")
    return real[0]


def select(
    document: Document, likelihood: str | None, distribution: str | None, data: str | None
) -> Selection:
    root = document.root
    likelihoods, analyses = listing(root.get("likelihoods", [])), listing(root.get("analyses", []))
    if likelihood is None and (not likelihoods or (distribution, data) != (None, None)):
        return Selection("", _pairs(document, distribution, data), [], Node({}, "analyses", root))
    if likelihood in analyses and likelihood not in likelihoods:
        analysis = analyses[likelihood]
        entry = look_up(analysis["likelihood"], likelihoods, "likelihood")
    else:
        entry = likelihoods[_choose(root, likelihood, likelihoods, "likelihood")]
        own = {
            name: one
            for name, one in analyses.items()
            if look_up(one["likelihood"], likelihoods, "likelihood") is entry
        }
        if len(own) > 1 and likelihood not in own:
            _choose(root, None, own, "likelihood")
        analysis = own.get(likelihood or "") or next(iter(own.values()), Node({}, "analyses", root))
    distributions = entry["distributions"].elements()
    pairs = list(zip(distributions, entry["data"].elements(len(distributions)), strict=True))
    auxiliary = [
        *entry.get("aux_distributions", []).elements(),
        *analysis.get("aux_likelihood_terms", []).elements(),
    ]
    return Selection(entry["name"].value, pairs, auxiliary, analysis)


def _pairs(
    document: Document, distribution: str | None, data: str | None
) -> list[tuple[Node, Node]]:
    """For the files in which ROOT writes no likelihood: all those without a ModelConfig."""
    root = document.root
    models, datasets = (
        document.roots_own.get(key, {}).members()
        for key in ("combined_distributions", "combined_datasets")
    )
    pieces = {
        f"{name}_{label.text()}"
        for name, one in datasets.items()
        for label in one["labels"].elements()
    }
    used = {part.value for one in models.values() for part in one["distributions"].elements()}
    used.update(part for entry in document.distributions.values() for part in document.parts(entry))
    outermost = [
        name
        for name, entry in document.distributions.items()
        if name not in used and entry["type"].text() not in _RESOLUTIONS
    ]
    everything = [*models, *(outermost if distribution is None else document.distributions)]
    name = _choose(root, distribution, everything, "distribution")
    if name not in models:
        whole = [key for key in document.data if key not in pieces or data is not None]
        chosen = _choose(root, data, whole, "data")
        return [(document.distributions[name]["name"], document.data[chosen]["name"])]
    chosen, labels = _choose(root, data, datasets, "data"), models[name]["labels"].elements()
    references = models[name]["distributions"].elements(len(labels))
    return [
        (reference, Node(f"{chosen}_{label.text()}", label.key, label.parent))
        for reference, label in zip(references, labels, strict=True)
    ]


_RESOLUTIONS = ("gauss_model_function", "truth_model_function")
