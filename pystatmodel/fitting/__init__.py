"""Minimise and profile an `Objective`, on plain arrays. The only user of iminuit."""

from .covariance import covariances
from .fit import fit
from .interval import Interval
from .minimise import minimise
from .minimum import MinimisationError, Minimum
from .objective import Objective, Smoothness
from .problem import Minima, Stop
from .profile import Profile

__all__ = [
    "Interval",
    "Minima",
    "MinimisationError",
    "Minimum",
    "Objective",
    "Profile",
    "Smoothness",
    "Stop",
    "covariances",
    "fit",
    "minimise",
]
