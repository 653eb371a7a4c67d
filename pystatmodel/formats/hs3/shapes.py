"""The shapes for which HS3, or else ROOT, has a type: one table for writing and for reading."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ... import model
from ...expression import ONE, ZERO, Expression
from ...expression.operations import join, polynomial
from ...model import PDF
from ...model.arguments import listed
from ..nodes import Node
from .document import Document, one_or_more
from .draft import Draft

#: Arguments by their keys in the file, the variable's first.
Fields = dict[str, Any]


class Shape(NamedTuple):
    kind: type[PDF]
    #: The type that is written, then others that are read alike.
    types: tuple[str, ...]
    #: The file's key for the variable, then for each argument in the constructor's order.
    keys: tuple[str, ...]
    #: Where conventions differ: the fields that change on the way out, and the PDF from fields.
    write: Callable[[Fields], Fields] = lambda fields: {}
    read: Callable[[Fields], PDF] | None = None
    #: Further keys that `read` knows; it is then its job to ask for those it needs.
    others: tuple[str, ...] = ()


def _uniform(f: Fields) -> PDF:
    factors = [model.Uniform(x) for x in listed(f["x"])]
    return factors[0] if len(factors) == 1 else model.Product(factors)


def _polynomial(f: Fields) -> PDF:
    first, *rest = coefficients = listed(f["coefficients"]) or (ZERO,)
    if first.op == "constant" and first.payload > 0 and rest:
        return model.Polynomial(f["x"], [c / first for c in rest])
    return model.Formula(f["x"], polynomial(f["x"], coefficients))


def _gamma(f: Fields) -> PDF:
    return model.Gamma(f["x"] - f["mu"], f["gamma"], f["beta"])


_SIDES = ("sigma_L", "sigma_R", "alpha_L", "n_L", "alpha_R", "n_R")


def _crystal_ball(f: Fields) -> PDF:
    # With no key for a side, ROOT means one tail, where the standard's text would give two.
    if not f.keys() & set(_SIDES):
        return model.CrystalBall(f["m"], f["m0"], f["sigma"], f["alpha"], f["n"])
    left, right, *tails = (f[key if key in f else key[:-2]] for key in _SIDES)
    return model.DoubleCrystalBall(f["m"], f["m0"], join(f["m"] < f["m0"], left, right), *tails)


SHAPES = (
    Shape(model.Gaussian, ("gaussian_dist", "normal_dist"), ("x", "mean", "sigma")),
    Shape(model.LogNormal, ("lognormal_dist",), ("x", "mu", "sigma")),
    Shape(model.Uniform, ("uniform_dist",), ("x",), read=_uniform),
    Shape(
        model.Exponential,
        ("exponential_dist",),
        ("x", "c"),
        lambda f: {"c": -f["c"]},
        lambda f: model.Exponential(f["x"], -f["c"]),
    ),
    Shape(
        model.Poisson,
        ("poisson_dist",),
        ("x", "mean"),
        lambda f: {"integer": False},
        others=("integer",),
    ),
    Shape(
        model.Polynomial,
        ("polynomial_dist",),
        ("x", "coefficients"),
        lambda f: {"coefficients": [ONE, *listed(f["coefficients"])]},
        _polynomial,
    ),
    Shape(
        model.MultivariateGaussian,
        ("multivariate_normal_dist",),
        ("x", "mean", "covariances"),
        lambda f: {
            "x": listed(f["x"]),
            "mean": listed(f["mean"]),
            "covariances": [listed(row) for row in listed(f["covariances"])],
        },
    ),
    Shape(
        model.CrystalBall,
        ("crystalball_dist",),
        ("m", "m0", "sigma", "alpha", "n"),
        read=_crystal_ball,
        others=_SIDES,
    ),
    Shape(
        model.DoubleCrystalBall,
        ("crystalball_doublesided_dist",),
        ("m", "m0", "sigma_L", "alpha_L", "n_L", "alpha_R", "n_R"),
        lambda f: {"sigma_R": f["sigma_L"]},
        _crystal_ball,
        ("sigma_R",),
    ),
    Shape(model.Argus, ("ARGUS_dist", "argus_dist"), ("mass", "resonance", "slope", "power")),
    Shape(
        model.Chebyshev,
        ("chebychev_dist",),
        ("x", "coefficients"),
        lambda f: {"coefficients": listed(f["coefficients"])},
    ),
    Shape(
        model.Bernstein,
        ("bernstein_poly_dist",),
        ("x", "coefficients"),
        lambda f: {"coefficients": listed(f["coefficients"])},
    ),
    Shape(
        model.BifurcatedGaussian, ("bifurkated_gaussian_dist",), ("x", "mean", "sigmaL", "sigmaR")
    ),
    Shape(model.Landau, ("landau_dist",), ("x", "mean", "sigma")),
    Shape(
        model.Gamma,
        ("gamma_dist",),
        ("x", "gamma", "beta"),
        lambda f: {"mu": ZERO},
        _gamma,
        ("mu",),
    ),
)
BY_CLASS = {shape.kind: shape for shape in SHAPES}
BY_TYPE = {name: shape for shape in SHAPES for name in shape.types}
#: Densities that stay the same when their variable and their mean change places.
SYMMETRIC = (model.Gaussian, model.MultivariateGaussian)


def first_argument(pdf: PDF) -> Any:
    """The variable or variables as they were given, perhaps inside an expression."""
    return pdf._first


def write_shape(draft: Draft, pdf: PDF, stem: str) -> str:
    shape = BY_CLASS[type(pdf)]
    fields = dict(zip(shape.keys, (first_argument(pdf), *pdf.arguments.values()), strict=True))
    fields = {key: draft.reference(x) for key, x in (fields | shape.write(fields)).items()}
    return draft.add("distributions", stem, shape.types[0], **fields)


def read_fields(document: Document, entry: Node, skipped: str | None = None) -> Fields:
    shape = BY_TYPE[entry["type"].value]
    keys = (*shape.keys, *shape.others)
    entry.mapping(("name", "type", "dict", "tags", *keys))

    def field(node: Node) -> Any:
        if isinstance(node.value, list):
            return list(map(field, node.elements()))
        return node.flag() if node.key == "integer" else document.value(node)

    return {key: field(entry[key]) for key in keys if key in entry and key != skipped}


def _varies(item: Any) -> bool:
    return all(isinstance(x, Expression) and x.varying for x in listed(item))


def build_shape(entry: Node, fields: Fields) -> PDF:
    shape = BY_TYPE[entry["type"].value]
    try:
        first = shape.keys[0]
        if shape.kind in SYMMETRIC and not _varies(fields[first]) and _varies(fields["mean"]):
            fields = fields | {first: fields["mean"], "mean": fields[first]}
        if not _varies(fields[first]):
            place = one_or_more(entry[first]) or [entry[first]]
            place[0].fail("expected an axis of the data, or a function of one.")
        return shape.read(fields) if shape.read else shape.kind(*(fields[k] for k in shape.keys))
    except KeyError as error:
        entry.fail(f"the key {error} is missing.")


def read_shape(document: Document, entry: Node) -> PDF:
    return build_shape(entry, read_fields(document, entry))
