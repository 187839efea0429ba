"""Further inputs for a numeric column, which let a network bend it where it likes."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.moments import blurred
from .base import Column, Style

ROWS_PER_RAMP, ROWS_PER_FREE_RAMP, MAX_RAMPS = 25, 2500, 200
ROWS_PER_KNOT, FEWEST, MOST = 500, 16, 48  # the limit for one column rises with the rows
TAIL = 0.002  # of the cells at either end, which may be wild and so set no knot
BY_SPLITS = 0.5  # the share of the knots that follow the splits; the rest follow the rows


class Splits(NamedTuple):
    """For each split of some trees: its column, the last row on its lower side, and its gain."""

    positions: np.ndarray
    rows: np.ndarray
    gains: np.ndarray


def _knots(cells: np.ndarray, cuts: np.ndarray, gains: np.ndarray, count: int) -> np.ndarray:
    """Return knots among sorted cells. They crowd where trees agree on a threshold."""
    places = np.searchsorted(cells, cuts, side="right").clip(1, len(cells) - 1) - 1
    mass = np.bincount(places, gains.clip(min=0) * ~np.isnan(cuts), len(cells) - 1)
    mass = BY_SPLITS * mass / (mass.sum() + 1e-300) + (1 - BY_SPLITS) / len(mass)
    edges = np.cumsum(mass) / mass.sum()
    chosen = np.searchsorted(edges, np.linspace(TAIL, 1 - TAIL, count + 1))
    steps = chosen[1:][np.diff(chosen) == 0]  # a gap that takes two knots is a step
    return np.unique(blurred(cells, np.append(chosen[:-1], [chosen[-1] + 1, *(steps + 1)])))


def _risen(cells: Any, starts: Any, lengths: Any) -> Any:
    return ((cells - starts) / lengths).clip(0, 1)


def _counts(gains: np.ndarray, n_rows: int) -> np.ndarray:
    """Share out the ramps by the root of each column's gain, which is the size of its effect.

    Many rows also show effects that small trees miss, such as a day's within a month.
    """
    sizes, total = np.sqrt(gains.clip(min=0)), min(n_rows / ROWS_PER_RAMP, MAX_RAMPS)
    least = min(n_rows / ROWS_PER_FREE_RAMP, MAX_RAMPS / len(gains))
    most = np.clip(n_rows // ROWS_PER_KNOT, FEWEST, MOST)
    return np.round((total * sizes / (sizes.sum() + 1e-300)).clip(least, most)).astype(np.int64)


@dataclass(frozen=True)
class PiecewiseLinear(Column, tag="ramps"):
    """Each rises from one quantile of its column to the next, and is flat on either side.

    With independent weights, a column's ramps add up to a random walk along it (Gorishniy and
    others, 2022). Where a cell is missing they are zero, which is their mean.
    """

    positions: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    centers: np.ndarray
    heights: np.ndarray

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> None:
        """Return nothing: ramps need trees, which are grown on the other inputs."""

    @classmethod
    def from_splits(
        cls, X: np.ndarray, positions: np.ndarray, splits: Splits, height: float
    ) -> Self | None:
        """Return the ramps of some columns, given trees' splits of these rows."""
        ramps, gains = [], np.bincount(splits.positions, splits.gains, X.shape[1])
        for position, count in zip(positions, _counts(gains[positions], len(X)), strict=True):
            cells = X[:, position].astype(np.float64)
            is_here = splits.positions == position
            cuts, cells = cells[splits.rows[is_here]], np.sort(cells[~np.isnan(cells)])
            if count < 2 or len(cells) < 2:
                continue
            knots = _knots(cells, cuts, splits.gains[is_here], count)
            if len(knots) > 2:  # one ramp would only repeat the column
                for start, length in zip(knots, np.diff(knots), strict=False):
                    ramps.append((position, start, length, _risen(cells, start, length).mean()))
        if not ramps:
            return None
        positions, starts, lengths, centers = map(np.array, zip(*ramps, strict=True))
        return cls(positions, starts, lengths, centers, np.full(len(ramps), height))

    @property
    def groups(self) -> np.ndarray:
        return self.positions

    def transform(self, X: Any) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = _risen(X[:, self.positions], self.starts, self.lengths)
        values -= self.centers
        values *= self.heights
        return np.where(np.isnan(values), 0, values)
