"""Takes the shrinkage out of each input's average slope, as far as it exceeds chance.

A prior that helps to predict also pulls a weak effect towards zero. So a line is fitted to the
residuals by the lasso, with half a standard error as each input's penalty. No input then goes with
the residuals by more than that, and means add up within each common level.
"""

import numpy as np

from .._data.rows import Rows
from .._likelihoods import Likelihood

# A ridge halves the line at so many inputs for each row. It bounds what chance can cost.
CROWDED = 0.3
N_SWEEPS = 4
PENALTY = 0.5  # standard errors


def _lasso(gram: np.ndarray, scores: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Minimise by coordinate descent, for each column of scores."""
    slopes = np.zeros_like(scores)
    for _, own in np.ndindex(N_SWEEPS, len(gram)):
        pull = scores[own] - gram[own] @ slopes + gram[own, own] * slopes[own]
        slopes[own] = (pull - pull.clip(-penalties[own], penalties[own])) / gram[own, own]
    return slopes


def residual_lines(
    likelihood: Likelihood,
    rows: Rows,
    positions: np.ndarray,
    fits: list[tuple[np.ndarray, np.ndarray]],
) -> list[np.ndarray]:
    """Return a line, with its constant last, for each pair of working residuals and their weights.

    All pairs have about the weights of the last, apart from rows that they leave out.
    """
    (errors, weight), usual = map(np.hstack, zip(*fits, strict=True)), fits[-1][1].mean(axis=1)
    x = rows.X[:, positions].astype(np.float64)
    x -= (centre := usual @ x / usual.sum())
    gram, count = (x.T * usual) @ x / usual.sum(), rows.total_weight
    if likelihood.classifies:  # a row that is sure of its class says little
        count = min(count, 4 * usual.sum())
    gram[np.diag_indices(len(gram))] *= 1 + len(gram) / (CROWDED * count)
    gram[np.diag_indices(len(gram))] += 1e-12
    totals = weight.sum(axis=0)
    pulls = weight / totals * (errors - (weight * errors).sum(axis=0) / totals)
    penalties = PENALTY * np.sqrt((x**2).T @ (pulls**2 / rows.weight[:, None].clip(min=1)))
    lines = np.zeros((rows.X.shape[1] + 1, errors.shape[1]))
    lines[positions] = _lasso(gram, x.T @ pulls, penalties)
    if likelihood.is_softmax:  # a class that is unsure of other rows has a curvature of its own
        shared = gram.diagonal()[:, None]
        lines[positions] *= shared / np.maximum(shared, (x**2).T @ weight / totals)
    lines[-1] = -centre @ lines[positions]
    # Each class's step ignores that the others make theirs.
    return np.hsplit(lines * (1 - likelihood.is_softmax / likelihood.n_targets), len(fits))
