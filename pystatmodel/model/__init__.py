"""Observables, parameters and PDFs: their normalisation and their sampling."""

from . import shapes
from .formula import Formula
from .mixture import Mixture
from .pdf import PDF
from .product import Product
from .shapes import *  # noqa: F403
from .template import Template
from .variables import Category, Observable, Parameter, blind

__all__ = ["PDF", "Category", "Formula", "Mixture", "Observable", "Parameter", "Product", "blind"]
__all__ += ["Template"]
__all__ += shapes.__all__
