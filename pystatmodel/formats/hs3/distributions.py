"""PDFs of every kind, to and from the `distributions` of a file.

A PDF for which there is no type is written as a formula or a mixture, with a recipe under `misc`
from which it comes back as what it was.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import model
from ...expression import ONE, Expression, lift, symbols
from ...expression.operations import add_up, exp, polynomial
from ...model import PDF, Category, Formula, Mixture, Observable, Product, Template
from ...model.convolution import Convolution
from ...model.envelope import Envelope
from ...model.formula import DiscreteFormula
from ...model.kde import KDE
from ...model.marginal import Marginal
from ...model.morph import Morph
from ...model.variables import Variable, by_name, suggestion
from ..nodes import Node
from . import shapes
from .bins import arranged, observables_of, write_histogram
from .document import Document, by_type, look_up, read_label
from .draft import Draft, written_label
from .spelling import number_text

#: The deepest nesting of distributions, and the most parts in one, counting every use.
MAX_NESTING, MAX_PARTS = 50, 100_000
_KERNELS_IN_A_FORMULA = 20
#: A distribution's name, and the yield that it has by itself.
_Written = tuple[str, Expression | None]


# Writing.


def write_pdf(draft: Draft, pdf: PDF, label: Any = None) -> str:
    """The name of its distribution, which is written if it is new."""
    if pdf in draft.known:
        return draft.known[pdf]
    stem = label if isinstance(label, str) and label else pdf.name.lower()
    name, yield_ = _WRITERS.get(type(pdf), _write_shape)(draft, pdf, stem)
    if pdf.yield_ is not yield_:
        # Unlike the standard's rate_extended_dist, ROOT reads this too.
        fields = {"summands": [name], "coefficients": [draft.reference(pdf.yield_)]}
        name = draft.add(
            "distributions", f"{stem}_extended", "mixture_dist", **fields, extended=True
        )
    return draft.known.setdefault(pdf, name)


def _checksum(entry: Any) -> int:
    """Of an entry's names and formulas: numbers may be spelled anew without changing."""
    texts = json.loads(json.dumps(entry), parse_float=lambda _: 0, parse_int=lambda _: 0)
    return zlib.crc32(json.dumps(texts, sort_keys=True).encode())


def _add_recipe(draft: Draft, pdf: PDF, **fields: Any) -> None:
    """For the distribution written last. It holds only while nobody edits that."""
    entry = draft.sections["distributions"][-1]
    recipe = {"class": pdf.name, "checksum": _checksum(entry), **fields}
    draft.annotate("distributions", entry["name"], recipe=recipe)


def _write_generic(draft: Draft, pdf: PDF, stem: str, text: str | None = None) -> str:
    if text is None:
        text = draft.formula(pdf.shape if hasattr(pdf, "shape") else pdf.density())
    variables = draft.reference(pdf.variables)
    name = draft.add("distributions", stem, "generic_dist", expression=text)
    draft.annotate("distributions", name, variables=variables, discrete=bool(pdf.integers) or None)
    if pdf.integers or any(isinstance(v, Category) for v in pdf.variables):
        draft.note(f"'{name}' is normalised by a sum over discrete values, not by an integral.")
    return name


def _write_shape(draft: Draft, pdf: PDF, stem: str) -> _Written:
    on_category = any(isinstance(v, Category) for v in pdf.variables)
    if type(pdf) in shapes.BY_CLASS and not on_category:
        return shapes.write_shape(draft, pdf, stem), None
    if getattr(model.shapes, pdf.name, None) is not type(pdf):
        return _write_generic(draft, pdf, stem), None
    first = draft.reference(shapes.first_argument(pdf))
    arguments = {key: draft.reference(value) for key, value in pdf.arguments.items()}
    name = _write_generic(draft, pdf, stem)
    _add_recipe(draft, pdf, first=first, arguments=arguments)
    return name, None


def _write_decay(draft: Draft, pdf: PDF, stem: str) -> _Written:
    t, given = shapes.first_argument(pdf), pdf.arguments
    arguments = [given[key] for key in ("bias", "sigma", "lifetime")]
    if not all(isinstance(x, Variable) for x in (t, *arguments)):  # all that ROOT takes here
        return _write_shape(draft, pdf, stem)
    mean, sigma, tau = map(draft.variable, arguments)
    fields = {"x": draft.variable(t), "mean": mean, "sigma": sigma}
    resolution = draft.add("distributions", "resolution", "gauss_model_function", **fields)
    fields = {"t": fields["x"], "tau": tau, "resolutionModel": resolution}
    sides = int(given["double_sided"])
    return draft.add("distributions", stem, "decay_dist", **fields, decayType=sides), None


def _write_mixture(draft: Draft, pdf: Mixture, stem: str) -> _Written:
    summands = [write_pdf(draft, part, label) for label, part in pdf.components.items()]
    # With fractions the total is exactly one, and so it is with a yield of one.
    extended = pdf.total is not ONE or pdf.yield_ is ONE is add_up(pdf.coefficients)
    coefficients = draft.reference(pdf.coefficients[: None if extended else -1])
    fields = {"summands": summands, "coefficients": coefficients, "extended": extended}
    name = draft.add("distributions", stem, "mixture_dist", **fields)
    draft.annotate("distributions", name, labels=written_label(tuple(pdf.components)))
    return name, pdf.total if extended else None


def _write_product(draft: Draft, pdf: Product, stem: str) -> _Written:
    factors = [write_pdf(draft, factor) for factor in pdf.factors]
    for name, factor in zip(factors, pdf.factors, strict=True):
        if given := [draft.variable(o) for o in factor.conditionals if o in pdf.variables]:
            draft.note(f"The factor '{name}' is conditional on {', '.join(given)}; ROOT's is not.")
    yield_ = next((f.yield_ for f in pdf.factors if f.yield_ is not None), None)
    return draft.add("distributions", stem, "product_dist", factors=factors), yield_


def _write_marginal(draft: Draft, pdf: Marginal, stem: str) -> _Written:
    others = draft.reference([v for v in pdf.joint.variables if v not in pdf.variables])
    fields = {"input_pdf": write_pdf(draft, pdf.joint), "observables": others}
    return draft.add("distributions", stem, "projected_dist", **fields), None


def _write_template(draft: Draft, pdf: Template, stem: str) -> _Written:
    if pdf.uncertainty:
        raise ValueError(
            "HS3 has no Template with Barlow–Beeston factors. Build the model with HistFactory "
            "and StatError, or keep it with pickle."
        )
    data = write_histogram(draft, pdf.variables, pdf.histogram)
    if pdf.is_plain:
        name = draft.add("distributions", stem, "histogram_dist", data=data)
    else:
        coordinates = draft.reference(pdf.coordinates)
        name = _write_generic(draft, pdf, stem)
        _add_recipe(draft, pdf, coordinates=coordinates, data=data)
    draft.annotate("distributions", name, label=pdf.label)
    return name, None


def _write_convolution(draft: Draft, pdf: Convolution, stem: str) -> _Written:
    first, second = (write_pdf(draft, part) for part in pdf.parts())
    fields = {"conv_var": draft.variable(pdf.variables[0]), "pdf1": first, "pdf2": second}
    name = draft.add("distributions", stem, "fft_conv_pdf", **fields, ipOrder=2)
    draft.note(f"The convolution '{name}' runs over the whole line, beyond the range.")
    return name, None


def _write_kde(draft: Draft, pdf: KDE, stem: str) -> _Written:
    at = [draft.function(coordinate) for coordinate in pdf.coordinates]

    def kernel(weight: float, *centre: float) -> str:
        squares = (
            f"pow(({x} - {number_text(c)}) / {number_text(h)}, 2.0)"
            for x, c, h in zip(at, centre, pdf.bandwidths, strict=True)
        )
        return f"{number_text(weight)} * exp(-0.5 * ({' + '.join(squares)}))"

    terms = list(map(kernel, pdf._kernels.weights, *pdf._kernels.centres))
    while len(terms) > (step := _KERNELS_IN_A_FORMULA):
        sums = (" + ".join(terms[k : k + step]) for k in range(0, len(terms), step))
        terms = [draft.add("functions", "kernels", "generic_function", expression=s) for s in sums]
    text = " + ".join(terms)
    for v, coordinate in zip(pdf.variables, pdf.coordinates, strict=True):
        if coordinate is not v:
            inside = draft.formula((coordinate >= v.lower) & (coordinate <= v.upper))
            text = f"{inside} ? ({text}) : 0.0"
    name = _write_generic(draft, pdf, stem, text)
    bandwidth = (
        pdf.bandwidth if isinstance(pdf.bandwidth, str) else np.ravel(pdf.bandwidths).tolist()
    )
    weights = None if pdf.weights is None else pdf.weights.tolist()
    fields = {"sample": pdf.points.tolist(), "weights": weights, "bandwidth": bandwidth}
    _add_recipe(draft, pdf, coordinates=at, **fields)
    return name, None


def _write_morph(draft: Draft, pdf: Morph, stem: str) -> _Written:
    parts = [write_pdf(draft, part) for part in pdf.parts()]
    parameter, actual = draft.reference(pdf.parameter), pdf.actual()
    if isinstance(actual, Mixture):
        name, yield_ = _write_mixture(draft, actual, stem)
    else:
        name, yield_ = _write_generic(draft, actual, stem), None
    fields = {"method": pdf.method, "knots": list(pdf.pdfs), "pdfs": parts}
    _add_recipe(draft, pdf, parameter=parameter, **fields)
    return name, yield_


def _refuse_envelope(draft: Draft, pdf: Envelope, stem: str) -> _Written:
    raise ValueError(
        "HS3 has no discrete profiling, and so no Envelope. Save a likelihood for each choice, "
        "or keep it with pickle."
    )


_WRITERS: dict[type, Callable[[Draft, Any, str], _Written]] = {
    Mixture: _write_mixture,
    Product: _write_product,
    Marginal: _write_marginal,
    Template: _write_template,
    Convolution: _write_convolution,
    KDE: _write_kde,
    Morph: _write_morph,
    Envelope: _refuse_envelope,
    model.Decay: _write_decay,
}


# Reading.


class Models:
    """Builds the distributions of a document, each once."""

    def __init__(self, document: Document) -> None:
        self.document = document
        #: References to the constraints that have turned up inside models, by name.
        self.met: dict[str, Node] = {}
        #: Those that are built, and those that are being built, with their numbers of parts.
        self._built: dict[str, tuple[PDF, int]] = {}
        self._open: dict[str, int] = {}

    def pdf(self, reference: Node) -> PDF:
        entry = look_up(reference, self.document.distributions, "distribution")
        name = reference.value
        if name in self._open:
            reference.fail(f"the distribution '{name}' is defined in terms of itself.")
        if len(self._open) >= MAX_NESTING:
            reference.fail(f"distributions are nested more than {MAX_NESTING} deep.")
        if name not in self._built:
            self._open[name] = 1
            with entry.blamed():
                self._built[name] = self._build(entry), self._open.pop(name)
        pdf, size = self._built[name]
        if self._open:
            outer = next(reversed(self._open))
            self._open[outer] += size
            if self._open[outer] > MAX_PARTS:
                reference.fail(f"the distribution '{outer}' has more than {MAX_PARTS} parts.")
        return pdf

    def _ours(self, entry: Node) -> Node:
        return self.document.annotation("distributions", entry["name"].value)

    def _build(self, entry: Node) -> PDF:
        recipe = self._ours(entry).get("recipe")
        if recipe.value is not None and recipe["checksum"].value == _checksum(entry.value):
            with recipe.blamed():
                return self._from_recipe(entry, recipe)
        return by_type(entry, _READERS, "distribution")(self, entry)

    def _from_recipe(self, entry: Node, recipe: Node) -> PDF:
        document, kind = self.document, recipe["class"].text()
        if kind == "Template":
            return self._template(entry, recipe["data"], document.values(recipe["coordinates"]))
        if kind == "KDE":
            variables = list(map(document.observable, self._ours(entry)["variables"].elements()))
            rows = recipe["sample"].elements(len(variables))
            sample = {v.name: row.numbers() for v, row in zip(variables, rows, strict=True)}
            weights, width = recipe["weights"], recipe["bandwidth"]
            return KDE(
                document.values(recipe["coordinates"]),  # type: ignore[arg-type]
                sample,
                weights=None if weights.value is None else weights.numbers(),
                bandwidth=width.value if isinstance(width.value, str) else list(width.numbers()),
            )
        if kind == "Morph":
            parts = list(map(self.pdf, recipe["pdfs"].elements()))
            pdfs = dict(zip(recipe["knots"].numbers(len(parts)), parts, strict=True))
            method: Any = recipe["method"].text()
            return Morph(document.value(recipe["parameter"]), pdfs, method=method)
        if kind not in model.shapes.__all__:
            recipe["class"].fail(
                f"there is no shape '{kind}'. {suggestion(kind, model.shapes.__all__)}"
            )
        arguments = {key: document.argument(x) for key, x in recipe["arguments"].members().items()}
        return getattr(model.shapes, kind)(document.argument(recipe["first"]), **arguments)

    def _template(self, entry: Node, data: Node, coordinates: Sequence[Any] | None = None) -> PDF:
        variables, label = observables_of(self.document, data), self._ours(entry).get("label")
        name = None if label.value is None else label.text()
        binned = arranged(self.document, data, variables)
        return Template(coordinates or variables, binned, name=name)

    def _density(self, entry: Node, shape: Expression, extended: bool = False) -> PDF:
        """Normalised over the variables that the file names, or else over all its columns."""
        ours = self._ours(entry)
        if "variables" in ours:
            variables = list(map(self.document.observable, ours["variables"].elements()))
        else:
            variables = list(by_name(s for s in symbols(shape) if isinstance(s, Observable)))
        if not variables:
            entry.fail("it depends on no axis of the data.")
        pdf = (DiscreteFormula if "discrete" in ours else Formula)(variables, shape)
        whole: Any = {v: (v.lower, v.upper) for v in variables}
        return pdf.extended(pdf.shape_integral(whole)) if extended else pdf

    def _mixture(self, entry: Node) -> PDF:
        parts = list(map(self.pdf, entry["summands"].elements()))
        listed = entry.get("coefficients", [])
        coefficients, ours = self.document.values(listed), self._ours(entry)
        if not coefficients and all(part.yield_ is not None for part in parts) and not ours.value:
            return Mixture(parts)
        if len(coefficients) not in (len(parts), len(parts) - 1):
            listed.fail(f"expected one for each of the {len(parts)} summands, or one fewer.")
        extended = entry.get("extended", len(coefficients) == len(parts))
        if extended.flag() and len(coefficients) < len(parts):
            extended.fail("an extended mixture needs a coefficient for each summand.")
        if "labels" in ours:
            labels = list(map(read_label, ours["labels"].elements(len(parts))))
        elif len(parts) == 1 and extended.value:
            return parts[0].extended(coefficients[0])
        else:
            labels = entry["summands"].value
        pdfs: Any = (
            dict(zip(labels, parts, strict=True)) if len(set(labels)) == len(parts) else parts
        )
        if extended.value:
            return Mixture(pdfs, yields=coefficients)
        if len(coefficients) == len(parts):
            coefficients = [c / add_up(coefficients) for c in coefficients[:-1]]
        return Mixture(pdfs, fractions=coefficients)

    def _product(self, entry: Node) -> PDF:
        """ROOT puts constraints among the factors: they are those that hold no column."""
        factors = []
        for reference in entry["factors"].elements():
            look_up(reference, self.document.distributions, "distribution")
            if self.document.columns_under(reference.value):
                factors.append(self.pdf(reference))
            else:
                self.met.setdefault(reference.value, reference)
        alone = len(factors) == 1 < len(entry["factors"].value)
        return factors[0] if alone else Product(factors)

    def _extended(self, entry: Node) -> PDF:
        is_roots = entry["type"].value == "extend_pdf"
        inner = "pdf" if is_roots else "distribution" if "distribution" in entry else "dist"
        entry.mapping(("name", "type", "axes", inner, rate := "norm" if is_roots else "rate"))
        return self.pdf(entry[inner]).extended(self.document.value(entry[rate]))

    def _projected(self, entry: Node) -> PDF:
        for name in entry["observables"].elements():
            self.document.columns.setdefault(name.text(), Node({}, name.key, name.parent))
        others = list(map(self.document.observable, entry["observables"].elements()))
        joint = self.pdf(entry["input_pdf"])
        return joint.marginal(v for v in joint.variables if v not in others).copy_with(yield_=None)

    def _convolution(self, entry: Node) -> PDF:
        entry.mapping(("name", "type", "conv_var", "pdf1", "pdf2", "ipOrder"))
        return Convolution(self.pdf(entry["pdf1"]), self.pdf(entry["pdf2"])).copy_with(yield_=None)

    def _decay(self, entry: Node) -> PDF:
        document, sides = self.document, entry["decayType"]
        if sides.number() not in (0, 1):
            sides.fail("only a single-sided (0) or a double-sided (1) decay can be read.")
        resolution = look_up(entry["resolutionModel"], document.distributions, "resolution model")
        known = {"gauss_model_function": ("sigma", "mean"), "truth_model_function": ()}
        smearing = [document.value(resolution[k]) for k in by_type(resolution, known, "resolution")]
        t, lifetime = document.observable(entry["t"]), document.value(entry["tau"])
        return model.Decay(t, lifetime, *smearing, double_sided=bool(sides.value))

    def _efficiency(self, entry: Node) -> PDF:
        efficiency = self._density(entry, self.document.value(entry["eff"]))
        return Product([self.pdf(entry["pdf"]).copy_with(yield_=None), efficiency])


def _powers(document: Document, entry: Node) -> Expression:
    x, coefficients = document.value(entry["x"]), document.values(entry["coefficients"])
    exponents = document.values(entry["exponents"], len(coefficients))
    return add_up(c * x**k for c, k in zip(coefficients, exponents, strict=True))


def _exp_polynomial(document: Document, entry: Node) -> Expression:
    return exp(polynomial(document.value(entry["x"]), document.values(entry["coefficients"])))


def _formula(
    shape: Callable[[Document, Node], Any], extended: bool = False
) -> Callable[[Models, Node], PDF]:
    return lambda m, entry: m._density(entry, lift(shape(m.document, entry)), extended)


_READERS: dict[str, Callable[[Models, Node], PDF]] = {
    **dict.fromkeys(shapes.BY_TYPE, lambda m, entry: shapes.read_shape(m.document, entry)),
    "mixture_dist": Models._mixture,
    "product_dist": Models._product,
    "generic_dist": _formula(lambda d, entry: d.formula(entry["expression"])),
    "density_function_dist": _formula(lambda d, entry: d.value(entry["function"])),
    "log_density_function_dist": _formula(lambda d, entry: exp(d.value(entry["function"]))),
    "rate_density_dist": _formula(lambda d, entry: d.value(entry["density"]), True),
    "bincounts_density_dist": _formula(lambda d, entry: d.value(entry["density"]), True),
    "rate_extended_dist": Models._extended,
    "bincounts_extended_dist": Models._extended,
    # ROOT's own.
    "extend_pdf": Models._extended,
    "histogram_dist": lambda m, entry: m._template(entry, entry["data"]),
    "projected_dist": Models._projected,
    "fft_conv_pdf": Models._convolution,
    "decay_dist": Models._decay,
    "efficiency_product_pdf_dist": Models._efficiency,
    "power_sum_dist": _formula(_powers),
    "legacy_exp_poly_dist": _formula(_exp_polynomial),
    "weighted_sum_dist": lambda m, entry: m._density(
        entry, m.document.weighted_sum(entry), entry.get("extended", False).flag()
    ),
    # Bins are always integrated.
    **dict.fromkeys(("binsampling", "binsampling_dist"), lambda m, entry: m.pdf(entry["pdf"])),
}
