"""`Models`: the `distributions` of a file, as PDFs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import model
from ...expression import Expression, lift, symbols
from ...expression.operations import add_up, exp, polynomial
from ...model import PDF, Formula, Mixture, Observable, Product, Template
from ...model.convolution import Convolution
from ...model.envelope import Envelope
from ...model.formula import DiscreteFormula
from ...model.kde import KDE
from ...model.morph import Morph
from ...model.variables import by_name, suggestion
from ..nodes import Node
from . import shapes
from .bins import arranged, observables_of
from .document import Document, by_type, checksum, look_up, read_label

#: The deepest nesting of distributions, and the most parts in one, counting every use.
MAX_NESTING, MAX_PARTS = 50, 100_000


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
        if recipe.value is not None and recipe["checksum"].value == checksum(entry.value):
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
                adaptive=recipe.get("adaptive", False).value is True,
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

    def _label(self, entry: Node) -> str | None:
        ours = self._ours(entry)
        return ours["label"].text() if "label" in ours else None

    def _template(self, entry: Node, data: Node, at: Any = None, uncertainty: Any = None) -> PDF:
        variables = observables_of(self.document, data)
        binned = arranged(self.document, data, variables)
        return Template(at or variables, binned, uncertainty=uncertainty, name=self._label(entry))

    def _uncertain_template(self, entry: Node) -> PDF:
        template = self._template(entry, entry["data"], uncertainty=entry["factors"].text())
        return template.copy_with(identity=self.document.identities[entry["simulation"].text()])

    def _envelope(self, entry: Node) -> PDF:
        parts = list(map(self.pdf, entry["candidates"].elements()))
        given = self._ours(entry).get("labels", entry["candidates"].value)
        labels = list(map(read_label, given.elements(len(parts))))
        if entry["chosen"].number() not in range(len(parts)):
            entry["chosen"].fail("expected the position of a candidate.")
        pdfs = dict(zip(labels, parts, strict=True))
        alone = Envelope(pdfs, entry["penalty"].number(), name=self._label(entry))
        # Envelopes that name the same choice make it together, and so do their yields.
        linked = alone.copy_with(identity=self.document.identities[entry["choice"].text()])
        yields = zip(alone.yield_changes(labels[0]), linked.yield_changes(labels[0]), strict=True)
        return linked.substituted(dict(yields)).choose(labels[int(entry["chosen"].value)])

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
    # Our own.
    "envelope_dist": Models._envelope,
    "barlow_beeston_dist": Models._uncertain_template,
    # Bins are always integrated.
    **dict.fromkeys(("binsampling", "binsampling_dist"), lambda m, entry: m.pdf(entry["pdf"])),
}
