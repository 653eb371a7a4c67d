"""The data on which results are compared with RooStats. It imports NumPy alone."""

import numpy as np

#: A count, and its background with the error of that.
COUNT = 9, 3.0, 0.8


def search_events(background=1000, signal=None):
    """Events falling as exp(−2x) from 5 to 6, and a peak at 5.28 of width 0.03, by default weak."""
    rng = np.random.default_rng(4)
    falling = 5 - np.log1p(rng.random(background) * np.expm1(-2)) / 2
    return np.r_[falling, rng.normal(5.28, 0.03, signal or round(25 * (background / 1000) ** 0.5))]


def peak_parameters(events):
    """(value, lower, upper) of the `peak` model's parameters, for a fifth of signal."""
    shape = {"mu": (5.28, 5.2, 5.4), "sigma": (0.03, 0.005, 0.1), "slope": (-2, -10, 0)}
    return shape | {"ns": (0.2 * events, 0, 5 * events), "nb": (0.8 * events, 0, 5 * events)}
