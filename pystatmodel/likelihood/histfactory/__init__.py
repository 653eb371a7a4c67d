"""HistFactory: binned channels of samples, changed by modifiers, with auxiliary measurements.

`HistFactory.from_description(description, poi=…, constraints=…)` builds a likelihood, and the
`description` of any such likelihood, or of its `HistFactoryTerm`, gives it back as it now is.
"""

from .description import Auxiliary, Channel, Description, Sample
from .likelihood import HistFactory
from .modifiers import (
    BinFactors,
    HistoSys,
    Modifier,
    NormFactor,
    NormSys,
    ShapeFactor,
    ShapeSys,
    StatError,
)
from .prediction import ChannelPrediction, Prediction
from .term import HistFactoryTerm

__all__ = [
    "Auxiliary",
    "BinFactors",
    "Channel",
    "ChannelPrediction",
    "Description",
    "HistFactory",
    "HistFactoryTerm",
    "HistoSys",
    "Modifier",
    "NormFactor",
    "NormSys",
    "Prediction",
    "Sample",
    "ShapeFactor",
    "ShapeSys",
    "StatError",
]
