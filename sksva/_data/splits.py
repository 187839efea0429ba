"""Splits of the training rows that keep repeats and groups on one side."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .rows import Rows, chunks, leaders

Fold = tuple[np.ndarray, np.ndarray]  # increasing training and held-out positions

MIN_BLOCKS = 5


def _bits(values: np.ndarray) -> np.ndarray:
    """Return float32 values' scrambled bits, with zero for either zero."""
    bits = (values + np.float32(0)).view(np.uint32) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))


def row_hashes(data: Rows) -> np.ndarray:
    """Hash each row with its target, alike for dense and sparse storage."""
    if data.hashes is not None:
        return data.hashes
    X, n_columns = data.X, data.X.shape[1]
    keys = np.random.default_rng(0).integers(
        2**64, size=n_columns + data.targets.shape[1], dtype=np.uint64
    )
    hashes = (_bits(data.targets) * keys[n_columns:]).sum(axis=1)
    if sparse.issparse(X):
        sums = np.zeros(X.nnz + 1, np.uint64)
        np.cumsum(_bits(X.data) * keys[X.indices], out=sums[1:])
        return hashes + np.diff(sums[X.indptr])
    for part in chunks(X, n_columns):
        hashes[part] += (_bits(X[part]) * keys[:n_columns]).sum(axis=1)
    return hashes


def count_distinct(data: Rows) -> int:
    """Return the number of different rows."""
    return 1 + int(np.count_nonzero(np.diff(np.sort(row_hashes(data)))))


class Splitter:
    """Splits rows by blocks: sets of identical rows, joined by the user's groups."""

    def __init__(
        self,
        data: Rows,
        groups: np.ndarray | None,
        stratify: bool,
        seed: int,
        frequencies: bool = False,
    ) -> None:
        n_rows = len(data)
        self.twins = self.leaders = leaders(row_hashes(data))
        if groups is not None:
            ends = (np.tile(np.arange(n_rows), 2), np.append(self.twins, leaders(groups)))
            links = sparse.coo_array((np.ones(2 * n_rows), ends), shape=(n_rows, n_rows))
            self.leaders = leaders(connected_components(links, directed=False)[1])
        blocks = np.flatnonzero(self.leaders == np.arange(n_rows))
        np.random.default_rng(seed).shuffle(blocks)
        if stratify:
            labels = data.y[blocks, 0].astype(np.int64)
            order = np.argsort(labels, kind="stable")
            # A class's only block stays in training.
            blocks = blocks[order][np.bincount(labels)[labels[order]] > 1]
        self.n_blocks = len(blocks)
        self._turn = np.full(n_rows, -1)
        self._turn[blocks] = np.arange(len(blocks))
        self._turn = self._turn[self.leaders]
        # A few rows, each repeated many times, are the cells of a table. To hold one
        # out would test the model on a kind of row that it will always have seen.
        self.tabulated = groups is None and (frequencies or self.n_blocks < min(50, n_rows / 10))
        enough = MIN_BLOCKS if groups is None else 2
        self.feasible = self.n_blocks >= enough and not self.tabulated

    def _fold(self, held: np.ndarray) -> Fold:
        held = held & (self._turn >= 0)
        return np.flatnonzero(~held), np.flatnonzero(held)

    def folds(self, count: int) -> list[Fold]:
        """Return up to ``count`` folds, or none if the rows cannot be split."""
        if not self.feasible:
            return []
        count = min(count, self.n_blocks)
        return [self._fold(self._turn % count == fold) for fold in range(count)]

    def holdout(self, fraction: float) -> list[Fold]:
        """Return one fold with about this share of the blocks held out, or none."""
        if not self.feasible:
            return []
        count = int(np.clip(round(fraction * self.n_blocks), 1, self.n_blocks - 1))
        return [self._fold(self._turn * count % self.n_blocks < count)]

    def mended(self, splits: Iterable[Fold]) -> list[Fold]:
        """Return the user's folds, with each repeated row on its first copy's side."""
        folds = []
        for train, test in splits:
            rows = np.union1d(train, test)
            held = np.isin(self.twins[rows], test)
            kept = ~held & (np.isin(rows, train) | np.isin(self.twins[rows], train))
            if held.any() and kept.any():
                folds.append((rows[kept], rows[held]))
        return folds
