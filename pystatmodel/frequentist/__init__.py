"""Profiles, toys, tests, limits and Neyman constructions."""

from .goodness import goodness_of_fit
from .hypotest import HypoTest
from .neyman import NeymanConstruction
from .profile import ProfileLikelihood
from .search import Search
from .toy_result import ToyResult
from .toy_study import ToyStudy

__all__ = [
    "HypoTest",
    "NeymanConstruction",
    "ProfileLikelihood",
    "Search",
    "ToyResult",
    "ToyStudy",
    "goodness_of_fit",
]
