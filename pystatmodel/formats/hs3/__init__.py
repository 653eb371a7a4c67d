"""HS3, the HEP Statistics Serialization Standard: the JSON in which ROOT exchanges models.

A file's standard sections hold the model, so that any reader can use it. `misc/pystatmodel` adds
what the standard has no place for.
`saving` fills a `Draft`, and `loading` asks a `Document`; the other modules each hold one topic.
"""

from .loading import load_hs3
from .saving import save_hs3

__all__ = ["load_hs3", "save_hs3"]
