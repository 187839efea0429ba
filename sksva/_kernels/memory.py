"""Asks for a row before it is needed. Shuffled rows of large data are never in the cache."""

from typing import Any

import numpy as np

from .compile import inline
from .lanes import prefetch

AHEAD = 6  # rows
LINE = 16  # float32 numbers in a cache line


@inline
def fetch_ahead(rows: np.ndarray, position: int, X: Any, width: int, y: Any, weight: Any) -> None:
    """Prefetch the dense features, the targets and the weight of a row that comes soon."""
    row = rows[min(position + AHEAD, rows.size - 1)]
    for column in range(0, width + LINE - 1, LINE):
        prefetch(X, row * width + min(column, width - 1))
    prefetch(y, row * y.shape[1])
    prefetch(weight, row)
