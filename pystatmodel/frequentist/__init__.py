"""Profiles, toys, tests, limits and Neyman constructions."""

from .hypotest import HypoTest
from .profile import ProfileLikelihood

__all__ = ["HypoTest", "ProfileLikelihood"]
