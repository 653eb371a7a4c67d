"""Pictures of a fit: the data, the model's projection over them, and the pulls."""

from .events import plot_events
from .histograms import plot_histogram
from .panels import plot_likelihood

__all__ = ["plot_events", "plot_histogram", "plot_likelihood"]
