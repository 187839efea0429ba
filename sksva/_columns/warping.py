"""Monotone maps that tame skewed columns and wild cells without hiding distance.

A column is first brought to u in [0, 1] over its bulk, counted from the short tail. If it
is skewed, u becomes ln(1 + u / softness). It is then standardised, and if it has wild
cells, whatever lies beyond ``FENCE`` is compressed logarithmically, and the more stiffly
the wilder they are. Outside the training range the map goes on in a straight line.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.moments import WILD, Moments, as_float64, quantiles
from .._data.rows import spaced
from .._model.storage import Stored

FENCE = 4.0  # standard deviations of the bulk
SKEWED = 0.75
MIN_DISTINCT = 4  # fewer values than this say nothing about a column's shape
SOFTNESS = np.geomspace(3, 0.0003, 33)


@dataclass(frozen=True)
class Warp(Stored, tag="warp"):
    """The maps of some columns. Each field has one entry per column."""

    columns: np.ndarray
    origin: np.ndarray
    span: np.ndarray  # negative if the long tail is on the left
    softness: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    fence: np.ndarray
    low: np.ndarray
    high: np.ndarray
    stiffness: np.ndarray

    def __call__(self, X: Any) -> Any:
        """Map the chosen columns."""
        inside = np.minimum(np.maximum(X, self.low), self.high)
        u = (inside - self.origin) / (self.span * self.softness)
        # Below the bulk the logarithm would not be defined, so the map is straight.
        upper = u.clip(min=0)
        z = (np.log1p(upper) + (u - upper) - self.center) / self.scale
        excess = (abs(z) - self.fence).clip(min=0) * self.stiffness
        fenced = np.sign(z) * (np.minimum(abs(z), self.fence) + np.log1p(excess) / self.stiffness)
        slope = 1 / (self.span * self.softness * self.scale * (1 + upper) * (1 + excess))
        return fenced + slope * (X - inside)


def _skewness(values: np.ndarray, share: np.ndarray) -> np.ndarray:
    centred = values - (share * values).sum(axis=0)
    square = share * centred * centred
    return (square * centred).sum(axis=0) / square.sum(axis=0) ** 1.5


def fit_warp(X: np.ndarray, weight: np.ndarray, moments: Moments) -> Warp | None:
    """Return the maps of the columns that need one, or None if none does."""
    sample = spaced(len(X), max(min(20_000, 4_000_000 // X.shape[1]), 1000))
    tail = np.clip(1.5 / len(X), 0.01, 0.25)  # the bulk never includes the most extreme cell
    grid = quantiles(as_float64(X[sample]), weight[sample], np.linspace(tail, 1 - tail, 99))
    # Shape is judged on distinct values: no monotone map can spread out a tie.
    distinct = np.diff(grid, axis=0, prepend=-np.inf) > 0
    columns = np.flatnonzero((distinct.sum(axis=0) >= 2) & ~moments.constant)
    if not len(columns):
        return None
    grid, distinct = grid[:, columns], distinct[:, columns]
    share = distinct / distinct.sum(axis=0)

    skewness = _skewness((grid - grid[0]) / (grid[-1] - grid[0]), share)
    # The sample skewness of n symmetric values has a spread of about sqrt(6 / n).
    needed = max(SKEWED, 2 * np.sqrt(6 / len(X)))
    skewed = (np.abs(skewness) > needed) & (distinct.sum(axis=0) >= MIN_DISTINCT)
    origin = np.where(skewness < 0, grid[-1], grid[0])
    span = np.where(skewness < 0, -1, 1) * (grid[-1] - grid[0])
    u = (grid - origin) / span
    left = [np.abs(_skewness(np.log1p(u / value), share)) for value in SOFTNESS]
    softness = np.where(skewed, SOFTNESS[np.argmin(left, axis=0)], 1e12)

    bulk = np.log1p(u / softness)
    low, high = moments.low[columns], moments.high[columns]
    center, scale, ones = bulk.mean(axis=0), np.sign(span) * bulk.std(axis=0), np.ones_like(low)
    warp = Warp(columns, origin, span, softness, center, scale, np.inf * ones, low, high, ones)
    reach = np.abs(warp(np.stack([low, high]))).max(axis=0)
    wild = reach > WILD
    # This brings every cell within 3 of the fence. Further out, its row would lever the fit.
    stiffness = np.maximum(np.log1p(np.maximum(reach - FENCE, 0)) - 2, 1)
    warp = replace(warp, fence=np.where(wild, FENCE, np.inf), stiffness=stiffness)
    chosen = skewed | wild
    if not chosen.any():
        return None
    return Warp(**{name: value[chosen] for name, value in vars(warp).items()})
