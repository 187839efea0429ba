"""What some inputs could add to a fit, judged by its residuals alone."""

import numpy as np


def squared_scores(X: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return a robust score test's statistics, shaped (inputs, targets). Chance averages 1."""
    X, residuals = X - X.mean(axis=0), residuals - residuals.mean(axis=0)
    return (X.T @ residuals) ** 2 / ((X**2).T @ residuals**2 + 1e-300)
