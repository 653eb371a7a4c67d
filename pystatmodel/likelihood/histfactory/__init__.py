"""HistFactory: binned channels of samples, changed by modifiers, with auxiliary measurements.

`HistFactory.from_description(description, poi=…, constraints=…)` builds a likelihood, and the
`description` of any such likelihood, or of its `HistFactoryTerm`, gives it back as it now is.
"""

from .description import (
    Auxiliary,
    BinFactors,
    Channel,
    Description,
    HistoSys,
    Modifier,
    NormFactor,
    NormSys,
    Sample,
    ShapeFactor,
    ShapeSys,
    StatError,
)

__all__ = [
    "Auxiliary",
    "BinFactors",
    "Channel",
    "Description",
    "HistoSys",
    "Modifier",
    "NormFactor",
    "NormSys",
    "Sample",
    "ShapeFactor",
    "ShapeSys",
    "StatError",
]
