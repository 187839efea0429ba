"""Samples a linear model along the principal axes of its inputs.

Its prior is the same in every direction, so a rotation leaves the posterior as it is.
But the rotated inputs are uncorrelated, so a diagonal mass preconditions them fully.
"""

from dataclasses import replace

import numpy as np

from .._data.rows import Rows
from .._network.architecture import Architecture

MAX_COLUMNS = 2000


def principal_axes(network: Architecture, data: Rows) -> np.ndarray | None:
    """Return the rotation, or None if the model is not linear or the input is too wide."""
    if network.hidden or not isinstance(data.X, np.ndarray) or data.X.shape[1] > MAX_COLUMNS:
        return None
    sample = data.at_most(20_000)
    X = sample.X * np.sqrt(sample.weight, dtype=np.float64)[:, None]
    return np.linalg.eigh(X.T @ X)[1].astype(np.float32)


def rotated_rows(data: Rows, axes: np.ndarray) -> Rows:
    """Return rows in the coordinates of the axes."""
    return replace(data, X=data.X @ axes)


def rotated_weights(network: Architecture, flat: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return flat parameters (..., size) with the input weights multiplied by a matrix."""
    flat = flat.copy()
    (layer,) = network.layers(flat)
    layer[..., :-1, :] = matrix @ layer[..., :-1, :]
    return flat
