"""Takes the shrinkage out of each input's average slope.

A prior that helps to predict also pulls a weak effect towards zero. So a line is fitted to the
residuals, by least squares. Means then add up within each common level too.
"""

import numpy as np

from .._data.rows import Rows
from .._likelihoods import Likelihood

# A ridge bounds what chance can cost. It halves the slopes when inputs / rows reaches this.
CROWDED = 0.3


def residual_lines(
    likelihood: Likelihood,
    rows: Rows,
    positions: np.ndarray,
    fits: list[tuple[np.ndarray, np.ndarray]],
) -> list[np.ndarray]:
    """Return a line for each model, shaped (inputs + 1, targets) with its constant last.

    Parameters
    ----------
    positions
        The inputs that get a slope.
    fits
        Each model's working residuals and their weights, shaped (rows, targets). All have about
        the weights of the last, apart from rows that they leave out.
    """
    (errors, weight), usual = map(np.hstack, zip(*fits, strict=True)), fits[-1][1].mean(axis=1)
    x = rows.X[:, positions].astype(np.float64)
    x -= (centre := usual @ x / usual.sum())
    gram, count = (x.T * usual) @ x / usual.sum(), rows.total_weight
    if likelihood.classifies:  # a row that is sure of its class says little
        count = min(count, 4 * usual.sum())
    gram += np.diag(gram.diagonal() * len(gram) / (CROWDED * count) + 1e-12)
    weight = weight / weight.sum(axis=0)
    pulls = weight * (errors - (weight * errors).sum(axis=0))
    lines = np.zeros((rows.X.shape[1] + 1, errors.shape[1]))
    lines[positions] = np.linalg.solve(gram, x.T @ pulls)
    if likelihood.is_softmax:  # a class that is unsure of other rows has a curvature of its own
        shared = gram.diagonal()[:, None]
        lines[positions] *= shared / np.maximum(shared, (x**2).T @ weight)
    lines[-1] = -centre @ lines[positions]
    # Each class's step ignores that the others make theirs.
    return np.hsplit(lines * (1 - likelihood.is_softmax / likelihood.n_targets), len(fits))
