"""Rows that recur with their target: an effect for the whole row, as far as copies agree."""

import numpy as np

from .keys import Key
from .levels import Levels

# Oversampling makes replicates look alike too, so agreement counts only if it is nearly whole.
STRICTNESS, PRIOR_GROUPS, LEAST_SHARE = 8, 5, 0.1
# One Newton step falls short of a label that is certain, and its residual has no bound.
CLASS_STEPS, MAX_LOG_ODDS = 2.0, 4.0


def fit_copies(
    X: np.ndarray, residuals: np.ndarray, weight: np.ndarray, classifies: bool
) -> Levels | None:
    """Return each distinct row's residual, times the share of it that its copies have too."""
    key = Key.of_cells(X, np.arange(X.shape[1]))
    keys, groups = key.groups(X)

    def sums(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(groups, column) for column in values.T])

    counts, errors = np.bincount(groups), residuals * np.sqrt(weight)
    many = counts > 1
    squares, totals = sums(errors**2)[many], sums(errors)[many]
    products = (totals**2 - squares) / (counts[many, None] - 1)
    correlation = max(products.sum() / (squares.sum() + 1e-300), 0)
    share = correlation**STRICTNESS * many.sum() / (many.sum() + PRIOR_GROUPS)
    if share < LEAST_SHARE:
        return None
    means = sums(weight * residuals) / sums(weight)
    means = (CLASS_STEPS * means).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS) if classifies else means
    return Levels(key, keys, (share * means).astype(np.float32), np.zeros(len(keys), "f"), 0.0)
