"""An input for each common level, and for each column that has gaps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .base import Column, Style
from .field import FEW_LEVELS

ALL_LEVELS = 640  # indicators that the columns share
LEAST_LEVELS, MOST_LEVELS = 4, 256  # that one column may have
COMMON = 5  # rows that a level needs for an indicator, if its column has many
HEIGHT = 2.0  # an even indicator then has the spread of a standardised column
RARE = 0.1  # a rarer one is not centred: its zeros cost a filter nothing


def common_levels(X: np.ndarray, style: Style) -> dict[int, np.ndarray]:
    """Return the codes that get an indicator, for each column of levels."""
    positions = style.positions("level")
    most = int(np.clip(ALL_LEVELS // max(len(positions), 1), LEAST_LEVELS, MOST_LEVELS))
    chosen = {}
    for position in positions.tolist():
        cells = X[:, position]
        codes, counts = np.unique(cells[cells >= 0], return_counts=True)
        if len(codes) > min(most, FEW_LEVELS) or (cells < 0).any():
            crowded = (counts >= COMMON).sum() > MOST_LEVELS  # then the levels' means do the work
            first = np.argsort(-counts, kind="stable")[: min(most, FEW_LEVELS) if crowded else most]
            codes = np.sort(codes[first[counts[first] >= COMMON]])
        chosen[position] = codes
    return chosen


def _matches(cells: Any, values: Any) -> Any:
    return (cells == values) | ((cells != cells) & (values != values))


@dataclass(frozen=True)
class Indicators(Column, tag="indicators"):
    """Whether a column has a value, which may be NaN, less the share of rows that did, if any.

    They are not standardised, because dividing by a rare one's spread would blow it up.
    """

    positions: np.ndarray
    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def _of(cls, pairs: list[tuple[int, float]], shares: list[float]) -> Self | None:
        if not pairs:
            return None
        positions, values = zip(*pairs, strict=True)
        return cls(
            np.array(positions), np.array(values), np.where(np.array(shares) > RARE, shares, 0)
        )

    @staticmethod
    def _gaps(X: Any) -> list[tuple[int, float]]:
        if not isinstance(X, np.ndarray):
            return []
        return [(position, np.nan) for position in np.flatnonzero(np.isnan(X.min(axis=0))).tolist()]

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> Self | None:
        pairs = [(p, code) for p, codes in common_levels(X, style).items() for code in codes]
        pairs += [pair for pair in cls._gaps(X) if not np.isnan(X[:, pair[0]]).all()]
        return cls._of(pairs, [np.average(_matches(X[:, p], v), weights=weight) for p, v in pairs])

    @classmethod
    def later(cls, X: Any, style: Style, columns: tuple[Column, ...]) -> Self | None:
        """Return indicators for a batch's gaps and levels that no input stands for."""
        pairs = cls._gaps(X)
        for position in style.positions("level").tolist():
            pairs += [(position, code) for code in np.unique(X[X[:, position] >= 0, position])]
        pairs = [pair for pair in pairs if not any(column.knows(*pair) for column in columns)]
        return cls._of(pairs, [0.0] * len(pairs))

    def knows(self, position: int, value: float) -> bool:
        return bool(((self.positions == position) & _matches(self.values, value)).any())

    @property
    def groups(self) -> np.ndarray:
        return self.positions

    def transform(self, X: Any) -> np.ndarray:
        return HEIGHT * (_matches(X[:, self.positions], self.values) - self.shares)
