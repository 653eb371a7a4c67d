"""What the minimisers ask of a function."""

from __future__ import annotations

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

#: The values of a systematic at which `Objective.floors` looks.
SYSTEMATIC_GRID = np.r_[-5:-2, -2:-1:0.5, -1:1:0.25, 1:2:0.5, 2:6]


class Smoothness(IntEnum):
    """How far a function's derivatives can be trusted."""

    JUMPS = 0  # a threshold or change point: derivatives miss the steps
    KINKS = 1  # |x − μ|: the gradient is right, the Hessian misses the corners
    NUMERICAL = 2  # a black box, differentiated by finite differences
    EXACT = 3


class Objective(ABC):
    """A negative log-likelihood of `n` free parameters, for one or many datasets.

    Every method takes `points`, of shape (B, n), and `which`, the dataset for each point (None
    means dataset 0 for all). Where the function is undefined its value is +inf, never NaN, and
    its derivatives are arbitrary. Methods return new arrays and may be called from any thread.
    """

    names: tuple[str, ...]
    start: Array
    lower: Array
    upper: Array
    datasets: int = 1
    #: Events (or counts) in a typical dataset: the function's scale far from its minimum.
    events: float = 1.0
    #: For a subsample, about how far its minimum lies above that of the whole, in their value.
    coarseness: float = 0.0
    smoothness: Smoothness = Smoothness.EXACT
    #: Parameters inside a comparison with data, when the function has jumps or kinks.
    rough: tuple[int, ...] = ()
    #: If true, matrices come as a list of B `scipy.sparse.csc_array`, not as a (B, n, n) array.
    sparse: bool = False
    #: Whether `information` is the Fisher information, which is near the Hessian at a minimum.
    has_fisher: bool = False
    #: Whether it has a `barrier`.
    has_barrier: bool = False
    #: Parameters of unit scale along which the function may have several wells: see `floors`.
    systematics: tuple[int, ...] = ()
    #: Discrete choices over the same parameters, each with the mask of those it uses. If there
    #: are any, the function is the least of them, and each is minimised on its own.
    alternatives: tuple[tuple[Objective, NDArray[np.bool_]], ...] = ()

    @abstractmethod
    def value(self, points: Array, which: Indices | None = None) -> Array:
        """The function, of shape (B,)."""

    @abstractmethod
    def gradient(self, points: Array, which: Indices | None = None) -> tuple[Array, Array]:
        """The function and its gradient."""

    @abstractmethod
    def hessian(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        """The function, its gradient and its matrix of second derivatives."""

    def information(self, points: Array, which: Indices | None = None) -> tuple[Array, Array, Any]:
        """As `hessian`, with a matrix that is a safer guide far from the minimum.

        For events it is the outer product of their scores, for counts the Fisher information.
        It may be singular; for terms that have nothing better it is the Hessian.
        """
        return self.hessian(points, which)

    @property
    def precisions(self) -> Array:
        """For each of `systematics`, 1 / error² of its auxiliary measurements."""
        raise NotImplementedError

    def floors(self, points: Array, which: Indices | None) -> Array:
        """(B, systematics, grid): the least that each one's profile lies above its tangent."""
        raise NotImplementedError

    def barrier(self, points: Array) -> tuple[Array, Array, Any]:
        """As `hessian`, for a function that grows as −ln(distance) to where this is infinite."""
        raise NotImplementedError

    def subsample(self) -> Objective | None:
        """A much cheaper estimate of the function, on the same scale, if the data are large."""
        return None
