"""Means and variances carried forward through a network with uncertain weights."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._data.rows import Inputs, SparseBatch
from .._network.passes import affine
from .layout import Layout

TINY = 1e-20


class Units(NamedTuple):
    """A layer's output moments, and their Jacobian by its input moments."""

    mean: Tensor
    variance: Tensor
    mean_by_mean: Any = None
    variance_by_mean: Any = 0.0
    mean_by_variance: Any = 0.0
    variance_by_variance: Any = 0.0


def activate(name: str, mean: Tensor, variance: Tensor, jacobian: bool) -> Units:
    """Return the moments of a rectified linear or a sign unit with a Gaussian input."""
    std = (variance + TINY).sqrt_()
    ratio = mean / std
    scaled = ratio * math.sqrt(0.5)
    above, below = (-scaled).erfc_().mul_(0.5), scaled.erfc().mul_(0.5)
    density = scaled.square_().neg_().clamp_(min=-40).exp_().mul_((2 * math.pi) ** -0.5)
    if name == "sign":
        # As in the original EBP, gradients pass through the means only.
        return Units(above - below, 4 * above * below, 2 * density / std)
    moment = torch.addcmul(mean * above, std, density)
    # E[x**2] - E[x]**2 would cancel to zero in float32.
    share = ratio * (ratio * above * below + density * (below - above))
    spread = share.add_(above).addcmul_(density, density, value=-1).clamp_(min=0) * variance
    if not jacobian:
        return Units(moment, spread)
    slope = density / std
    return Units(moment, spread, above, 2 * moment * below, slope / 2, above - moment * slope)


def propagate(
    layout: Layout, means: list[Tensor], variances: list[Tensor], x: Inputs, jacobian: bool = False
) -> tuple[Tensor, Tensor, list[Units]]:
    """Return the outputs' means and variances, and each hidden layer's units.

    Layers may have a leading axis of members.
    """
    gain, *gains = layout.gains
    mean = affine(x, means[0]).mul_(gain)
    if isinstance(x, SparseBatch):
        variance = x.times(variances[0], power=2).add_(variances[0][..., -1:, :])
    else:
        variance = affine(x * x, variances[0])
    variance, hidden = variance.mul_(gain**2), []
    for m, v, gain in zip(means[1:], variances[1:], gains, strict=True):
        units = activate(layout.activation, mean, variance, jacobian)
        hidden.append(units)
        m = m.to(mean.dtype)
        mean = affine(units.mean, m).mul_(gain)
        variance = affine(torch.addcmul(units.variance, units.mean, units.mean), v)
        variance = variance.add_(units.variance @ m[..., :-1, :].square()).mul_(gain**2)
    return mean, variance + TINY, hidden
