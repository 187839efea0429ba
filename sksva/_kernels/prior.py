"""PBP's sweep of expectation propagation over the prior's factors.

Each factor sees the shared precision as the one before left it, so the sweep is
sequential, and both forms of the filter run it here, once per pass.
"""

import math

import numpy as np

from .compile import kernel


@kernel
def refine_prior(
    means: np.ndarray, variances: np.ndarray, sites: np.ndarray, gamma: np.ndarray
) -> None:
    """Refine every weight's prior factor, and the Gamma (a, b) of their precision.

    A row of ``sites`` holds a factor's contributions to the weight's precision, to
    its precision times mean, and to a and b.
    """
    for index in range(means.size):
        if variances[index] == 0:  # padding
            continue
        precision = 1.0 / variances[index] - sites[index, 0]
        a, b = gamma[0] - sites[index, 2], gamma[1] - sites[index, 3]
        if not (precision > 1e-6 and a > 1.0 and b > 0.0):
            continue
        shift = means[index] / np.float64(variances[index]) - sites[index, 1]
        variance, half_square = 1.0 / precision, 0.5 * (shift / precision) ** 2
        prior_precision = (a - 1.0) / b
        p0 = 1.0 / (variance + b / (a - 1.0))
        p1 = 1.0 / (variance + b / a)
        p2 = 1.0 / (variance + b / (a + 1.0))
        first = math.sqrt(p1 / p0) * math.exp(half_square * (p0 - p1))
        second = math.sqrt(p2 / p1) * math.exp(half_square * (p1 - p2))
        gap = second * (a + 1.0) - first * a
        new_a, new_b = first * a / gap, b / gap
        if not (1.0 < new_a < math.inf and 0.0 < new_b < math.inf):
            continue
        variances[index] = 1.0 / (precision + prior_precision)
        means[index] = shift / (precision + prior_precision)
        sites[index, 0], sites[index, 1] = prior_precision, 0.0
        sites[index, 2], sites[index, 3] = new_a - a, new_b - b
        gamma[0], gamma[1] = new_a, new_b
