"""Fast likelihood fits, intervals, limits and posteriors for particle physics."""

from . import bayesian, formats, frequentist, likelihood, model
from .bayesian import *  # noqa: F403
from .fitting import Interval
from .formats import *  # noqa: F403
from .frequentist import *  # noqa: F403
from .likelihood import *  # noqa: F403
from .model import *  # noqa: F403

__version__ = "0.1.0"

__all__ = ["Interval"]
__all__ += model.__all__
__all__ += likelihood.__all__
__all__ += frequentist.__all__
__all__ += bayesian.__all__
__all__ += formats.__all__
