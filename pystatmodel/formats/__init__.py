"""Reads and writes the formats in which models are exchanged."""

__all__: list[str] = []
