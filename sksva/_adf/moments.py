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
    """A layer's output moments, and their Jacobian by its input moments."""

    mean: Tensor
    variance: Tensor
    mean_by_mean: Any = None
    variance_by_mean: Any = 0.0
    mean_by_variance: Any = 0.0
    variance_by_variance: Any = 0.0


def activate(name: str, mean: Any, variance: Any, jacobian: bool) -> Units:
    """Return the moments of a rectified linear or a sign unit with a Gaussian input."""
    erfc, exp = (torch.erfc, torch.exp) if isinstance(mean, Tensor) else (special.erfc, np.exp)
    std = (variance + TINY) ** 0.5
    ratio = mean / std
    scaled = ratio * math.sqrt(0.5)
    above, below = 0.5 * erfc(-scaled), 0.5 * erfc(scaled)
    density = exp((-scaled * scaled).clip(min=-40)) * (2 * math.pi) ** -0.5
    if name == "sign":
        # As in the original EBP, gradients pass through the means only.
        return Units(above - below, 4 * above * below, 2 * density / std)
    moment = mean * above + std * density
    # E[x**2] - E[x]**2 would cancel to zero in float32.
    share = ratio * (ratio * above * below + density * (below - above))
    spread = (share + above - density * density).clip(min=0) * variance
    if not jacobian:
        return Units(moment, spread)
    slope = density / std
    return Units(moment, spread, above, 2 * moment * below, slope / 2, above - moment * slope)


def propagate(
    layout: Layout, means: list[Any], variances: list[Any], x: Any, jacobian: bool = False
) -> tuple[Any, Any, list[Units]]:
    """Return the outputs' means and variances, and each hidden layer's units.

    Layers may have a leading axis of members. All are tensors, or all NumPy arrays.
    """
    gain, *gains = layout.gains
    mean = affine(x, means[0]) * gain
    if isinstance(x, SparseBatch):
        variance = x.times(variances[0], power=2).add_(variances[0][..., -1:, :])
    else:
        variance = affine(x * x, variances[0])
    variance, hidden = variance * gain**2, []
    for m, v, gain in zip(means[1:], variances[1:], gains, strict=True):
        units = activate(layout.activation, mean, variance, jacobian)
        hidden.append(units)
        m = like(m, mean)
        mean = affine(units.mean, m) * gain
        variance = affine(units.variance + units.mean**2, v)
        variance = (variance + units.variance @ m[..., :-1, :] ** 2) * gain**2
    return mean, variance + TINY, hidden
