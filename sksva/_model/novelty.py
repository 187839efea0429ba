"""How unlike the training rows a row is, from its cells alone.

Epistemic variance cannot tell: it ignores irrelevant columns, and a classifier's falls far from the
data. So this looks at each cell's distance beyond its column's tail, and at the whole row's
Mahalanobis distance, and takes the larger. It keeps only summaries, which a stream can update.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._columns.base import Style
from .._data.moments import Moments, filled, winsorised
from .._data.rows import chunks, spaced
from .storage import Stored

TAIL, LEAST_TAIL = 0.005, 2.6  # the share of cells past a tail, and its least deviations
MAX_CORRELATED = 150  # columns; more are taken to be independent
MAX_CELLS, MIN_ROWS = 1_000_000, 500
FLOOR = 0.02  # of the variance along any direction
UNSEEN = 6.0  # deviations that a new level, or a gap in a column that had none, counts as


@dataclass(frozen=True)
class Novelty(Stored, tag="novelty"):
    """Summaries of the training rows. A level's value is how surprising it is."""

    moments: Moments
    tails: np.ndarray  # (2, columns)
    correlation: np.ndarray | None
    has_gaps: np.ndarray
    level_columns: np.ndarray
    level_counts: tuple[np.ndarray, ...]
    median: float = 1.0
    unseen_columns: np.ndarray | None = None  # which have the unseen share of a text's words

    @classmethod
    def of(cls, X: Any, style: Style, old: "Novelty | None" = None) -> "Novelty":
        """Summarise some rows, together with any that ``old`` stands for."""
        level_columns, unseen = style.positions("level"), style.positions("unseen")
        n_rows, counts, share = X.shape[0], [], 1.0
        for number, position in enumerate(level_columns.tolist()):
            before = old.level_counts[number] if old else np.zeros(0)
            count = np.bincount(_places(X[:, position]), minlength=len(before)).astype(np.float64)
            count[: len(before)] += before
            counts.append(count)
        is_sparse = sparse.issparse(X)
        gaps = np.zeros(X.shape[1], bool) if is_sparse else np.isnan(X.min(axis=0))
        X = X[spaced(n_rows, max(MAX_CELLS // X.shape[1], MIN_ROWS))]
        values = X
        if not is_sparse:
            values = filled(_surprises(X, level_columns, counts), old.moments.mean if old else 0.0)
        ones = np.full(X.shape[0], n_rows / X.shape[0])
        batch = moments = Moments.of(values if is_sparse else winsorised(values), ones)
        ends = [batch.low, batch.high]
        tails = np.array(ends if is_sparse else np.quantile(values, [TAIL, 1 - TAIL], axis=0))
        if old:
            moments, gaps = old.moments.merged(batch), gaps | old.has_gaps
            share = n_rows / moments.count
            tails = old.tails + share * (tails - old.tails)
        new = cls(moments, tails, None, gaps, level_columns, tuple(counts), 1.0, unseen)
        if (
            not is_sparse
            and X.shape[1] <= MAX_CORRELATED
            and (not old or old.correlation is not None)
        ):
            z = (values.clip(batch.low, batch.high) - moments.mean) / new._std
            correlation = share * z.T @ z / len(z)
            if old and old.correlation is not None:
                ratio, shift = (
                    old.moments.std / new._std,
                    (old.moments.mean - moments.mean) / new._std,
                )
                correlation += (1 - share) * (
                    old.correlation * np.outer(ratio, ratio) + np.outer(shift, shift)
                )
            new = replace(new, correlation=correlation)
        median = float(np.median(new(X)))
        return replace(
            new, median=median if not old else old.median + share * (median - old.median)
        )

    @cached_property
    def _std(self) -> np.ndarray:
        """Any change to a constant column is novel, beyond its rounding."""
        moments = self.moments
        std = np.where(moments.constant, np.maximum(1e-3 * moments.size, 1e-12), moments.std)
        std[self.level_columns] = np.maximum(std[self.level_columns], 1)
        if self.unseen_columns is not None:
            std[self.unseen_columns] = np.maximum(std[self.unseen_columns], 1 / UNSEEN)
        return std

    @cached_property
    def _whitening(self) -> np.ndarray | None:
        if self.correlation is None:
            return None
        values, vectors = np.linalg.eigh(self.correlation)
        return vectors / np.sqrt(values + FLOOR + len(values) / self.moments.count)

    def _sparse(self, X: Any) -> np.ndarray:
        """Return each row's length, in units of each column's largest cell."""
        size = self.moments.size
        typical = np.median(size[size > 0]) if size.any() else 1.0
        scaled = sparse.csr_array(X) @ sparse.diags_array(1 / np.where(size > 0, size, typical))
        return np.sqrt(scaled.power(2).sum(axis=1) + 1e-6)

    def _dense(self, X: np.ndarray) -> np.ndarray:
        values = _surprises(X, self.level_columns, self.level_counts)
        with np.errstate(over="ignore"):
            z = ((values - self.moments.mean) / self._std).clip(-1e100, 1e100)
        z = np.where(np.isnan(z), UNSEEN * ~self.has_gaps, z)
        below, above = np.maximum(np.abs(self.tails - self.moments.mean) / self._std, LEAST_TAIL)
        furthest = np.maximum(z / above, -z / below).max(axis=1)
        white, size = z if self._whitening is None else z @ self._whitening, z.shape[1]
        whole = np.sqrt((white**2).sum(axis=1) / (size + LEAST_TAIL * np.sqrt(2 * size)))
        return np.hypot(np.maximum(furthest, whole), 1e-3)

    def __call__(self, X: Any) -> np.ndarray:
        """Return each row's novelty, over the training rows' median."""
        if np.ndim(self.moments.smallest) and np.isfinite(self.moments.smallest).any():
            return self._sparse(X) / self.median
        parts = (X[part] for part in chunks(X, 4 * X.shape[1]))
        dense = (part.toarray() if sparse.issparse(part) else part for part in parts)
        return np.concatenate([self._dense(part) for part in dense]) / self.median


def _places(codes: np.ndarray) -> np.ndarray:
    """Return 0 for a gap, 1 for a level that was not learned, and more for the others."""
    return np.nan_to_num(np.maximum(codes, -1) + 2).astype(np.int64)


def _surprises(X: np.ndarray, columns: np.ndarray, counts: Any) -> np.ndarray:
    """Put, in place of each level, the deviations at which a Gaussian is as rare."""
    X = X.astype(np.float64)
    for position, count in zip(columns.tolist(), counts, strict=True):
        seen = np.append(count, 0)[np.minimum(_places(X[:, position]), len(count))]
        rarity = np.sqrt(2 * np.log(count.max() / np.maximum(seen, 1)))
        X[:, position] = rarity + UNSEEN * (seen == 0)
    return X
