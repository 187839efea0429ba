"""Means and variances carried forward through a network with uncertain weights."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._data.batches import SparseBatch
from .._network.passes import affine, like
from .layout import Layout

TINY = 1e-20


class Units(NamedTuple):
    """A layer's output moments, and what their derivatives need to know of its Gaussian inputs."""

    mean: Any
    variance: Any
    above: Any  # the chance of a positive input
    below: Any
    bump: Any  # an input's variance times its density at zero


def _plus(base: Any, first: Any, second: Any, sign: int = 1) -> Any:
    """Add or subtract a product, which on tensors is one operation."""
    if isinstance(base, Tensor):
        return torch.addcmul(base, first, second, value=sign)
    return base + first * second if sign > 0 else base - first * second


def activate(name: str, mean: Any, variance: Any) -> Units:
    """Return the moments of a rectified linear or a sign unit with a Gaussian input."""
    erfc, exp = (torch.erfc, torch.exp) if isinstance(mean, Tensor) else (special.erfc, np.exp)
    width = (2 * variance).clip(min=TINY) ** 0.5
    scaled = mean / width
    below = 0.5 * erfc(scaled)
    above, bump = 1 - below, width * exp((-scaled * scaled).clip(min=-40)) * (4 * math.pi) ** -0.5
    if name == "sign":
        return Units(above - below, 4 * above * below, above, below, bump)
    moment, cut_off = _plus(bump, mean, above), _plus(bump, mean, below, -1)
    # E[x**2] - E[x]**2 would cancel to zero in float32.
    spread = _plus(variance * above, moment, cut_off, -1).clip(min=0)
    return Units(moment, spread, above, below, bump)


def before_units(
    name: str, units: Units, variance: Tensor, by_mean: Tensor, by_variance: Tensor
) -> tuple[Tensor, Tensor]:
    """Carry derivatives by the units' moments back to their inputs', whose variance is given."""
    density = units.bump / variance
    if name == "sign":
        # As in the original EBP, gradients pass through the means only.
        return 2 * density * by_mean, torch.zeros_like(by_mean)
    through = by_variance * units.mean
    return (
        torch.addcmul(by_mean * units.above, through, units.below, value=2),
        torch.addcmul(by_variance * units.above, by_mean.sub(through, alpha=2), density, value=0.5),
    )


def propagate(layout: Layout, means: list[Any], variances: list[Any], x: Any) -> tuple[Any, Any]:
    """Return the outputs' means and variances.

    Layers may have a leading axis of members. All are tensors, or all NumPy arrays.
    """
    gain, *gains = layout.gains
    mean = affine(x, means[0]) * gain
    if isinstance(x, SparseBatch):
        variance = x.times(variances[0], power=2).add_(variances[0][..., -1:, :])
    else:
        variance = affine(x * x, variances[0])
    variance = variance * gain**2
    for m, v, gain in zip(means[1:], variances[1:], gains, strict=True):
        units, m = activate(layout.activation, mean, variance), like(m, mean)
        mean = affine(units.mean, m) * gain
        variance = affine(units.variance + units.mean**2, v)
        variance = (variance + units.variance @ m[..., :-1, :] ** 2) * gain**2
    return mean, variance + TINY
