"""Observables, parameters and PDFs: their normalisation and their sampling."""

from . import shapes
from .convolution import Convolution
from .envelope import Envelope
from .formula import Formula
from .kde import KDE
from .mixture import Mixture
from .morph import Morph
from .pdf import PDF
from .product import Product
from .shapes import *  # noqa: F403
from .template import Template
from .variables import Category, Observable, Parameter, blind

__all__ = ["PDF", "Category", "Formula", "Mixture", "Observable", "Parameter", "Product", "blind"]
__all__ += ["KDE", "Convolution", "Envelope", "Morph", "Template"]
__all__ += shapes.__all__
