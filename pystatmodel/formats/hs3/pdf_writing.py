"""PDFs of every kind, as the `distributions` of a file.

A PDF for which there is no type is written as a formula or a mixture, with a recipe under `misc`
from which it comes back as what it was.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import model
from ...expression import ONE, Expression
from ...expression.operations import add_up
from ...model import PDF, Category, Mixture, Product, Template
from ...model.convolution import Convolution
from ...model.envelope import Envelope
from ...model.kde import KDE
from ...model.marginal import Marginal
from ...model.morph import Morph
from ...model.variables import Variable
from . import shapes
from .bins import write_histogram
from .document import checksum
from .draft import Draft, written_label
from .spelling import number_text

_KERNELS_IN_A_FORMULA = 20
#: A distribution's name, and the yield that it has by itself.
_Written = tuple[str, Expression | None]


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


def _add_recipe(draft: Draft, pdf: PDF, **fields: Any) -> None:
    """For the distribution written last. It holds only while nobody edits that."""
    entry = draft.sections["distributions"][-1]
    recipe = {"class": pdf.name, "checksum": checksum(entry), **fields}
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
    data = write_histogram(draft, pdf.variables, pdf.histogram)
    if pdf.uncertainty and pdf.is_plain:
        fields = {"factors": pdf.uncertainty, "simulation": draft.identity(pdf.identity)}
        name = draft.add("distributions", stem, "barlow_beeston_dist", data=data, **fields)
    elif pdf.is_plain:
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

    def kernel(weight: float, stretch: float, *centre: float) -> str:
        squares = (
            f"pow(({x} - {number_text(c)}) / {number_text(h * stretch)}, 2.0)"
            for x, c, h in zip(at, centre, pdf.bandwidths, strict=True)
        )
        return f"{number_text(weight)} * exp(-0.5 * ({' + '.join(squares)}))"

    terms = list(map(kernel, pdf.kernels.weights, pdf.kernels.stretches, *pdf.kernels.centres))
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
    _add_recipe(draft, pdf, coordinates=at, adaptive=pdf.adaptive, **fields)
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


def _write_envelope(draft: Draft, pdf: Envelope, stem: str) -> _Written:
    name = draft.add(
        "distributions",
        stem,
        "envelope_dist",
        candidates=[write_pdf(draft, part, label) for label, part in pdf.pdfs.items()],
        penalty=pdf.penalty,
        choice=draft.identity(pdf.identity),
        chosen=list(pdf.pdfs).index(pdf.chosen),
    )
    draft.annotate("distributions", name, labels=written_label(tuple(pdf.pdfs)), label=pdf.label)
    return name, pdf.yield_ if pdf.inherits_yield else None


_WRITERS: dict[type, Callable[[Draft, Any, str], _Written]] = {
    Mixture: _write_mixture,
    Product: _write_product,
    Marginal: _write_marginal,
    Template: _write_template,
    Convolution: _write_convolution,
    KDE: _write_kde,
    Morph: _write_morph,
    Envelope: _write_envelope,
    model.Decay: _write_decay,
}
