"""`Draft`: a file that is being written, with its names, variables and functions."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...expression import Expression, Symbol, lift, ordered
from ...model import Category, Observable, Parameter
from ...model.variables import Variable
from . import extensions
from .parsing import RESERVED, names_in
from .spelling import EXTENSIONS, plain, spaced, spell

Entry = dict[str, Any]
_CHAINS = {"add": ("sum", "summands"), "multiply": ("product", "factors")}


def identifier(text: str) -> str:
    """The nearest name that ROOT accepts: `gamma[0]` becomes gamma_0, and `μ` mu."""
    if re.fullmatch(r"[A-Za-z]\w{0,79}", text, re.ASCII):
        return text
    letters = (
        c if c.isascii() else unicodedata.name(c, "_").split()[-1].lower()
        for c in unicodedata.normalize("NFKD", text)
        if not unicodedata.combining(c)
    )
    word = re.sub(r"\W+", "_", re.sub(r"\W+$", "", "".join(letters)))[:80]
    return word if word[:1].isalpha() else f"n{word}"


def written_label(label: Any) -> Any:
    """A label or a state as JSON, in which a list stands for a tuple."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, tuple):
        return [written_label(part) for part in label]
    is_number = isinstance(label, int | float) and abs(label) < 2**63
    if label is None or type(label) is str or is_number:
        return label
    raise ValueError(f"the label {label!r} is not text, a number or a tuple of those.")


def axis(name: str, lower: float, upper: float) -> Entry:
    """JSON has no infinity, so an open end is left out, as ROOT does."""
    ends = {"min": lower, "max": upper}
    return {"name": name} | {key: float(end) for key, end in ends.items() if math.isfinite(end)}


class Draft:
    """The sections of a file. All names in it differ, and are plain identifiers."""

    def __init__(self, parameters: Iterable[Parameter]) -> None:
        self.sections: dict[str, list[Entry]] = {
            key: [] for key in ("distributions", "functions", "data", "domains")
        }
        #: What goes under `misc`, by section and name.
        self.ours: dict[str, dict[str, Entry]] = {}
        #: Each variable's range and value, by its name in the file.
        self.axes: dict[str, Entry] = {}
        self.values: dict[str, Entry] = {}
        #: The names of the auxiliary values, and of the distributions that they follow.
        self.global_observables: list[str] = []
        self.aux_distributions: list[str] = []
        self.of_interest: dict[str, None] = {}
        #: The distribution of each dataset, by the label in its name, obsData_<label>.
        self.channels: dict[str, str] = {}
        #: What takes the place of some of those in ROOT's combined model.
        self.for_root: dict[str, str] = {}
        #: What someone who fits the file with another program must know.
        self.notes: dict[str, None] = {}
        #: The names of the PDFs, constraints and measurements that are written already.
        self.known: dict[object, Any] = {}
        self._named: dict[Expression, str] = {}
        self._taken: set[str] = {*RESERVED, "obsData", "simPdf", "channelCat", "ModelConfig"}
        self._counts: Counter[str] = Counter()
        # Those whose names are fit for the file go first, and so keep them.
        for parameter in sorted(parameters, key=lambda p: identifier(p.name) != p.name):
            self.variable(parameter)

    def fresh(self, text: str) -> str:
        """A name like `text` that nothing has yet."""
        name = stem = identifier(text)
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem] + 1}"
        self._taken.add(name)
        return name

    def identity(self, token: object) -> str:
        """A name for what the copies of one Envelope, or of one Template, have in common."""
        if token not in self.known:
            self.known[token] = self.fresh("identity")
        return self.known[token]

    def note(self, text: str) -> None:
        self.notes[text] = None

    def annotate(self, section: str, owner: str, **fields: Any) -> None:
        """Put the fields that are not None under `misc`."""
        if given := {key: value for key, value in fields.items() if value is not None}:
            self.ours.setdefault(section, {}).setdefault(owner, {}).update(given)

    def add(self, section: str, stem: str, kind: str, /, **fields: Any) -> str:
        name = self.fresh(stem)
        if "expression" in fields:
            fields["expression"] = spaced(fields["expression"])
            for function in sorted(set(EXTENSIONS).intersection(names_in(fields["expression"]))):
                self.note(f"The function {function} is an extension, which ROOT does not read.")
        if kind in extensions.TYPES:
            self.note(f"The type {kind} is an extension, which ROOT does not read.")
        self.sections[section].append({"name": name, "type": kind, **fields})
        return name

    def declare(self, text: str, lower: float, upper: float, value: float, fixed: bool) -> str:
        """A new variable's name."""
        name = self.fresh(text)
        self.axes[name] = axis(name, lower, upper)
        self.values[name] = {"name": name, "value": float(value)} | (
            {"const": True} if fixed else {}
        )
        return name

    def variable(self, symbol: Symbol, observed: float | None = None) -> str:
        """Its name in the file. With `observed` it is an auxiliary measurement of that value."""
        if symbol in self._named:
            return self._named[symbol]
        if not isinstance(symbol, Variable):
            raise ValueError(f"'{symbol.name}' is neither a parameter nor an observable.")
        if isinstance(symbol, Parameter):
            value, fixed = symbol.value, symbol.fixed
        else:
            value = min(max(0, symbol.lower), symbol.upper) if observed is None else observed
            fixed = observed is not None
        name = self.declare(symbol.name, symbol.lower, symbol.upper, value, fixed)
        self._named[symbol] = name
        self.global_observables += [name] * (observed is not None)
        self.annotate("variables", name, label=symbol.label, unit=symbol.unit)
        self.annotate("variables", name, observable=isinstance(symbol, Observable) or None)
        self.annotate("variables", name, name=None if name == symbol.name else symbol.name)
        if isinstance(symbol, Category):
            self.annotate("variables", name, states=written_label(symbol.states))
            self.annotate("variables", name, codes=list(symbol.codes))
        return name

    def formula(self, expression: Expression) -> str:
        expression = plain(expression)
        for part in ordered([expression]):
            if part.op in extensions.OPERATIONS and part not in self._named:
                self._named[part] = extensions.write_function(self, part)
        return spell(expression, self._named, self.variable, self._define)

    def _define(self, expression: Expression, text: str) -> str:
        name = self.add("functions", "function", "generic_function", expression=text)
        self.annotate("functions", name, smooth=expression.op == "join" or None)
        self._named[expression] = name
        return name

    def function(self, expression: Expression) -> str:
        """The name of a variable or function with this value."""
        if isinstance(expression, Symbol) or isinstance(expression := plain(expression), Symbol):
            return self.variable(expression)
        if expression not in self._named and (links := _chain(expression)):
            kind, key = _CHAINS[expression.op]
            fields = {key: self.reference(links)}
            self._named[expression] = self.add("functions", kind, kind, **fields)
        text = self.formula(expression)
        return self._named.get(expression) or self._define(expression, text)

    def reference(self, item: Any) -> Any:
        """An argument as HS3 gives it: a number, a name, or a list of those. Options stay."""
        if item is None or isinstance(item, bool):
            return item
        if isinstance(item, tuple | list):
            return [self.reference(part) for part in item]
        item = lift(item)
        is_number = item.op == "constant" and math.isfinite(item.payload)
        return item.payload if is_number else self.function(item)


def _chain(expression: Expression) -> list[Expression] | None:
    """[a, b, c] for a + b + c or a · b · c, if those are different parameters or numbers."""
    links, rest = [], expression
    while rest.op == expression.op and rest.op in _CHAINS:
        rest, last = rest.args
        links.append(last)
    links.append(rest)
    simple = all(isinstance(x, Parameter) or x.op == "constant" for x in links)
    return links[::-1] if simple and 1 < len(links) == len(set(links)) else None
