"""Fast likelihood fits, intervals, limits and posteriors for particle physics."""

import importlib
from typing import TYPE_CHECKING, Any

from .fitting import Interval as Interval
from .likelihood import *  # noqa: F403
from .model import *  # noqa: F403

if TYPE_CHECKING:
    from .bayesian import *  # noqa: F403
    from .formats import *  # noqa: F403
    from .frequentist import *  # noqa: F403

__version__ = "0.1.0"

# The last three load on first use: they would double the time of a script that only fits.
_FOLDERS = ("model", "likelihood", "frequentist", "bayesian", "formats")


def __dir__() -> list[str]:
    folders = (importlib.import_module(f".{name}", __name__) for name in _FOLDERS)
    return ["Interval", *(name for folder in folders for name in folder.__all__)]


if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        for folder in () if name.startswith("_") else _FOLDERS:
            module = importlib.import_module(f".{folder}", __name__)
            if name == folder or name in module.__all__:
                return module if name == folder else getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
