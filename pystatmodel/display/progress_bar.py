"""A progress bar for long work, shown only where someone is watching."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 1.5


@contextmanager
def progress(total: int | None, description: str) -> Iterator[Callable[..., object]]:
    """Yield ``advance(steps=1)``, which moves a bar on a terminal or in a notebook.

    The bar appears once the work has taken 1.5 seconds, and goes when it is done.

    >>> with progress(100, "toys") as advance:
    ...     for batch in range(10):
    ...         _ = advance(10)
    """
    if not ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        yield lambda steps=1: None
        return
    # Without ipywidgets, tqdm warns and draws a text bar, which serves as well.
    with warnings.catch_warnings(action="ignore"):
        from tqdm.auto import tqdm

    with tqdm(total=total, desc=description, delay=_DELAY_SECONDS, leave=False) as bar:
        yield lambda steps=1: bar.update(steps)
