"""Gaussian noise that depends on the input."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import HERMITE_NODES, HERMITE_WEIGHTS, MAX_LOG
from .._kernels.special import clip, exp32, f32
from .base import Likelihood, Tilt
from .gaussian import Gaussian
from .normal import (
    LocationScale,
    compiled_scale_mixture,
    free_variance,
    normal_interval,
    normal_terms,
    scale_mixture_tilt,
)
from .pointwise import Terms
from .support import Summary

# One row leaves at least this share of a log noise level's variance. An outlier puts
# all its quadrature weight on the last node, which would otherwise leave none.
MIN_VARIANCE_SHARE = 0.5


class Heteroscedastic(LocationScale):
    """The log standard deviation is a second output per target."""

    name = "heteroscedastic"
    outputs_per_target = 2
    noise_blocks: ClassVar[tuple[int, ...]] = (1,)
    takes_censoring = adds_variances = True

    @classmethod
    def for_targets(cls, targets: Summary) -> Likelihood:
        # Rounding to a step has variance step**2 / 12. With less noise than that, a
        # network can put spikes on a target's few values.
        return cls((1e-3 * np.where(targets.std > 0, targets.std, 1)) ** 2 + targets.step**2 / 12)

    def warm_up(self) -> Gaussian:
        # Free from the start, the noise would explain away whatever is hard to fit.
        return Gaussian(self.constants)

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        loss, by_mean, by_level = normal_terms(y, f[0], f[1], constants[0])
        return loss, (by_mean, by_level), 0.0

    @staticmethod
    @formula
    def censored(y: Any, upper: Any, f: Any, noise: Any, constants: Any) -> Terms:
        loss, by_mean, by_level = normal_interval(y, upper, f[0], f[1], constants[0])
        return loss, (by_mean, by_level), 0.0

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return super().curvature(*self._blocks(outputs))

    def _own_tilt(
        self, mean: list[Tensor], variance: list[Tensor], y: Tensor, noise: Tensor
    ) -> Tilt:
        nodes, std = self.tensors["nodes"], variance[1].sqrt()
        free = free_variance(mean[1][..., None] + std[..., None] * nodes)
        variances = (variance[0] + self.tensors["constants"][0])[..., None] + free
        tilt, shares = scale_mixture_tilt(y - mean[0], variances, self.tensors["weights"])
        shift = shares @ nodes
        left = (shares @ nodes**2 - shift**2).clamp(min=MIN_VARIANCE_SHARE)
        g = torch.cat([tilt.g, shift / std], dim=-1)
        return Tilt(tilt.log_z, g, torch.cat([tilt.c, (1 - left) / variance[1]], dim=-1))

    @staticmethod
    @formula
    def compiled_tilt(
        y: float, target: int, constants: Any, share: float, belief: Any, ends: Any, scratch: Any
    ) -> float:
        twin = target + ends.shape[1] // 2
        std = math.sqrt(ends[1, twin])
        for node in range(HERMITE_NODES.size):
            level = 2.0 * (ends[0, twin] + std * HERMITE_NODES[node])
            free = exp32(f32(clip(level, -MAX_LOG, MAX_LOG)))
            scratch[0, node] = ends[1, target] + constants[0] + free
        log_z = compiled_scale_mixture(y, target, HERMITE_WEIGHTS, ends, scratch)
        first = second = 0.0
        for node in range(HERMITE_NODES.size):
            first += scratch[1, node] * HERMITE_NODES[node]
            second += scratch[1, node] * HERMITE_NODES[node] ** 2
        left = max(second - first * first, MIN_VARIANCE_SHARE)
        ends[2, twin], ends[3, twin] = first / std, (1.0 - left) / ends[1, twin]
        return log_z

    @property
    def _highest_level(self) -> np.ndarray:
        # The network extrapolates the log noise linearly. Far from the data that would
        # make it astronomical, so it stops at ten times the target's own spread.
        return 0.5 * np.log(self.constants) + np.log(1e4)

    def shifted(self, mean: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Move each row by its own noise, since it is the noisy rows whose skew was ignored."""
        mean, level = mean[..., : self.n_targets], mean[..., self.n_targets :]
        return np.concatenate(
            [mean + shift * np.exp(np.minimum(level, self._highest_level)), level], -1
        )

    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        n = self.n_targets
        ceiling = self._highest_level
        if variance is None:
            return super().predictive(mean[..., :n], None, np.minimum(mean[..., n:], ceiling))
        level = np.minimum(mean[..., n:] + variance[..., n:], ceiling)
        return super().predictive(mean[..., :n], variance[..., :n], level)
