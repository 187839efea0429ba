"""Weighted summaries of columns, safe from overflow and from large offsets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._model.storage import Stored
from .rows import chunks

WILD = 8.0  # standard deviations at which a cell is no longer one of the rest
# Of a column's size: what a subtraction of larger numbers leaves in float64, and a few operations
# in float32.
ROUNDING, SINGLE_ROUNDING = 1e-12, 5e-7


def as_float64(X: np.ndarray) -> np.ndarray:
    """Return one layout and type, so that sums round alike for any input."""
    return np.ascontiguousarray(X, dtype=np.float64)


@dataclass(frozen=True)
class Moments(Stored, tag="moments"):
    """Each column's mean, standard deviation and range, over ``count`` observations.

    ``smallest`` is the least absolute value other than zero, among sparse rows only.
    """

    count: float
    mean: np.ndarray
    std: np.ndarray
    low: np.ndarray
    high: np.ndarray
    smallest: np.ndarray | float = np.inf

    @classmethod
    def of(cls, X: Any, weight: np.ndarray) -> "Moments":
        """Summarise an array or a CSR matrix."""
        low, high = X.min(axis=0), X.max(axis=0)
        if sparse.issparse(X):
            low, high = low.toarray().ravel(), high.toarray().ravel()
        low, high = as_float64(low), as_float64(high)
        if X.dtype == np.float32:
            high = np.where(high - low <= SINGLE_ROUNDING * np.abs(high), low, high)
        # Dividing by a power of two is exact, and keeps the squares in range.
        size = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])
        share, smallest = weight / weight.sum(), np.full(len(size), np.inf)
        if sparse.issparse(X):
            values = X.data / size[X.indices]
            shares = np.repeat(share, np.diff(X.indptr))
            mean = np.bincount(X.indices, shares * values, len(size))
            square = np.bincount(X.indices, shares * values**2, len(size))
            variance = np.maximum(square - mean**2, 0)
            np.minimum.at(smallest, X.indices, np.where(values, np.abs(values), np.inf))
        else:
            parts, origin = list(chunks(X, X.shape[1])), low / size
            shifts = [share[p] @ (as_float64(X[p]) / size - origin) for p in parts]
            mean = origin + np.sum(shifts, axis=0)
            squares = [share[p] @ (as_float64(X[p]) / size - mean) ** 2 for p in parts]
            variance = np.sum(squares, axis=0)
        mean = np.clip(mean * size, low, high)
        return cls(float(weight.sum()), mean, np.sqrt(variance) * size, low, high, smallest * size)

    def merged(self, other: "Moments") -> "Moments":
        """Summarise both sets of rows together."""
        count = self.count + other.count
        share, gap = other.count / count, other.mean - self.mean
        within = np.hypot(self.std * (1 - share) ** 0.5, other.std * share**0.5)
        return Moments(
            count,
            self.mean + share * gap,
            np.hypot(within, gap * (share * (1 - share)) ** 0.5),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            np.minimum(self.smallest, other.smallest),
        )

    @property
    def size(self) -> np.ndarray:
        """The largest absolute value."""
        return np.maximum(-self.low, self.high)

    @property
    def constant(self) -> np.ndarray:
        """Whether a column varies by rounding error at most."""
        return self.high - self.low <= ROUNDING * self.size


def quantiles(X: np.ndarray, weight: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return weighted quantiles of each column, shaped (levels, columns)."""
    order = np.argsort(X, axis=0, kind="stable")
    cumulative = np.cumsum(weight[order], axis=0)
    positions = [np.searchsorted(column, levels * column[-1]) for column in cumulative.T]
    rows = np.take_along_axis(order, np.transpose(positions), axis=0)
    return np.take_along_axis(X, rows, axis=0)


def blurred(cells: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return values near some of a column's sorted cells, to keep in place of those cells.

    Each is an uneven mean of three neighbours, so it is a real cell only if rows share that.
    """
    places = places.clip(1, len(cells) - 2) if len(cells) > 2 else 0 * places
    below, cell, above = (cells[(places + step).clip(0, len(cells) - 1)] for step in (-1, 0, 1))
    is_shared = (below == cell) | (cell == above) if len(cells) > 2 else cell == above
    return np.where(is_shared, cell, 0.2 * below + 0.55 * cell + 0.25 * above)


def filled(X: Any, blank: Any = 0.0) -> Any:
    """Fill gaps with a spread of their column's other cells, which keeps its moments and shape."""
    if sparse.issparse(X) or not len(columns := np.flatnonzero(np.isnan(X.min(axis=0)))):
        return X
    X, blank = X.astype(np.float64), np.broadcast_to(blank, X.shape[1])
    for column in columns:
        gaps = np.isnan(X[:, column])
        known, count = np.sort(X[~gaps, column]), gaps.sum()
        middles = (2 * np.arange(count) + 1) * len(known) // (2 * count)
        X[gaps, column] = known[middles] if len(known) else blank[column]
    return X


def winsorised(X: np.ndarray) -> np.ndarray:
    """Bring wild cells in to about ``WILD`` deviations of their column's central four fifths."""
    low, high = np.quantile(as_float64(X), [0.1, 0.9], axis=0, method="nearest")
    slack = np.where(high > low, 3 * (high - low), np.inf)
    return X.clip(low - slack, high + slack)
