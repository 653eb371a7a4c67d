"""From expressions to machine code. Knows no statistics."""

from .kernel import Form, form
from .mapping import compute, compute_compiled
from .program import NO_DATA, BoundProgram, Level, Program, Table

__all__ = [
    "NO_DATA",
    "BoundProgram",
    "Form",
    "Level",
    "Program",
    "Table",
    "compute",
    "compute_compiled",
    "form",
]
