"""`load_hs3`."""

from __future__ import annotations

from typing import Any

from ...likelihood import BaseLikelihood, Constraint, SimultaneousLikelihood
from ...likelihood.histfactory import Auxiliary, Description, HistFactory
from ...model import Parameter
from ..json_files import read_json
from ..nodes import Node
from .constraints import constraint_on_rows, read_constraint
from .correlated import read_correlated
from .datasets import read_channel
from .document import Document, look_up, one_or_more, read_label
from .extensions import with_simulations
from .histfactory_reading import HistFactoryReader, as_auxiliary
from .pdf_reading import Models
from .selection import Selection, select


def load_hs3(
    path: Any,
    *,
    likelihood: str | None = None,
    distribution: str | None = None,
    data: str | None = None,
) -> BaseLikelihood:
    """The likelihood in an HS3 file, from `save_hs3`, ROOT or elsewhere.

    `path` may also be gzipped, an open file or parsed JSON. If the file holds several likelihoods
    or analyses, name one in `likelihood`; if it holds none, its `distribution` and `data` make one,
    and need naming only where there is a choice. A fault raises ValueError with its JSON path.

    >>> loaded = load_hs3({
    ...     "metadata": {"hs3_version": "0.2"},
    ...     "distributions": [{"name": "count", "type": "poisson_dist", "x": "n", "mean": "rate"}],
    ...     "domains": [{"name": "all", "axes": [{"name": "rate", "min": 0, "max": 20}]}],
    ...     "data": [{"name": "d", "type": "unbinned", "axes": [{"name": "n"}], "entries": [[7]]}],
    ... })
    >>> round(loaded.fit().values["rate"], 4)
    7.0
    """
    if likelihood is not None and (distribution, data) != (None, None):
        raise ValueError("load_hs3 takes `likelihood`, or `distribution` and `data`, not both.")
    for name in (likelihood, distribution, data):
        if not isinstance(name, str | None):
            raise TypeError(f"load_hs3 takes the names of entries in the file, not {name!r}.")
    root = read_json(path, "the HS3 document")
    with root.blamed():
        document = Document(root)
        selection = select(document, likelihood, distribution, data)
        document.configure(selection.analysis)
        return _Assembly(document, selection).whole()


def _with_constraints(likelihood: BaseLikelihood, constraints: list[Constraint]) -> BaseLikelihood:
    return likelihood.copy_with(terms=(*likelihood.terms, *constraints))


class _Assembly:
    """Puts the terms together: as `misc` lays them out, and then any that it leaves over."""

    def __init__(self, document: Document, selection: Selection) -> None:
        self.document, self.selection, self.models = document, selection, Models(document)
        #: Those that are not placed yet.
        self.pairs = list(selection.pairs)
        #: By the name of their distribution or dataset; None where one is part of a HistFactory.
        self.constraints: dict[str, Constraint | None] = {}
        for distribution, data in self.pairs:
            look_up(distribution, document.distributions, "distribution")
            if self._point(data) is None:
                for axis in document.data[data.value]["axes"].elements():
                    document.add_column(axis)

    def _point(self, data: Node) -> Node | None:
        """The number, if the data are only that."""
        if not isinstance(data.value, str):
            return data
        entry = look_up(data, self.document.data, "dataset")
        return entry["value"] if entry["type"].text() == "point" else None

    def _take(self, data: Node) -> tuple[Node, Node]:
        names = [listed.value for _, listed in self.pairs]
        if data.text() not in names:
            data.fail("the likelihood has no such dataset. If it was edited, remove /misc.")
        return self.pairs.pop(names.index(data.value))

    def _constraint(self, place: Node) -> Constraint:
        name = place["data" if "data" in place else "distribution"]
        if self.constraints.get(name.text()) is None:
            if "data" in place:
                found = constraint_on_rows(self.models, *self._take(name))
            elif any(name.value == listed.value for listed in self.selection.auxiliary):
                found = read_constraint(self.models, name)
            else:
                name.fail("the likelihood has no such constraint. If it was edited, remove /misc.")
            self.constraints[name.value] = found
        return self.constraints[name.value]  # type: ignore[return-value]

    def _laid_out(self, layout: Node) -> BaseLikelihood:
        document = self.document
        constraints = list(map(self._constraint, layout["constraints"].elements()))
        if "channels" in layout:
            parts = {
                read_label(n["label"]): self._laid_out(n) for n in layout["channels"].elements()
            }
            channels: Any = parts if layout["labelled"].flag() else list(parts.values())
            return SimultaneousLikelihood(channels, constraints=constraints)
        if "histfactory" in layout:
            reader, records = HistFactoryReader(document), layout["auxiliaries"].elements()
            pairs = map(self._take, layout["histfactory"].elements())
            channels = tuple(reader.channel(*pair, pair[0].value) for pair in pairs)
            description = Description(channels, tuple(map(reader.listed, records)))
            listed = (
                record["distribution"].text() for record in records if "distribution" in record
            )
            self.constraints |= dict.fromkeys(listed)
            self.models.met |= reader.referred
            poi: Any = document.value(layout["poi"]) if "poi" in layout else None
            return HistFactory.from_description(description, poi=poi, constraints=constraints)
        if "correlated" in layout:
            plain: BaseLikelihood = read_correlated(document, *self._take(layout["correlated"]))
        else:
            distribution, data = self._take(layout["data"])
            plain = read_channel(document, self.models.pdf(distribution), data)
            if "simulations" in layout:
                plain = with_simulations(document, plain, layout["simulations"])
        return _with_constraints(plain, constraints)

    def _label(self, distribution: Node, data: Node) -> str:
        """The state of ROOT's index category, or else the distribution's name."""
        for whole, entry in self.document.roots_own.get("combined_datasets", {}).members().items():
            for label in entry["labels"].elements():
                if data.value == f"{whole}_{label.text()}":
                    return label.value
        return distribution.value

    def _other_constraints(self, references: list[Node]) -> list[Constraint]:
        """Each counts once, however often it is named. A product stands for its factors."""
        found = []
        while references:
            reference = references.pop(0)
            entry = look_up(reference, self.document.distributions, "distribution")
            if reference.value in self.constraints:
                continue
            self.constraints[reference.value] = None
            if entry["type"].value == "product_dist":
                references += entry["factors"].elements()
            else:
                found.append(read_constraint(self.models, reference))
        return found

    def _poi(self, among: BaseLikelihood) -> Parameter | None:
        given = self.selection.analysis.first_of("parameter_of_interest", "parameters_of_interest")
        names = [name.text() for name in one_or_more(given)] if given else []
        return next((p for name in names for p in among.parameters if p.name == name), None)

    def whole(self) -> BaseLikelihood:
        document, reader = self.document, HistFactoryReader(self.document)
        parts: dict[str, BaseLikelihood] = {}
        if (layout := document.annotation("likelihoods", self.selection.name)).mapping():
            parts[self.selection.name] = self._laid_out(layout)
        binned, constraints, labels = [], [], set(parts)
        for k, (distribution, data) in enumerate(self.pairs):
            label = self._label(distribution, data)
            labels.add(label := f"{label}_{k}" if label in labels else label)
            if (point := self._point(data)) is not None:
                constraints.append(read_constraint(self.models, distribution, point))
            elif (channel := self._histfactory_in(distribution)) is not None:
                binned.append(reader.channel(channel, data, label.removeprefix("model_")))
            else:
                parts[label] = read_channel(document, self.models.pdf(distribution), data)
        referred = [*reader.referred.values(), *self.models.met.values(), *self.selection.auxiliary]
        constraints += self._other_constraints(referred)
        if binned:
            own = {c: as_auxiliary(c) for c in constraints}
            constraints = [c for c in constraints if own[c] is None]
            auxiliaries: list[Auxiliary] = [*filter(None, own.values()), *reader.implied.values()]
            description = Description(tuple(binned), tuple(auxiliaries))
            model = HistFactory.from_description(description)
            parts["histfactory"] = model.copy_with(_poi=getattr(self._poi(model), "name", None))
        if len(parts) != 1:
            return SimultaneousLikelihood(parts, constraints=constraints)
        (only,) = parts.values()
        if isinstance(only, SimultaneousLikelihood) and constraints:
            return SimultaneousLikelihood(
                only.channels, constraints=[*only.constraints, *constraints]
            )
        return _with_constraints(only, constraints)

    def _histfactory_in(self, reference: Node) -> Node | None:
        """The reference to a HistFactory channel, alone or in a product with constraints."""
        document = self.document
        entry = document.distributions[reference.value]
        factors = (
            entry["factors"].elements() if entry["type"].value == "product_dist" else [reference]
        )
        kinds = [look_up(f, document.distributions, "distribution")["type"].value for f in factors]
        if kinds.count("histfactory_dist") != 1:
            return None
        channel = factors.pop(kinds.index("histfactory_dist"))
        self.models.met |= {factor.value: factor for factor in factors}
        return channel
