"""Assumed density filtering on PyTorch, a batch of rows at a time.

One row moves a weight N(m, v) by the rule of Minka (2001), with g = d ln Z / dm:

    m += v g,    v -= v**2 c,    c = g**2 - 2 d ln Z / dv.

A batch adds up its rows' own c as a change of precision. The sums over rows are matrix
products, so no row's gradient is stored.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._data.batches import Batch, SparseBatch
from .._likelihoods import Likelihood
from .layout import Layout
from .moments import TINY, Units, propagate

MAX_BINARY_MEAN = 1 - 1e-6


class Sums(NamedTuple):
    """Sums over a batch's rows, for some of a layer's weights."""

    g: Tensor
    g_squared: Tensor
    by_variance: Tensor


def _dense_sums(m: Tensor, mean: Tensor, variance: Tensor | None, p: Tensor, q: Tensor) -> Sums:
    """Sum over rows, given the inputs' moments and d ln Z by the units' (p, q)."""
    a = pad(mean, (0, 1), value=1.0).T
    square = a * a
    if variance is None:
        return Sums(a @ p, square @ (p * p), square @ q)
    # For one row, g = a p + 2 m spread q.
    spread = pad(variance, (0, 1)).T
    through = spread @ q
    cross = torch.addcmul((a * spread) @ (p * q), m, (spread * spread) @ (q * q))
    return Sums(
        torch.addcmul(a @ p, m, through, value=2),
        torch.addcmul(square @ (p * p), m, cross, value=4),
        torch.addmm(through, square, q),
    )


def _sparse_sums(x: SparseBatch, height: int, p: Tensor, q: Tensor) -> tuple[Sums, Tensor, Tensor]:
    """Sum over rows for the inputs that occur, with one slot per non-zero entry.

    Also return each entry's column, and the slot that holds that column's sums.
    """
    every_row = torch.arange(x.n_rows, device=p.device)
    rows = torch.cat([x.rows, every_row])
    columns = pad(x.columns, (0, x.n_rows), value=height - 1)
    values = pad(x.values, (0, x.n_rows), value=1.0)
    entries = torch.arange(len(columns), device=p.device)
    slots = columns.new_empty(height).scatter_(0, columns, entries)[columns]
    compact = SparseBatch(rows, slots, values, x.n_rows)
    sums = Sums(*(p.new_zeros(len(columns), p.shape[1]) for _ in range(3)))
    for out, delta, power in zip(sums, (p, p * p, q), (1, 2, 2), strict=True):
        compact.add_outer(out, delta, power)
    return sums, columns, slots


def _moved(
    kind: str, m: Tensor, v: Tensor, sums: Sums, damping: Tensor | None, n_biases: int
) -> tuple[Tensor, Tensor]:
    """Return the new moments of weights whose last rows are biases.

    Without ``damping`` the batch is a single row.
    """
    pull = sums.g if damping is None else sums.g.mul_(damping)
    if kind == "unit":
        return m + pull, v
    if kind == "binary":
        # A weight of +1 or -1 has mean tanh(h), and h moves. Biases stay real.
        field = m.clamp(-MAX_BINARY_MEAN, MAX_BINARY_MEAN).atanh() + pull
        mean = field.tanh().clamp(-MAX_BINARY_MEAN, MAX_BINARY_MEAN)
        real = torch.arange(len(v), device=v.device)[:, None] >= len(v) - n_biases
        return torch.where(real, m + pull, mean), torch.where(real, v, 1 - mean * mean)
    shrink = sums.g_squared.sub_(sums.by_variance, alpha=2).mul_(v)
    if damping is None:
        new, stride = v * (1 - shrink), v
    else:
        # Precision adds up. A variance that grows does so by the rule for one row.
        stride = v / shrink.clamp(min=0).add_(1)
        new = shrink.clamp(max=0).neg_().add_(1).mul_(stride)
    valid = (new > TINY) & (new < torch.inf)
    return torch.where(valid, torch.addcmul(m, stride, pull), m), torch.where(valid, new, v)


def _damping(
    g: Tensor, c: Tensor, variance: Tensor, blocks: list[tuple[Tensor, Tensor, Sums]]
) -> Tensor:
    """Return the share of the summed step to take.

    Each row's step is right on its own, but rows that pull the same way overshoot
    together. This is the exact line search for a linear-Gaussian model, with a cautious
    stand-in for each row's own term, g**2 / c.
    """
    own = torch.maximum(variance * g * g, g * g / (c.abs() + g * g + TINY)).sum()
    shared = sum(torch.addcmul(-s.g_squared, s.g, s.g).mul_(v).sum() for _, v, s in blocks)
    return ((own + TINY) / (own + TINY + torch.relu(shared))).to(torch.float32)  # type: ignore[arg-type]


def _before_units(
    m: Tensor, v: Tensor, units: Units, p: Tensor, q: Tensor
) -> tuple[Tensor, Tensor]:
    """Carry d ln Z back through a layer and the activation before it."""
    m, v = m[:-1].T, v[:-1].T
    through = q @ v
    by_mean = torch.addcmul(p @ m, units.mean, through, value=2)
    by_variance = torch.addmm(through, q, m * m)
    return (
        by_mean * units.mean_by_mean + by_variance * units.variance_by_mean,
        by_mean * units.mean_by_variance + by_variance * units.variance_by_variance,
    )


def filter_batch(
    layout: Layout,
    likelihood: Likelihood,
    means: list[Tensor],
    variances: list[Tensor],
    noise: Tensor,
    batch: Batch,
    draws: Tensor,
    noise_share: float,
) -> Tensor:
    """Update the layers and the noise in place, and return the weighted sum of ln Z."""
    x, weight = batch.x, batch.weight.double()[:, None]
    mean, variance, hidden = propagate(layout, means, variances, x, jacobian=True)
    variance = variance.double()
    log_z, g, c, evidence = likelihood.tilt(mean.double(), variance, batch.y.double(), noise, draws)
    if evidence is not None:
        likelihood.absorb(noise, evidence, weight * noise_share)
    # A weight raises the row's Gaussian message to that power.
    used = (c * variance).clamp(0, 1)
    # An infinitely precise message would survive any power, even that of a negligible row.
    used = torch.where(weight > 1, used, used.clamp(max=0.99))
    power = weight / (1 + (weight - 1) * used)
    g, c = power * g, power * c
    by_mean, by_variance = g.float(), (0.5 * (g * g - c)).float()
    if layout.activation == "sign":
        by_variance = torch.zeros_like(by_variance)

    blocks, gains = [], layout.gains
    for number in range(len(hidden), 0, -1):
        m, v, units = means[number], variances[number], hidden[number - 1]
        p, q = gains[number] * by_mean, gains[number] ** 2 * by_variance
        blocks.append((m, v, _dense_sums(m, units.mean, units.variance, p, q)))
        by_mean, by_variance = _before_units(m, v, units, p, q)
    m, v, p, q = means[0], variances[0], gains[0] * by_mean, gains[0] ** 2 * by_variance
    if isinstance(x, SparseBatch):
        sums, columns, slots = _sparse_sums(x, len(m), p, q)
        blocks.append((m[columns], v[columns], sums))
    else:
        blocks.append((m, v, _dense_sums(m, x, None, p, q)))

    damping = _damping(g, c, variance, blocks) if len(weight) > 1 else None
    if isinstance(x, SparseBatch):
        m, v, sums = blocks.pop()
        sums = Sums(*(total[slots] for total in sums))
        m, v = _moved(layout.weights, m, v, sums, damping, x.n_rows)
        means[0].index_copy_(0, columns, m)
        variances[0].index_copy_(0, columns, v)
    for m, v, sums in blocks:
        new_m, new_v = _moved(layout.weights, m, v, sums, damping, 1)
        m.copy_(new_m)
        v.copy_(new_v)
    return weight[:, 0] @ log_z
