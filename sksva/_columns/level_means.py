"""For columns with more levels than indicators: each level's shrunken mean target."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special, stats

from .._engines.symbols import looked_up
from .base import Column, Style
from .indicators import common_levels
from .levels import pooled

N_FOLDS = 5
LEAST_SPREAD = 0.2  # of the levels' true means, below which an input is left small


def row_folds(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Deal rows into folds by their content, so that copies of a row share one."""
    hashes = np.zeros(len(X), np.uint64)
    for column in (*X.T, *y.T):
        bits = (np.nan_to_num(column.astype(np.float64)) + 0.0).view(np.uint64)
        hashes = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return (hashes % np.uint64(N_FOLDS)).astype(np.int64)


def _unexplained(scores: np.ndarray, numbers: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Take out what is linear in the numeric columns, which would blur a rare level's mean."""
    numbers = numbers[:, : min(len(numbers) // 20, 100)]
    design = np.ones((len(numbers), numbers.shape[1] + 1), np.float32)
    for position, column in enumerate(numbers.T):
        ranks = stats.rankdata(column, nan_policy="omit")
        design[:, position] = np.nan_to_num(special.ndtri(ranks / (np.sum(ranks > 0) + 1)))
    weighted = design.T * weight
    return scores - design @ np.linalg.lstsq(weighted @ design, weighted @ scores, 1e-6)[0]


def _table(
    codes: np.ndarray, target: np.ndarray, weight: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Return each level's mean without each fold, and then with all, shaped (folds + 1, levels)."""
    size = int(codes.max(initial=0)) + 1
    counts, sums = (
        np.bincount(folds * size + codes, values, N_FOLDS * size).reshape(N_FOLDS, size)
        for values in (weight, weight * target)
    )
    count, total = counts.sum(axis=0), sums.sum(axis=0)
    # The variance of the true means, from products of one level's targets in different folds.
    pairs = (count**2).sum() - (counts**2).sum()
    between = np.clip(((total**2).sum() - (sums**2).sum()) / max(pairs, 1.0), 1e-6, 0.99)
    counts, sums = np.vstack([count - counts, count]), np.vstack([total - sums, total])
    return sums / (counts + (1 - between) / between) / max(between**0.5, LEAST_SPREAD)


@dataclass(frozen=True)
class LevelMeans(Column, tag="level means"):
    """An input for each such column and target.

    A training row gets the means of the other folds, so that no row sees its own target. The
    inputs' tables lie side by side in ``means``, whose last column is zero.
    """

    positions: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    means: np.ndarray

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> Self | None:
        crowded = [
            position
            for position, codes in common_levels(X, style).items()
            if not (np.isin(X[:, position], codes) | np.isnan(X[:, position])).all()
        ]
        if not crowded:
            return None
        assert style.targets is not None
        y, scores = style.targets()
        folds, weight = row_folds(pooled(X, np.array(crowded)), y), weight / weight.mean()
        scores = _unexplained(scores, np.delete(X, style.positions("level"), axis=1), weight)
        scores /= np.sqrt(np.average(scores**2, axis=0, weights=weight)) + 1e-12
        tables = []
        for position in crowded:
            known = X[:, position] >= 0
            codes = X[known, position].astype(np.int64)
            tables += [
                _table(codes, score[known], weight[known], folds[known]) for score in scores.T
            ]
        sizes = np.array([table.shape[1] for table in tables])
        means = np.hstack([*tables, np.zeros((N_FOLDS + 1, 1))]).astype(np.float32)
        return cls(np.repeat(crowded, scores.shape[1]), np.cumsum(sizes) - sizes, sizes, means)

    def knows(self, position: int, value: float) -> bool:
        return bool(((self.positions == position) & (value < self.sizes)).any())

    @property
    def groups(self) -> np.ndarray:
        return self.positions

    def _places(self, X: Any) -> Any:
        codes, last = X[:, self.positions], self.means.shape[1] - 1
        places = np.where((codes >= 0) & (codes < self.sizes), self.starts + codes, last)
        return places.astype(np.int64)

    def transform(self, X: Any) -> np.ndarray:
        return looked_up(self.means[N_FOLDS], self._places(X)).astype(np.float64)

    def for_training(self, X: Any, y: np.ndarray) -> np.ndarray:
        folds = row_folds(pooled(X, self.positions), y)
        return self.means[folds[:, None], self._places(X)].astype(np.float64)
