"""Scaled rows, and the orders in which they are visited."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Rows:
    """Scaled float32 features (an array or CSR), targets (n, n_targets) and weights.

    Rows with equal ``hashes`` are copies; without any, identical rows are. With ``upper``,
    a target lies between ``y`` and that. ``offset`` is added to the outputs that predict it,
    and has the variance ``offset_variance``. Where networks on a leading axis leave out different
    rows, ``folds`` (n, networks) tells which train on each. Where a term is to read held-out rows,
    they keep the user's ``columns`` too. ``position`` is a row's place in its problem.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray
    hashes: np.ndarray | None = None
    upper: np.ndarray | None = None
    offset: np.ndarray | None = None
    offset_variance: np.ndarray | None = None
    folds: np.ndarray | None = None
    columns: Any = None
    position: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.weight)

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """Lay sets of rows end to end."""
        fields: list[Any] = [
            None
            if first is None
            else (sparse.vstack if sparse.issparse(first) else np.concatenate)(
                [getattr(part, name) for part in parts]
            )
            for name, first in parts[0]._fields.items()
        ]
        return cls(*fields)

    @property
    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def targets(self) -> np.ndarray:
        """What the engines take: ``y`` alone, or ``y``, ``upper`` and ``offset`` side by side."""
        if self.upper is None and self.offset is None:
            return self.y
        upper = self.y if self.upper is None else self.upper
        return np.hstack(
            [self.y, upper, np.zeros_like(upper) if self.offset is None else self.offset]
        )

    def take(self, index: np.ndarray) -> "Rows":
        """Return the rows at these increasing positions."""
        if len(index) == len(self):
            return self
        fields: list[Any] = [None if v is None else v[index] for v in self._fields.values()]
        return Rows(*fields)

    def plus(self, offset: np.ndarray, variance: np.ndarray | None = None) -> "Rows":
        """Return the rows with a further offset."""
        total = offset if self.offset is None else self.offset + offset
        return replace(self, offset=total.astype(np.float32), offset_variance=variance)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The increasing positions of each row's first copy, and each row's place among those."""
        every = np.arange(len(self))
        firsts = every if self.hashes is None else leaders(self.hashes)
        return np.flatnonzero(firsts == every), np.cumsum(firsts == every)[firsts] - 1

    def merged(self) -> "Rows":
        """Return the first of each row's copies, with the weight of them all."""
        first, places = self.distinct
        return replace(self.take(first), weight=np.bincount(places, self.weight).astype(np.float32))

    def at_most(self, count: int) -> "Rows":
        """Return evenly spaced rows, weighted up to stand for all of them."""
        if len(self) <= count:
            return self
        part = self.take(spaced(len(self), count))
        gain = np.float32(self.total_weight / part.total_weight)
        return replace(part, weight=part.weight * gain)

    @cached_property
    def total_weight(self) -> float:
        """The number of observations that the rows count as, for a network on average."""
        weight = self.weight if self.folds is None else self.weight * self.folds.mean(axis=1)
        return float(weight.sum(dtype=np.float64))


def leaders(labels: np.ndarray) -> np.ndarray:
    """Return, for each row, the first row with its label."""
    distinct, places = np.unique(labels, return_inverse=True)
    first = np.full(len(distinct), len(labels))
    np.minimum.at(first, places, np.arange(len(labels)))  # far quicker than a stable sort
    return first[places]


def spaced(n_rows: int, count: int) -> np.ndarray:
    """Return at most ``count`` increasing positions, spread over the rows."""
    if n_rows <= count:
        return np.arange(n_rows)
    # One from each equal stretch, at golden-ratio offsets that follow no period.
    edges = np.arange(count + 1) * n_rows // count
    offsets = np.arange(count) * 0.6180339887498949 % 1
    return edges[:-1] + (offsets * np.diff(edges)).astype(np.int64)


def chunks(X: Any, floats_per_row: int, floats_per_entry: int = 1) -> Iterator[slice]:
    """Cut rows into slices whose working arrays hold about two million numbers."""
    n_rows, budget = X.shape[0], 2_000_000
    size = max(budget // floats_per_row, 1)
    start = 0
    while start < n_rows:
        stop = min(start + size, n_rows)
        if sparse.issparse(X):
            limit = int(X.indptr[start]) + budget // floats_per_entry
            stop = min(stop, max(int(np.searchsorted(X.indptr, limit)) - 1, start + 1))
        yield slice(start, stop)
        start = stop


class Schedule(NamedTuple):
    """Batches of rows: step ``i`` uses ``rows[bounds[i] : bounds[i + 1]]``."""

    rows: Any  # an array, or a tensor on a GPU
    bounds: np.ndarray

    @property
    def batch_size(self) -> float:
        """The mean number of rows in a step."""
        return len(self.rows) / (len(self.bounds) - 1)


class Shuffler:
    """Deals rows into nearly equal batches, and reshuffles them at each pass."""

    def __init__(self, n_rows: int, batch_size: int, rng: np.random.Generator) -> None:
        self.n_rows, self.rng = n_rows, rng
        self.steps_per_pass = math.ceil(n_rows / batch_size)
        self._rest: Any = np.empty(0, np.int64)
        self._step = 0

    def _deal(self, n_passes: int) -> None:
        fresh = np.tile(np.arange(self.n_rows), (n_passes, 1))
        self.rng.permuted(fresh, axis=1, out=fresh)
        self._rest = np.concatenate([self._rest, fresh.ravel()])

    def take(self, n_steps: int) -> Schedule:
        """Return the next batches."""
        steps = np.arange(self._step, self._step + n_steps + 1)
        bounds = steps * self.n_rows // self.steps_per_pass
        bounds -= bounds[0]
        self._step = (self._step + n_steps) % self.steps_per_pass
        n_passes = math.ceil((bounds[-1] - len(self._rest)) / self.n_rows)
        if n_passes > 0:
            self._deal(n_passes)
        rows, self._rest = self._rest[: bounds[-1]], self._rest[bounds[-1] :]
        return Schedule(rows, bounds)
