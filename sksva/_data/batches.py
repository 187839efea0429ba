"""Batches of rows on a device, dense or sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from .._engines.devices import tensor
from .._engines.stopping import check_stop
from .rows import Rows, Schedule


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
    weight: torch.Tensor


class DeviceRows:
    """Rows copied to a device once, so that a training step copies nothing."""

    def __init__(self, data: Rows, device: torch.device) -> None:
        self.device = device
        self.X = data.X if sparse.issparse(data.X) else tensor(data.X, device)
        self.y, self.weight = tensor(data.targets, device), tensor(data.weight, device)

    def batches(self, schedule: Schedule) -> Iterator[Batch]:
        """Yield a schedule's batches. All copying happens before the first."""
        order = tensor(schedule.rows, self.device)
        pieces = None
        if sparse.issparse(self.X):
            pieces = sparse_batches(self.X[schedule.rows], schedule.bounds, self.device)
        for step, (start, stop) in enumerate(pairwise(schedule.bounds.tolist())):
            check_stop()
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
