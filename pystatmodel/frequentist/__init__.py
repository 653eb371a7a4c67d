"""Profiles, toys, tests, limits and Neyman constructions."""

from .profile import ProfileLikelihood

__all__ = ["ProfileLikelihood"]
