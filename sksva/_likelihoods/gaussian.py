"""Constant Gaussian noise."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import HALF_LOG_TWO_PI
from .._kernels.operations import exp, log, sqrt
from .base import Tilt
from .normal import LocationScale, normal_interval, normal_terms
from .pointwise import Terms


@formula
def _matched(error: Any, variance: Any, a: Any, b: Any) -> tuple[Any, Any, Any, Any]:
    """Return ln Z, the total precision, and the Gamma (a, b) with the tilted noise's moments."""
    p0 = 1.0 / (variance + b / (a - 1.0))
    p1 = 1.0 / (variance + b / a)
    p2 = 1.0 / (variance + b / (a + 1.0))
    half_square = 0.5 * error * error
    first = sqrt(p1 / p0) * exp(half_square * (p0 - p1))  # Z1 / Z0
    second = sqrt(p2 / p1) * exp(half_square * (p1 - p2))  # Z2 / Z1
    gap = second * (a + 1.0) - first * a
    return 0.5 * log(p0) - half_square * p0 - HALF_LOG_TWO_PI, p0, first * a / gap, b / gap


@formula
def _ceiling(error: Any, a: Any, b: Any) -> Any:
    """Return more noise variance than one row can show. Matching an outlier can give far more."""
    return 2.0 * b / (a - 1.0) + error * error


@formula
def gaussian_tilt(
    y: float, target: int, constants: Any, share: float, belief: Any, ends: Any, scratch: Any
) -> float:
    """Tilt one target in closed form."""
    error = y - ends[0, target]
    log_z, precision, a, b = _matched(error, ends[1, target], belief[0], belief[1])
    if 1.0 < a < math.inf and 0.0 < b < (a - 1.0) * _ceiling(error, belief[0], belief[1]):
        belief[0] += share * (a - belief[0])
        belief[1] += share * (b - belief[1])
    ends[2, target], ends[3, target] = error * precision, precision
    return log_z


class Gaussian(LocationScale):
    """The noise is one parameter. A filter keeps a Gamma (a, b) over its precision."""

    name = "gaussian"
    has_noise = takes_censoring = adds_variances = True
    compiled_tilt = staticmethod(gaussian_tilt)

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        loss, by_mean, by_noise = normal_terms(y, f[0], noise, constants[0])
        return loss, (by_mean,), by_noise

    @staticmethod
    @formula
    def censored(y: Any, upper: Any, f: Any, noise: Any, constants: Any) -> Terms:
        loss, by_mean, by_noise = normal_interval(y, upper, f[0], noise, constants[0])
        return loss, (by_mean,), by_noise

    def known_noise(self, std: np.ndarray) -> np.ndarray:
        return np.log(std).astype(np.float32)

    def _own_tilt(
        self, mean: list[Tensor], variance: list[Tensor], y: Tensor, noise: Tensor
    ) -> Tilt:
        error = y - mean[0]
        log_z, precision, a, b = _matched(error, variance[0], *noise.unbind(dim=1))
        valid = (
            (a > 1) & (b > 0) & (b < (a - 1) * _ceiling(error, *noise.unbind(dim=1))) & a.isfinite()
        )
        change = torch.where(valid[..., None], torch.stack([a, b], dim=-1) - noise, 0.0)
        return Tilt(log_z, error * precision, precision, change)

    @staticmethod
    @formula
    def noise_of(first: Any, second: Any) -> Any:
        return 0.5 * log(second / (first - 1))

    # A censored row counts as one whose squared noise is at its expected value, which is the
    # variance times 1 + d ln Z / d ln std.

    @staticmethod
    @formula
    def absorb_score(belief: Any, score: float, share: float) -> None:
        belief[1] += 0.5 * share * max(1 + score, 0.0) * belief[1] / (belief[0] - 1)
        belief[0] += 0.5 * share

    def _evidence(self, belief: Tensor, score: Tensor) -> Tensor:
        square = (1 + score).clamp(min=0) * belief[:, 1] / (belief[:, 0] - 1)
        return 0.5 * torch.stack([torch.ones_like(square), square], dim=-1)

    def initial_belief(self, published: bool) -> np.ndarray:
        return np.tile([6.0, 6.0] if published else [3.0, 0.5], (self.n_targets, 1))

    def absorb(self, belief: Tensor, evidence: Tensor, share: Tensor) -> None:
        new = belief + (share[..., None] * evidence).sum(dim=0)
        belief.copy_(torch.where((new[:, :1] > 1) & (new[:, 1:] > 0), new, belief))

    def forget(self, belief: np.ndarray, keep: float) -> None:
        # The expected variance b / (a - 1) stays, and only the confidence in it falls.
        a = belief[:, 0].copy()
        belief[:, 0] = np.minimum(a, 3 + keep * (a - 3))
        belief[:, 1] = np.maximum(belief[:, 1] / (a - 1), self.table[:, 0])
        belief[:, 1] *= belief[:, 0] - 1

    def believed_noise(self, belief: np.ndarray) -> np.ndarray:
        return 0.5 * np.log(belief[..., 1] / (belief[..., 0] - 1))
