"""Reads and writes the formats in which models are exchanged."""

from .histfactory import load_histfactory
from .patches import PatchSet

__all__ = ["PatchSet", "load_histfactory"]
