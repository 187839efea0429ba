"""Suits the processor's cache, in which shuffled rows of large data never are until asked for."""

from typing import Any

import numpy as np

from .compile import inline
from .lanes import prefetch

AHEAD = 6  # rows
LINE = 16  # float32 numbers in a cache line


@inline
def fetch_row(X: Any, row: int, width: int) -> None:
    """Prefetch a row of dense features."""
    for column in range(0, width + LINE - 1, LINE):
        prefetch(X, row * width + min(column, width - 1))


@inline
def fetch_ahead(rows: np.ndarray, position: int, y: Any, weight: Any) -> int:
    """Prefetch the targets and the weight of a row that comes soon, and return that row."""
    row = rows[min(position + AHEAD, rows.size - 1)]
    prefetch(y, row * y.shape[1])
    prefetch(weight, row)
    return row


def aligned_zeros(n_lines: int, length: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(n_lines * length + LINE, np.float32)
    skip = -(spare.ctypes.data // 4) % LINE
    return spare[skip : skip + n_lines * length].reshape(n_lines, length)
