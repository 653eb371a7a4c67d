"""Formulas as graphs: their operations, derivatives and values. Knows no statistics."""

from . import arrays, compound, operations, special
from .derivatives import Order, derivative, derivatives
from .evaluation import evaluate
from .graph import (
    ONE,
    ZERO,
    Expression,
    Operand,
    Symbol,
    lift,
    ordered,
    placeholder,
    substitute,
    substitute_all,
    symbols,
)
from .loops import grid_sum, integrate, is_infinite, row_sum, tabulate
from .scaling import stable, stable_log

__all__ = [
    "ONE",
    "ZERO",
    "Expression",
    "Operand",
    "Order",
    "Symbol",
    "arrays",
    "compound",
    "derivative",
    "derivatives",
    "evaluate",
    "grid_sum",
    "integrate",
    "is_infinite",
    "lift",
    "operations",
    "ordered",
    "placeholder",
    "row_sum",
    "special",
    "stable",
    "stable_log",
    "substitute",
    "substitute_all",
    "symbols",
    "tabulate",
]
