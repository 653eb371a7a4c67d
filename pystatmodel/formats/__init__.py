"""Reads and writes the formats in which models are exchanged."""

from .histfactory import load_histfactory
from .hs3 import load_hs3, save_hs3
from .patches import PatchSet

__all__ = ["PatchSet", "load_histfactory", "load_hs3", "save_hs3"]
