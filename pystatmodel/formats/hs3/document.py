"""`Document`: a file that is being read, with its variables and functions."""

from __future__ import annotations

import contextlib
import json
import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ...expression import Expression, lift, ordered
from ...expression.operations import join, polynomial
from ...model import Category, Observable, Parameter
from ...model.template import Identity
from ...model.variables import Variable, suggestion
from ..nodes import Node
from . import extensions
from .parsing import names_in, parse

#: The version of what `save_hs3` writes under `misc`. Earlier ones must stay readable.
FORMAT_VERSION = 1
_OPEN = 1e30  # what ROOT used to write for infinity


class Default(NamedTuple):
    """What a HistFactory modifier implies for a parameter that the file does not list."""

    value: float
    lower: float
    upper: float
    fixed: bool = False


def read_label(node: Node) -> Any:
    if isinstance(node.value, Mapping):
        node.fail("expected a label: text, a number or an array of those.")
    return tuple(map(read_label, node.elements())) if isinstance(node.value, list) else node.value


def read_ends(axis: Node) -> tuple[float | None, float | None]:
    """None for an end that is not given."""
    if "edges" in axis:
        edges = axis["edges"].numbers()
        if len(edges) < 2:
            axis["edges"].fail("expected at least two edges.")
        return edges[0], edges[-1]

    def end(key: str) -> float | None:
        if axis.get(key).value is None:
            return None
        value = axis[key].number(finite=False)
        return value if abs(value) < _OPEN else value * math.inf

    return end("min"), end("max")


def listing(node: Node) -> dict[str, Node]:
    """An array of objects by name. ROOT repeats some entries word for word, which is allowed."""
    found: dict[str, Node] = {}
    for element in () if node.value is None else node.elements():  # ROOT's empty array
        first = found.setdefault(element["name"].text(), element)
        if first.value != element.value:
            element["name"].fail(f"'{element['name'].value}' is already used at {first.path}.")
    return found


def look_up(name: Node, among: Mapping[str, Node], kind: str) -> Node:
    if name.text() not in among:
        name.fail(f"there is no {kind} '{name.value}'. {suggestion(name.value, among)}")
    return among[name.value]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, member in value.items():
            if key == "expression" and isinstance(member, str):
                yield from names_in(member)
            elif key == "axes" and isinstance(member, list):
                yield from _texts([axis.get("name") for axis in member if isinstance(axis, dict)])
            elif key not in ("name", "type"):
                yield from _texts(member)
    elif isinstance(value, list):
        for member in value:
            yield from _texts(member)


class Document:
    """The entries of a file by name. Each is built once, when it is first needed."""

    def __init__(self, root: Node) -> None:
        if "metadata" not in root and "channels" in root:
            root.fail("this is a pyhf workspace, not HS3. Read it with load_histfactory.")
        root["metadata"]["hs3_version"].text()
        self.root, misc = root, root.get("misc", {})
        self.ours, self.roots_own = misc.get("pystatmodel", {}), misc.get("ROOT_internal", {})
        if self.ours.mapping() and self.ours["format_version"].number() > FORMAT_VERSION:
            self.ours["format_version"].fail(
                f"this file has format {self.ours['format_version'].value}, but this pystatmodel "
                f"reads up to {FORMAT_VERSION}. Upgrade it."
            )
        self.distributions, self.functions, self.data, self.domains, self.points = (
            listing(root.get(key, []))
            for key in ("distributions", "functions", "data", "domains", "parameter_points")
        )
        self.ranges: dict[str, Node] = {}
        self.settings: dict[str, Node] = {}
        #: The names that are columns of data, with their axes there.
        self.columns: dict[str, Node] = {}
        self.defaults: dict[str, Default] = {}
        #: What the copies of one Envelope, or of one uncertain Template, have in common.
        self.identities: defaultdict[str, Identity] = defaultdict(Identity)
        self._values: dict[str, Expression] = {}
        self._inside_function = False

    def configure(self, analysis: Node) -> None:
        """Take the ranges and values that hold by default, and then those that it names."""
        for section, among, default, keys, listed, found in (
            ("domain", self.domains, "default_domain", ("domain", "domains"), "axes", self.ranges),
            ("point", self.points, "default_values", ("init",), "parameters", self.settings),
        ):
            names = [n for key in keys if key in analysis for n in one_or_more(analysis[key])]
            chosen = [among[default]] if default in among else []
            chosen += [look_up(name, among, section) for name in names]
            if not chosen and len(among) > 1:
                next(iter(among.values())).fail(
                    f"no analysis says which {section} to use: {', '.join(among)}. "
                    f"Name one in the analysis, or call it '{default}'."
                )
            for entry in chosen or among.values():
                found.update(listing(entry.get(listed, [])))
        # Our files give every variable a value, so this is a slip that would lose someone's bounds.
        for axis in self.ranges.values() if self.ours.value else ():
            look_up(axis["name"], self.settings, "value in parameter_points for")

    def annotation(self, section: str, name: str) -> Node:
        return self.ours.get(section, {}).get(name, {})

    def add_column(self, axis: Node) -> None:
        name = axis["name"].text()
        first = self.columns.setdefault(name, axis)
        if name not in self.ranges and read_ends(first) != read_ends(axis):
            axis.fail(f"'{name}' has another range at {first.path}. Give its range in a domain.")

    def is_column(self, name: str) -> bool:
        return name in self.columns or "observable" in self.annotation("variables", name)

    def parts(self, entry: Node) -> list[str]:
        """The distributions that an entry refers to."""
        return [name for name in _texts(entry.value) if name in self.distributions]

    def columns_under(self, name: str) -> list[str]:
        """The columns on which a distribution or function depends."""

        def below(n: Any) -> list[Any]:
            entry = self.distributions.get(n) or self.functions.get(n)
            extra = self.annotation("distributions", n).get("variables").value
            return [] if entry is None else list(_texts([entry.value, extra]))

        return [n for n in _in_order(name, below) if self.is_column(n)]

    # Variables.

    def _exists(self, name: str) -> bool:
        places = (self.functions, self.ranges, self.settings, self.columns, self.defaults)
        return any(name in place for place in places)

    def limits(self, name: str) -> tuple[float | None, float | None]:
        for place in (self.ranges, self.columns, self.settings):
            if name in place and (ends := read_ends(place[name])) != (None, None):
                return ends
        listed = name in self.ranges or name not in self.defaults
        return (None, None) if listed else self.defaults[name][1:3]

    def _variable(self, name: str) -> Variable:
        ours, (lower, upper) = self.annotation("variables", name), self.limits(name)
        shown = ours.get("name", name).text()
        label, unit = (ours[key].text() if key in ours else None for key in ("label", "unit"))
        if "states" in ours:
            states = [read_label(state) for state in ours["states"].elements()]
            codes = ours["codes"].numbers(len(states))
            return Category(shown, dict(zip(states, codes, strict=True)), label=label)
        if self.is_column(name):
            return Observable(shown, lower, upper, unit=unit, label=label)
        if name in self.settings:
            setting = self.settings[name]
            value, flag = setting["value"].number(), setting.get("const", False)
            fixed = bool(flag.value) if flag.value in (0, 1) else flag.flag()
        elif name in self.defaults:
            value, *_, fixed = self.defaults[name]
        elif lower is None or upper is None:
            raise ValueError(f"parameter '{name}' has no value. Add it to parameter_points.")
        else:
            value, fixed = (lower + upper) / 2, False
        fixed = fixed or lower == upper == value
        outside = (lower is not None and value < lower) or (upper is not None and value > upper)
        bounds = None if fixed and (outside or lower == upper) else (lower, upper)
        return Parameter(shown, value, bounds=bounds, fixed=fixed, label=label)

    # Values.

    def named(self, name: str) -> Expression:
        """What a name stands for. The caller gives any ValueError its path."""
        if name in self._values:
            return self._values[name]
        if name in self.functions:
            self._build_functions(name)
        elif self._exists(name):
            places = (self.settings, self.ranges, self.columns)
            entry = next((place[name] for place in places if name in place), None)
            with entry.blamed() if entry else contextlib.nullcontext():
                self._values[name] = self._variable(name)
        elif name in self.distributions:
            raise ValueError(f"'{name}' is a distribution, which cannot stand for a number.")
        else:
            known = {*self.functions, *self.ranges, *self.settings, *self.columns}
            raise ValueError(
                f"there is no variable or function '{name[:80]}'. {suggestion(name, sorted(known))}"
            )
        return self._values[name]

    def _build_functions(self, name: str) -> None:
        """Innermost first, so that a long chain of functions needs no recursion."""
        if self._inside_function:
            raise ValueError(f"the function '{name}' is defined in terms of itself.")

        def missing(n: Any) -> list[Any]:
            used = _texts(self.functions[n].value)
            return [m for m in used if m in self.functions and m not in self._values]

        self._inside_function = True
        for needed in _in_order(name, missing):
            entry = self.functions[needed]
            with entry.blamed():
                found = by_type(entry, _FUNCTIONS, "function")(self, entry)
            smooth = found.op == "where" and "smooth" in self.annotation("functions", needed)
            self._values[needed] = join(*found.args) if smooth else found
        self._inside_function = False

    def value(self, node: Node) -> Expression:
        """A number or a name. ROOT writes some numbers as text."""
        if not isinstance(node.value, str):
            return lift(node.number())
        if node.value in self._values:
            return self._values[node.value]
        if not self._exists(node.value):
            with contextlib.suppress(ValueError):
                return lift(Node(float(node.value), node.key, node.parent).number())
        with node.blamed():
            return self.named(node.value)

    def values(self, node: Node, length: int | None = None) -> list[Expression]:
        return [self.value(element) for element in node.elements(length)]

    def argument(self, node: Node) -> Any:
        """The inverse of `Draft.reference`."""
        if isinstance(node.value, list):
            return [self.argument(element) for element in node.elements()]
        return (
            node.value if node.value is None or isinstance(node.value, bool) else self.value(node)
        )

    def formula(self, node: Node) -> Expression:
        with node.blamed():
            return parse(node.text(), self._exists, self.named)

    def observable(self, node: Node) -> Observable:
        found = self.value(node)
        if not isinstance(found, Observable):
            node.fail(f"expected an axis of the data, but {found!r} is not one.")
        return found

    def weighted_sum(self, entry: Node) -> Expression:
        """Σ c f; a missing last coefficient takes what is left of 1."""
        terms, coefficients = self.values(entry["samples"]), self.values(entry["coefficients"])
        if len(coefficients) == len(terms) - 1:
            coefficients.append(1 - sum(coefficients, lift(0)))
        if len(coefficients) != len(terms):
            entry["coefficients"].fail(f"expected {len(terms)} entries, one for each sample.")
        return sum((c * f for c, f in zip(coefficients, terms, strict=True)), lift(0))


def _in_order(name: str, below: Callable[[Any], list[Any]]) -> list[str]:
    return ordered([name], below)  # type: ignore[list-item, return-value]


def checksum(entry: Any) -> int:
    """Of an entry's names and formulas: numbers may be spelled anew without changing."""
    texts = json.loads(json.dumps(entry), parse_float=lambda _: 0, parse_int=lambda _: 0)
    return zlib.crc32(json.dumps(texts, sort_keys=True).encode())


def one_or_more(node: Node) -> list[Node]:
    return node.elements() if isinstance(node.value, list) else [node]


def by_type(entry: Node, readers: Mapping[str, Any], kind: str) -> Any:
    name = entry["type"]
    if name.text() not in readers:
        name.fail(
            f"the {kind} type '{name.value}' cannot be read. {suggestion(name.value, readers)}"
        )
    return readers[name.value]


def _histogram(document: Document, entry: Node) -> Expression:
    from .bins import step_function

    return step_function(document, entry["data"])


_FUNCTIONS: dict[str, Callable[[Document, Node], Expression]] = {
    "generic_function": lambda d, entry: d.formula(entry["expression"]),
    "sum": lambda d, entry: sum(d.values(entry["summands"]), lift(0)),
    "product": lambda d, entry: math.prod(d.values(entry["factors"]), start=lift(1)),
    "polynomial": lambda d, entry: polynomial(d.value(entry["x"]), d.values(entry["coefficients"])),
    "weighted_sum": Document.weighted_sum,
    "histogram": _histogram,
    **extensions.FUNCTIONS,
}
