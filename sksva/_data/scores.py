"""What some inputs could add to a fit, judged by its residuals alone."""

import numpy as np


def squared_scores(X: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return a robust score test's statistics, shaped (inputs, targets). Chance averages 1."""
    X, residuals = X - X.mean(axis=0), residuals - residuals.mean(axis=0)
    return (X.T @ residuals) ** 2 / ((X**2).T @ residuals**2 + 1e-300)


def ridge_share(squares: np.ndarray, n_rows: int) -> float:
    """Estimate the share of the residuals' variance that ridge would find in those inputs."""
    return float(max((squares - 1).sum(), 0) ** 2 / (squares.sum() + 1e-300) / n_rows)
