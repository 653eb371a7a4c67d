"""The built-in shapes."""

from .backgrounds import (
    Argus,
    Bernstein,
    Chebyshev,
    DstD0,
    Exponential,
    Polynomial,
    PowerLaw,
    Uniform,
)
from .counts import Binomial, Poisson
from .decays import Decay, MixingDecay
from .hypatia import Hypatia
from .landau import Landau
from .multivariate import MultivariateGaussian
from .peaks import (
    BreitWigner,
    Cauchy,
    CrystalBall,
    DoubleCrystalBall,
    Gaussian,
    Laplace,
    RelativisticBreitWigner,
    StudentT,
    Voigtian,
)
from .positive import Beta, ChiSquared, Gamma, LogNormal
from .simplex import Dirichlet, Multinomial
from .skewed import BifurcatedGaussian, Bukin, JohnsonSU, Novosibirsk

__all__ = [
    "Argus",
    "Bernstein",
    "Beta",
    "BifurcatedGaussian",
    "Binomial",
    "BreitWigner",
    "Bukin",
    "Cauchy",
    "Chebyshev",
    "ChiSquared",
    "CrystalBall",
    "Decay",
    "Dirichlet",
    "DoubleCrystalBall",
    "DstD0",
    "Exponential",
    "Gamma",
    "Gaussian",
    "Hypatia",
    "JohnsonSU",
    "Landau",
    "Laplace",
    "LogNormal",
    "MixingDecay",
    "Multinomial",
    "MultivariateGaussian",
    "Novosibirsk",
    "Poisson",
    "Polynomial",
    "PowerLaw",
    "RelativisticBreitWigner",
    "StudentT",
    "Uniform",
    "Voigtian",
]
