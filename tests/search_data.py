"""The data on which results are compared with RooStats. It imports NumPy alone."""

import numpy as np

#: A count, and its background with the error of that.
COUNT = 9, 3.0, 0.8


def search_events():
    """1000 events falling as exp(−2x) from 5 to 6, and 25 in a peak at 5.28 of width 0.03."""
    rng = np.random.default_rng(4)
    falling = 5 - np.log1p(rng.random(1000) * np.expm1(-2)) / 2
    return np.r_[falling, rng.normal(5.28, 0.03, 25)]
