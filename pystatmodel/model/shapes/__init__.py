"""The built-in shapes."""

from .backgrounds import Chebyshev, Exponential, Uniform
from .counts import Poisson
from .peaks import BreitWigner, CrystalBall, DoubleCrystalBall, Gaussian, Voigtian

__all__ = [
    "BreitWigner",
    "Chebyshev",
    "CrystalBall",
    "DoubleCrystalBall",
    "Exponential",
    "Gaussian",
    "Poisson",
    "Uniform",
    "Voigtian",
]
