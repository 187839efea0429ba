"""A batch's way through each layer and back, which ends in sums over its rows for each weight.

The sums are matrix products, so no row's gradient is stored. Throughout, p and q are the
derivatives of ln Z by the means and the variances of a layer's outputs.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._data.batches import SparseBatch
from .moments import Units, activate, before_units


class Sums(NamedTuple):
    """Sums over rows of g = d ln Z / dm, of its square, and of d ln Z / dv."""

    g: Tensor
    g_squared: Tensor
    by_variance: Tensor


class DenseInputs:
    """The first layer, on dense rows."""

    def __init__(self, x: Tensor, gain: float) -> None:
        self.x = gain * pad(x, (0, 1), value=1.0)
        self.square = self.x * self.x

    def forward(self, m: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs' moments."""
        return self.x @ m, self.square @ v

    def sums(self, p: Tensor, q: Tensor) -> Sums:
        """Return the sums for each weight."""
        return Sums(self.x.T @ p, self.square.T @ (p * p), self.square.T @ q)


class SparseInputs:
    """The first layer, on sparse rows. It has a line of weights for each non-zero entry.

    A column that occurs several times keeps its sums in one of its lines, the ``slots``.
    """

    def __init__(self, x: SparseBatch, gain: float, height: int) -> None:
        rows = torch.cat([x.rows, torch.arange(x.n_rows, device=x.device)])
        self.columns = pad(x.columns, (0, x.n_rows), value=height - 1)
        entries = torch.arange(len(rows), device=x.device)
        self.slots = rows.new_empty(height).scatter_(0, self.columns, entries)[self.columns]
        values = gain * pad(x.values, (0, x.n_rows), value=1.0)
        self.x = SparseBatch(rows, self.slots, values, x.n_rows)

    def forward(self, m: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs' moments, given the lines."""
        return self.x.times(m), self.x.times(v, power=2)

    def sums(self, p: Tensor, q: Tensor) -> Sums:
        """Return the sums for each line."""
        sums = Sums(*p.new_zeros(3, len(self.slots), p.shape[1]))
        for out, delta, power in zip(sums, (p, p * p, q), (1, 2, 2), strict=True):
            self.x.add_outer(out, delta, power)
        return sums


class Later:
    """An activation and the layer after it, whose ``outputs`` are found at once."""

    def __init__(
        self, name: str, moments: tuple[Tensor, Tensor], m: Tensor, v: Tensor, gain: float
    ) -> None:
        self.name, self.variance, self.m, self.v, self.gain = name, moments[1], m, v, gain
        self.units: Units = activate(name, *moments)
        self.a = gain * pad(self.units.mean, (0, 1), value=1.0)
        self.spread = gain**2 * pad(self.units.variance, (0, 1))
        self.second = torch.addcmul(self.spread, self.a, self.a)
        self.m_squared = m * m
        self.outputs = self.a @ m, self.second @ v + self.spread @ self.m_squared

    def sums(self, p: Tensor, q: Tensor) -> Sums:
        """Return the sums for each weight. For one row, g = a p + 2 m spread q."""
        inputs, slopes = torch.stack([self.a, self.spread]).mT, torch.stack([p, q])
        first = inputs @ slopes
        second = (inputs[:, None] * inputs) @ (slopes[:, None] * slopes)
        cross = torch.addcmul(second[0, 1], self.m, second[1, 1])
        return Sums(
            torch.addcmul(first[0], self.m, first[1], value=2),
            torch.addcmul(second[0, 0], self.m, cross, value=4),
            self.second.T @ q,
        )

    def back(self, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        """Return p and q of the layer before."""
        through = q @ self.v[:-1].T
        by_mean = torch.addcmul(p @ self.m[:-1].T, self.a[:, :-1], through, value=2)
        by_variance = through + q @ self.m_squared[:-1].T
        slopes = self.gain * by_mean, self.gain**2 * by_variance
        return before_units(self.name, self.units, self.variance, *slopes)
