"""Scaled rows, on the host and on a device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from .._devices import tensor


@dataclass(frozen=True)
class Rows:
    """Scaled float32 features (an array or CSR), targets (n, n_targets) and weights.

    If columns were dropped, ``hashes`` still tells which rows were identical.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray
    hashes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, index: np.ndarray) -> "Rows":
        """Return the rows at these increasing positions."""
        if len(index) == len(self):
            return self
        hashes = None if self.hashes is None else self.hashes[index]
        return Rows(self.X[index], self.y[index], self.weight[index], hashes)

    def at_most(self, count: int) -> "Rows":
        """Return evenly spaced rows, weighted up to stand for all of them."""
        if len(self) <= count:
            return self
        part = self.take(spaced(len(self), count))
        gain = np.float32(self.total_weight / part.total_weight)
        return replace(part, weight=part.weight * gain)

    @property
    def total_weight(self) -> float:
        """The number of observations that the rows count as."""
        return float(self.weight.sum(dtype=np.float64))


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

    rows: np.ndarray
    bounds: np.ndarray


class Shuffler:
    """Deals rows into nearly equal batches, and reshuffles them at each pass."""

    def __init__(self, n_rows: int, batch_size: int, rng: np.random.Generator) -> None:
        self.n_rows, self.rng = n_rows, rng
        self.steps_per_pass = math.ceil(n_rows / batch_size)
        self._rest = np.empty(0, np.int64)
        self._step = 0

    def take(self, n_steps: int) -> Schedule:
        """Return the next batches."""
        steps = np.arange(self._step, self._step + n_steps + 1)
        bounds = steps * self.n_rows // self.steps_per_pass
        bounds -= bounds[0]
        self._step = (self._step + n_steps) % self.steps_per_pass
        n_passes = math.ceil((bounds[-1] - len(self._rest)) / self.n_rows)
        if n_passes > 0:
            fresh = np.tile(np.arange(self.n_rows), (n_passes, 1))
            self.rng.permuted(fresh, axis=1, out=fresh)
            self._rest = np.concatenate([self._rest, fresh.ravel()])
        rows, self._rest = np.split(self._rest, [bounds[-1]])
        return Schedule(rows, bounds)


@dataclass(frozen=True)
class SparseBatch:
    """The non-zero entries of some rows, on a device."""

    rows: torch.Tensor
    columns: torch.Tensor
    values: torch.Tensor
    n_rows: int

    def times(self, matrix: torch.Tensor, power: int = 1) -> torch.Tensor:
        """Return ``self**power @ matrix``, reading only the rows that it needs."""
        terms = matrix.index_select(-2, self.columns) * self.values[:, None] ** power
        shape = (*matrix.shape[:-2], self.n_rows, matrix.shape[-1])
        return terms.new_zeros(shape).index_add_(-2, self.rows, terms)

    def add_outer(self, out: torch.Tensor, delta: torch.Tensor, power: int = 1) -> None:
        """Add ``(self**power).T @ delta`` to ``out``."""
        terms = delta.index_select(-2, self.rows) * self.values[:, None] ** power
        out.index_add_(-2, self.columns, terms)


Inputs = torch.Tensor | SparseBatch


def sparse_batches(X: Any, bounds: np.ndarray, device: torch.device) -> list[SparseBatch]:
    """Copy a CSR matrix to a device once, and cut it into batches of rows."""
    within = np.arange(X.shape[0]) - np.repeat(bounds[:-1], np.diff(bounds))
    rows = tensor(np.repeat(within, np.diff(X.indptr)), device)
    columns, values = tensor(X.indices.astype(np.int64), device), tensor(X.data, device)
    parts = (slice(*ends) for ends in pairwise(X.indptr[bounds].tolist()))
    return [
        SparseBatch(rows[part], columns[part], values[part], count)
        for part, count in zip(parts, np.diff(bounds).tolist(), strict=True)
    ]


def to_inputs(X: Any, device: torch.device) -> Inputs:
    """Return scaled features as one batch on a device."""
    if sparse.issparse(X):
        return sparse_batches(X, np.array([0, X.shape[0]]), device)[0]
    return tensor(X, device)


class Batch(NamedTuple):
    """Some rows on a device."""

    x: Inputs
    y: torch.Tensor
    weight: torch.Tensor


class DeviceRows:
    """Rows copied to a device once, so that a training step copies nothing."""

    def __init__(self, data: Rows, device: torch.device) -> None:
        self.device = device
        self.X = data.X if sparse.issparse(data.X) else tensor(data.X, device)
        self.y, self.weight = tensor(data.y, device), tensor(data.weight, device)

    def batches(self, schedule: Schedule) -> Iterator[Batch]:
        """Yield a schedule's batches. All copying happens before the first."""
        order = tensor(schedule.rows, self.device)
        pieces = None
        if sparse.issparse(self.X):
            pieces = sparse_batches(self.X[schedule.rows], schedule.bounds, self.device)
        for step, (start, stop) in enumerate(pairwise(schedule.bounds.tolist())):
            index = order[start:stop]
            x = self.X.index_select(0, index) if pieces is None else pieces[step]
            yield Batch(x, self.y.index_select(0, index), self.weight[index])

    def blocks(self, size: int) -> list[Batch]:
        """Return all rows in order, in batches of a given size."""
        n_rows = len(self.weight)
        if sparse.issparse(self.X):
            bounds = np.append(np.arange(0, n_rows, size), n_rows)
            return list(self.batches(Schedule(np.arange(n_rows), bounds)))
        parts = (array.split(size) for array in (self.X, self.y, self.weight))
        return [Batch(*part) for part in zip(*parts, strict=True)]
