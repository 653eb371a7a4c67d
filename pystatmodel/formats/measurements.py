"""A pyhf measurement: its parameter of interest, and what it changes in the other parameters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..expression import Expression
from ..likelihood.histfactory import Auxiliary, Description
from ..model.variables import Parameter, UnknownName, suggestion
from .nodes import Node

#: Modifiers of one family may share a name, and with it their parameters.
FAMILIES = {"normsys": "systematic", "histosys": "systematic"} | {
    kind: kind for kind in ("normfactor", "lumi", "staterror", "shapesys", "shapefactor")
}
#: The value and bounds of a single parameter.
_DEFAULTS = {"systematic": (0, (-5, 5)), "normfactor": (1, (0, 10)), "lumi": (1, (0, 10))}
#: The key for the `Auxiliary.scale` of the families that have one.
_SCALES = {"systematic": "sigmas", "lumi": "sigmas", "staterror": "sigmas", "shapesys": "factors"}
_KEYS = ("name", "inits", "bounds", "auxdata", "sigmas", "factors", "fixed")


@dataclass
class ParameterSet:
    """The modifiers of one name; `node` is the first of them."""

    name: str
    family: str
    node: Node
    #: Its parameter, with pyhf's defaults, unless it has one for each bin.
    scalar: Any
    #: In that case, the number of bins in each channel that uses it.
    bins: dict[str, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """A staterror has other parameters in each channel; a shapefactor has the same ones."""
        counts = self.bins.values()
        return sum(counts) if self.family == "staterror" else max(counts, default=1)

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[{k}]" for k in range(self.size)] if self.bins else [self.name]


def find_config(root: Node, chosen: str | int | None) -> Node:
    """The settings of the measurement with this name or position, or of the first."""
    named = root["measurements"].named() or root["measurements"].fail("there must be at least one.")
    known: dict[Any, Node] = {**named, **dict(enumerate(named.values()))}
    key = 0 if chosen is None else chosen
    if key not in list(known):
        raise UnknownName(
            f"{root.source}, at /measurements: there is no measurement {chosen!r}. "
            + suggestion(chosen, named)
        )
    known[key]["config"].mapping(("poi", "parameters"))
    return known[key]["config"]


class Measurement:
    """`sets` fills as the modifiers are read. `shared` parameters stand in for their namesakes."""

    def __init__(self, config: Node, shared: Iterable[Parameter]) -> None:
        self.config, self.shared = config, {parameter.name: parameter for parameter in shared}
        self.settings = config.get("parameters", []).named()
        self.sets: dict[str, ParameterSet] = {}

    def add(self, modifier: Node) -> ParameterSet:
        name, family = modifier["name"].value, FAMILIES[modifier["type"].value]
        if family == "lumi" and name not in self.settings:
            modifier.fail(
                f"the measurement's parameters need an entry '{name}' with the luminosity's "
                "auxdata and sigmas."
            )
        scalar = None
        if family in _DEFAULTS:
            scalar = Parameter(name, _DEFAULTS[family][0], bounds=_DEFAULTS[family][1])
        return self.sets.setdefault(name, ParameterSet(name, family, modifier, scalar))

    def poi(self, *, required: bool) -> str | None:
        """Published background-only workspaces name a parameter that only their patches bring."""
        node, sets = self.config.get("poi", ""), self.sets
        name = node.text()
        if name in sets:
            if sets[name].size > 1:
                node.fail(f"'{name}' has a parameter for each bin. Name one: '{name}[0]'.")
            return sets[name].names[0]
        known = [key for own in sets.values() for key in own.names]
        if name in known:
            return name
        if name and (required or name.lower() in map(str.lower, known)):
            node.fail(f"no modifier is called '{name}'. {suggestion(name, sets)}")
        return None

    def applied(self, description: Description) -> Description:
        """The model with these settings in the place of the defaults."""
        parameters: dict[str, Any] = {p.name: p for p in description.expressions()}  # type: ignore[attr-defined]
        auxiliaries: dict[str, Auxiliary | None] = {a.name: a for a in description.auxiliaries}
        changed: dict[str, Parameter] = {}
        for own in (self.sets[name] for name in self.settings if name in self.sets):
            settings = self.settings[own.name]
            for name, given in zip(own.names, _rows(own, settings), strict=True):
                old = parameters[name]
                with settings.blamed():
                    changed[name] = _parameter(old, given)
                    auxiliaries[name] = _auxiliary(old, auxiliaries.get(name), given, own.family)
        changes: dict[Expression, Expression] = {
            parameters[name]: new
            for name, new in (changed | self.shared).items()
            if name in parameters
        }
        kept = tuple(filter(None, auxiliaries.values()))
        return description.changed(auxiliaries=kept).mapped(changes)


def _rows(own: ParameterSet, settings: Node) -> list[dict[str, Any]]:
    """What is set for each of its parameters."""
    size, scale, columns = own.size, _SCALES.get(own.family), {}
    if own.family == "lumi":
        nominal = settings["auxdata"].numbers(1).tolist()
        columns = {"inits": nominal, "bounds": [(0, 10 * nominal[0])], "sigmas": settings["sigmas"]}
    for key in settings.mapping(_KEYS):
        node = settings[key]
        if key == "fixed":
            columns[key] = [node.flag()] * size
        elif key == "bounds":
            pairs = (pair.elements(2) for pair in node.elements(size))
            columns[key] = [[end.number(finite=False) for end in pair] for pair in pairs]
        elif key == "inits" or (scale and key in ("auxdata", scale)):
            columns[key] = node.numbers(size).tolist()
        elif key != "name":
            node.fail(f"'{own.name}' is a {own.node['type'].value}, which has no {key}.")
    return [{key: column[k] for key, column in columns.items()} for k in range(size)]


def _parameter(old: Parameter, given: dict[str, Any]) -> Parameter:
    value, (low, high) = given.get("inits", old.value), given.get("bounds", old.bounds)
    if low == value == high:
        return Parameter(old.name, value, fixed=True)
    return Parameter(old.name, value, bounds=(low, high), fixed=given.get("fixed", old.fixed))


def _auxiliary(
    parameter: Parameter, old: Auxiliary | None, given: dict[str, Any], family: str
) -> Auxiliary | None:
    if family not in _SCALES:
        return None
    old = old or Auxiliary(parameter.name, "gaussian", parameter, 1.0, 1.0)  # a luminosity
    observed, scale = given.get("auxdata", old.observed), given.get(_SCALES[family], old.scale)
    # A luminosity without an error is written as fixed, with a width of zero.
    if scale == 0 and _parameter(parameter, given).fixed:
        return None
    return Auxiliary(old.name, old.kind, parameter, observed, scale)
