"""Assumed density filtering on PyTorch, a batch of rows at a time.

One row moves a weight N(m, v) by the rule of Minka (2001), with g = d ln Z / dm:

    m += v g,    v -= v**2 c,    c = g**2 - 2 d ln Z / dv.

A batch adds up its rows' own c as a change of precision. All layers move together, as one vector.
"""

import torch
from torch import Tensor

from .._data.batches import Batch, SparseBatch
from .._likelihoods import Likelihood
from .layout import Layout
from .moments import TINY
from .sums import DenseInputs, Later, SparseInputs, Sums

MAX_BINARY_MEAN = 1 - 1e-6


def _flat(layers: list[Tensor]) -> Tensor:
    return torch.cat([layer.ravel() for layer in layers])


def _messages(
    likelihood: Likelihood,
    outputs: tuple[Tensor, Tensor],
    noise: Tensor,
    batch: Batch,
    draws: Tensor,
    noise_share: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Update the noise in place, and return the weighted sum of ln Z and the outputs' g and c."""
    mean, variance, y, weight = (part.double() for part in (*outputs, batch.y, batch.weight))
    log_z, g, c, evidence = likelihood.tilt(mean, variance, y, noise, draws)
    log_z, weight = weight @ log_z, weight[:, None]
    if evidence is not None:
        likelihood.absorb(noise, evidence, weight * noise_share)
    # A weight raises the row's Gaussian message to that power.
    used = (c * variance).clamp(0, 1)
    # An infinitely precise message would survive any power, even that of a negligible row.
    used = torch.where(weight > 1, used, used.clamp(max=0.99))
    power = weight / torch.addcmul(1 - used, weight, used)
    return log_z, power * g, power * c


def _damping(g: Tensor, c: Tensor, variance: Tensor, v: Tensor, sums: Sums) -> Tensor:
    """Return the share of the summed step to take.

    Each row's step is right on its own, but rows that pull the same way overshoot
    together. This is the exact line search for a linear-Gaussian model, with a cautious
    stand-in for each row's own term, g**2 / c.
    """
    square = g * g
    most_shrinkage = (
        torch.maximum(variance * square, square / (c.abs() + square + TINY)).sum() + TINY
    )
    against = v @ torch.addcmul(sums.g_squared, sums.g, sums.g, value=-1)
    return (most_shrinkage / (most_shrinkage - against.clamp(max=0))).float()


def _moved(m: Tensor, v: Tensor, pull: Tensor, sums: Sums, is_one: bool) -> tuple[Tensor, Tensor]:
    """Return the new moments of Gaussian weights, after one row or after several."""
    shrink = sums.g_squared.sub_(sums.by_variance, alpha=2).mul_(v)
    # Precision adds up. A variance that grows does so by the rule for one row.
    stride = v if is_one else v / shrink.clamp(min=0).add_(1)
    new = torch.addcmul(stride, stride, shrink if is_one else shrink.clamp(max=0), value=-1)
    valid = (new > TINY) & (new < torch.inf)
    return torch.where(valid, torch.addcmul(m, stride, pull), m), torch.where(valid, new, v)


def _moved_binary(m: Tensor, v: Tensor, pull: Tensor, is_bias: Tensor) -> tuple[Tensor, Tensor]:
    """Return the new moments of weights of +1 or -1, with mean tanh(h). Biases stay real."""
    field = m.clamp(-MAX_BINARY_MEAN, MAX_BINARY_MEAN).atanh() + pull
    mean = field.tanh().clamp(-MAX_BINARY_MEAN, MAX_BINARY_MEAN)
    return torch.where(is_bias, m + pull, mean), torch.where(is_bias, v, 1 - mean * mean)


def _last_lines(layer: Tensor, count: int) -> Tensor:
    lines = torch.arange(len(layer), device=layer.device)[:, None]
    return (lines >= len(layer) - count).expand(layer.shape)


def filter_batch(
    layout: Layout,
    likelihood: Likelihood,
    means: Tensor,
    variances: Tensor,
    noise: Tensor,
    batch: Batch,
    draws: Tensor,
    noise_share: float,
) -> Tensor:
    """Update weights laid out as ``layout.compact``, and the noise, and return the sum of ln Z."""
    x, (gain, *gains), n_rows = batch.x, layout.gains, len(batch.weight)
    ms, vs = layout.compact.layers(means), layout.compact.layers(variances)
    if isinstance(x, SparseBatch):
        first: SparseInputs | DenseInputs = (lines := SparseInputs(x, gain, len(ms[0])))
        ms[0], vs[0] = ms[0][lines.columns], vs[0][lines.columns]
        m, v, n_biases = _flat(ms), _flat(vs), n_rows
    else:
        first, m, v, n_biases = DenseInputs(x, gain), means, variances, 1
    outputs, layers = first.forward(ms[0], vs[0]), []
    for layer_moments in zip(ms[1:], vs[1:], gains, strict=True):
        layers.append(Later(layout.activation, outputs, *layer_moments))
        outputs = layers[-1].outputs

    log_z, g, c = _messages(likelihood, outputs, noise, batch, draws, noise_share)
    p, q = g.float(), (-0.5 * torch.addcmul(c, g, g, value=-1)).float()
    q = torch.zeros_like(q) if layout.activation == "sign" else q
    each: list[Sums] = []
    for layer in reversed(layers):
        each.insert(0, layer.sums(p, q))
        p, q = layer.back(p, q)
    sums = Sums(*(_flat(list(parts)) for parts in zip(first.sums(p, q), *each, strict=True)))

    pull = sums.g if n_rows == 1 else sums.g * _damping(g, c, outputs[1], v, sums)
    if layout.weights == "gaussian":
        m, v = _moved(m, v, pull, sums, n_rows == 1)
    elif layout.weights == "binary":
        is_bias = [_last_lines(ms[0], n_biases), *(_last_lines(layer, 1) for layer in ms[1:])]
        m, v = _moved_binary(m, v, pull, _flat(is_bias))
    else:
        m = m + pull
    for flat, new in ((means, m), (variances, v)):
        if isinstance(first, SparseInputs):
            whole, size = layout.compact.layers(flat)[0], ms[0].numel()
            whole.index_copy_(0, first.columns, new[:size].view(ms[0].shape)[first.slots])
            flat, new = flat[whole.numel() :], new[size:]
        flat.copy_(new)
    return log_z
