"""Optional packages, imported on use."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an `ImportError` that says how to install the `extra` it is in."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (module, package):
            raise  # The package is there but broken: its own error says more.
        raise ModuleNotFoundError(
            f"this needs the optional package {package}: run `pip install {package}`, "
            f'or `pip install ".[{extra}]"` in a checkout of pystatmodel',
            name=error.name,
        ) from error
