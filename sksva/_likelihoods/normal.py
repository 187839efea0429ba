"""What the likelihoods with Gaussian noise, or a scale mixture of it, share.

The noise variance is exp(2 s) plus a floor, the first constant, where s is a free parameter or
a second output.
"""

import math
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import HALF_LOG_TWO_PI, MAX_LOG
from .._kernels.operations import clip, exp, log, log1p, log_ndtr, sqrt, where
from .._kernels.special import exp32, f32
from .._predictive.continuous import ContinuousMixture
from .base import Likelihood, Tilt
from .pointwise import Pointwise
from .support import Summary

FAR = 1e6  # standard deviations that stand for an infinite end of an interval


@formula
def free_variance(log_std: Any) -> Any:
    """Return the variance beyond the floor."""
    return exp(clip(2.0 * log_std, -MAX_LOG, MAX_LOG))


@formula
def normal_terms(y: Any, mean: Any, log_std: Any, floor: Any) -> tuple[Any, Any, Any]:
    """Return a Gaussian's loss, and its slopes by the mean and the log std."""
    free = free_variance(log_std)
    variance = free + floor
    pull = (mean - y) / variance
    square = pull * (mean - y)
    return 0.5 * (square + log(variance)) + HALF_LOG_TWO_PI, pull, (1 - square) * free / variance


@formula
def normal_interval(
    y: Any, upper: Any, mean: Any, log_std: Any, floor: Any
) -> tuple[Any, Any, Any]:
    """Do as ``normal_terms`` for the probability of an interval."""
    free = free_variance(log_std)
    std = sqrt(free + floor)
    a, b = clip((y - mean) / std, -FAR, FAR), clip((upper - mean) / std, -FAR, FAR)
    # Mirrored into the lower tail, the difference of the two probabilities keeps its digits.
    near, far = log_ndtr(where(a + b > 0, -a, b)), log_ndtr(where(a + b > 0, -b, a))
    log_mass = near + log1p(-clip(exp(far - near), 0.0, 1 - 1e-15))
    at_a = exp(-0.5 * a * a - HALF_LOG_TWO_PI - log_mass)
    at_b = exp(-0.5 * b * b - HALF_LOG_TWO_PI - log_mass)
    return -log_mass, (at_b - at_a) / std, (b * at_b - a * at_a) * free / (free + floor)


def scale_mixture_tilt(error: Tensor, variances: Tensor, weights: Tensor) -> tuple[Tilt, Tensor]:
    """Tilt by Gaussians along the last axis, and return their posterior shares too."""
    precisions = 1 / variances
    logs = weights.log() + 0.5 * (precisions.log() - error[..., None] ** 2 * precisions)
    shares = logs.softmax(dim=-1)
    first = (shares * precisions).sum(dim=-1)
    spread = (shares * precisions**2).sum(dim=-1) - first**2
    log_z = logs.logsumexp(dim=-1) - HALF_LOG_TWO_PI
    return Tilt(log_z, error * first, first - error**2 * spread), shares


@formula
def compiled_scale_mixture(y: float, target: int, weights: Any, ends: Any, scratch: Any) -> float:
    """Tilt by Gaussians whose total variances are in ``scratch[0]``.

    Their posterior shares go to ``scratch[1]``.
    """
    variances, shares, error = scratch[0], scratch[1], y - ends[0, target]
    widest = 0.0
    for node in range(weights.size):
        widest = max(widest, variances[node])
    half_square = 0.5 * error * error
    total = first = second = 0.0
    for node in range(weights.size):
        precision = 1.0 / variances[node]
        exponent = f32(half_square * (1.0 / widest - precision))
        shares[node] = weights[node] * math.sqrt(precision) * exp32(exponent)
        total += shares[node]
        first += shares[node] * precision
        second += shares[node] * precision * precision
    for node in range(weights.size):
        shares[node] /= total
    first, second = first / total, second / total
    ends[2, target] = error * first
    ends[3, target] = first - error * error * (second - first * first)
    return math.log(total) - half_square / widest - HALF_LOG_TWO_PI


class LocationScale(Pointwise):
    """Symmetric noise around the first output."""

    scales_targets = True
    needs_float64 = False
    dof: ClassVar[float] = np.inf

    @classmethod
    def for_targets(cls, targets: Summary) -> Likelihood:
        return cls((1e-4 * np.where(targets.std > 0, targets.std, 1)) ** 2)

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        share = 1 - 2 / (self.dof + 3)
        return (share / (free_variance(noise) + self.tensors["constants"][0])).expand_as(outputs)

    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        square = np.exp((2 * noise).clip(-MAX_LOG, MAX_LOG)) + self.table[:, 0]
        zeros = np.zeros_like(mean)
        return ContinuousMixture(
            mean,
            zeros if variance is None else variance,
            zeros + square / (1 - 2 / self.dof),
            np.full(self.n_targets, self.dof),
        )
