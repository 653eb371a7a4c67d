"""Error bars and pulls of histogram contents."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ONE_SIGMA_TAIL = 0.15865525393145707


def poisson_interval(counts: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The ends of Garwood's central 68.27% interval for the mean behind each count.

    >>> np.round(poisson_interval([0, 1]), 3).tolist()
    [[0.0, 0.173], [1.841, 3.3]]
    """
    from scipy.special import gammainccinv, gammaincinv

    counts = np.asarray(counts, float)
    lower = np.where(counts == 0, 0.0, gammaincinv(counts, _ONE_SIGMA_TAIL))
    return lower, gammainccinv(counts + 1, _ONE_SIGMA_TAIL)


def count_pulls(
    counts: ArrayLike, expected: ArrayLike, variances: ArrayLike | None = None
) -> NDArray[np.float64]:
    """The signed root of each bin's deviance: sign(n − ν) √(2 (ν − n + n ln(n / ν))).

    With `variances` (sums of squared weights), n and ν are first scaled to effective counts. If
    the contents show that some weights are negative, the pull is (n − ν) / √variance instead.

    >>> count_pulls([0, 4], [2.0, 4.0]).tolist()
    [-2.0, 0.0]
    """
    from scipy.special import kl_div

    counts, expected = np.asarray(counts, float), np.asarray(expected, float)
    variances = counts if variances is None else np.asarray(variances, float)
    weighted = not np.array_equal(variances, counts, equal_nan=True)
    filled = variances > 0
    # An empty bin says nothing about its weights, so it takes the histogram's typical one.
    total = np.abs(counts[filled]).sum()
    typical_weight = variances[filled].sum() / total if total else 1.0
    with np.errstate(divide="ignore", invalid="ignore"):
        weight = np.where(filled, variances / counts, typical_weight)
        pulls = np.sign(counts - expected) * np.sqrt(np.abs(2 * kl_div(counts, expected) / weight))
        # Positive weights always have (Σw)² ≥ Σw².
        if weighted and np.any(counts < np.sqrt(variances) * (1 - 1e-6)):
            return np.where(filled, (counts - expected) / np.sqrt(variances), pulls)
    return pulls
