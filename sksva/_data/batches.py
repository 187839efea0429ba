"""Batches of rows on a device, dense or sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from .._engines.devices import CPU, generator, tensor
from .._engines.replay import Step, replayed
from .._engines.stopping import check_stop
from .rows import Rows, Schedule, Shuffler


@dataclass(frozen=True)
class SparseBatch:
    """The non-zero entries of some rows, on a device."""

    rows: torch.Tensor
    columns: torch.Tensor
    values: torch.Tensor
    n_rows: int

    @property
    def device(self) -> torch.device:
        """Where the entries are."""
        return self.values.device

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
    weight: torch.Tensor  # (rows,), or (networks, rows)


def device_orders(
    rows: np.ndarray, rng: np.random.Generator, device: torch.device
) -> Iterator[torch.Tensor]:
    """Copy row numbers to a device once, and yield them there in ever new orders."""
    placed, source = tensor(rows, device), generator(rng, device)
    while True:
        yield placed[torch.empty_like(placed).random_(generator=source).argsort()]


class _DeviceShuffler(Shuffler):
    def __init__(
        self, n_rows: int, batch_size: int, rng: np.random.Generator, device: torch.device
    ) -> None:
        super().__init__(n_rows, batch_size, rng)
        self._orders = device_orders(np.arange(n_rows), rng, device)
        self._rest = torch.empty(0, dtype=torch.int64, device=device)

    def _deal(self, n_passes: int) -> None:
        self._rest = torch.cat([self._rest, *islice(self._orders, n_passes)])


class DeviceRows:
    """Rows copied to a device once, so that a training step copies nothing."""

    def __init__(self, data: Rows, device: torch.device) -> None:
        self.device, self.is_sparse = device, sparse.issparse(data.X)
        self.X = data.X if self.is_sparse else tensor(data.X, device)
        self.y, self.weight = tensor(data.targets, device), tensor(data.weight, device)
        if data.folds is not None:
            self.weight = self.weight * tensor(np.ascontiguousarray(data.folds.T), device)

    def shuffler(self, batch_size: int, rng: np.random.Generator) -> Shuffler:
        """Return a dealer of batches, which shuffles the rows where they are."""
        if self.device == CPU or self.is_sparse:
            return Shuffler(len(self.y), batch_size, rng)
        return _DeviceShuffler(len(self.y), batch_size, rng, self.device)

    def orders(self, rows: np.ndarray, rng: np.random.Generator) -> Iterator[Any]:
        """Yield ever new orders of some of the rows, shuffled where they are."""
        if self.device == CPU or self.is_sparse:
            return map(rng.permutation, repeat(rows))
        return device_orders(rows, rng, self.device)

    def _indices(self, schedule: Schedule) -> Iterator[torch.Tensor]:
        order = schedule.rows
        order = tensor(order, self.device) if isinstance(order, np.ndarray) else order
        for start, stop in pairwise(schedule.bounds.tolist()):
            check_stop()
            yield order[start:stop]

    def _take(self, index: torch.Tensor, x: Inputs | None = None) -> Batch:
        x = self.X.index_select(0, index) if x is None else x
        return Batch(x, self.y.index_select(0, index), self.weight.index_select(-1, index))

    def batches(self, schedule: Schedule) -> Iterator[Batch]:
        """Return a schedule's batches. All copying happens before the first."""
        if not self.is_sparse:
            return map(self._take, self._indices(schedule))
        pieces = sparse_batches(self.X[schedule.rows], schedule.bounds, self.device)
        return map(self._take, self._indices(schedule), pieces)

    def run(
        self, step: Step, schedule: Schedule, *series: Any, generator: torch.Generator | None = None
    ) -> torch.Tensor:
        """Stack ``step(batch, *values)`` for each batch, with one tensor from each of the series.

        The step must suit ``replayed``. Sparse batches, whose shapes all differ, are not replayed.
        """
        if self.is_sparse:
            return torch.stack(list(map(step, self.batches(schedule), *series)))

        def on_rows(index: torch.Tensor, *values: torch.Tensor) -> torch.Tensor:
            return step(self._take(index), *values)

        each = map(replayed(on_rows, self.device, generator), self._indices(schedule), *series)
        return torch.stack(list(each))

    def blocks(self, size: int) -> list[Batch]:
        """Return all rows in order, in batches of a given size."""
        n_rows = len(self.y)
        if self.is_sparse:
            bounds = np.append(np.arange(0, n_rows, size), n_rows)
            return list(self.batches(Schedule(np.arange(n_rows), bounds)))
        parts = self.X.split(size), self.y.split(size), self.weight.split(size, dim=-1)
        return [Batch(*part) for part in zip(*parts, strict=True)]
