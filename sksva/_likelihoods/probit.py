"""Two classes, for the filters."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import HALF_LOG_TWO_PI
from .._kernels.operations import exp, log_ndtr, sqrt
from .._predictive.classes import ClassDistribution
from .base import Likelihood, Loss, Tilt
from .classes import Classes
from .logistic import Logistic


@formula
def _tilted(y: Any, mean: Any, variance: Any) -> tuple[Any, Any, Any]:
    """Return ln Z, g and c, where the variance includes the noise's."""
    sign, std = 2.0 * y - 1.0, sqrt(variance)
    margin = sign * mean / std
    log_z = log_ndtr(margin)
    hazard = exp(-0.5 * margin * margin - HALF_LOG_TWO_PI - log_z)
    return log_z, sign * hazard / std, hazard * (hazard + margin) / variance


class Probit(Classes):
    """Two classes: the sign of the output plus noise of variance ``constants``."""

    name = "probit"

    def simplest(self) -> Likelihood:
        return Logistic(self.constants)

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        log_z, g, _ = _tilted(
            y[..., : self.n_targets], self.with_offset(outputs, y), torch.ones_like(outputs)
        )
        return Loss(-log_z.sum(dim=-1), -g)

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        tails = log_ndtr(outputs) + log_ndtr(-outputs)
        return exp(-outputs * outputs - 2 * HALF_LOG_TWO_PI - tails)

    def typical(self, mean: np.ndarray, variance: np.ndarray | None) -> np.ndarray:
        return mean if variance is None else mean / np.sqrt(self.constants + variance)

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        log_z, g, c = _tilted(
            y[..., : self.n_targets],
            self.with_offset(mean, y),
            variance + self.tensors["constants"][0],
        )
        return Tilt(log_z.sum(dim=-1), g, c)

    @classmethod
    def tilt_loop(cls) -> Callable[..., float]:
        def loop(
            constants: Any, y: Any, share: float, noise: Any, ends: Any, _: Any, __: Any, ___: Any
        ) -> float:
            total, count = 0.0, len(constants)
            for label in range(count):
                mean = ends[0, label] + (y[2 * count + label] if y.size > count else 0.0)
                variance = ends[1, label] + constants[label, 0]
                log_z, ends[2, label], ends[3, label] = _tilted(y[label], mean, variance)
                total += log_z
            return total

        return loop

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return torch.special.ndtr(torch.cat([-outputs, outputs], dim=-1))

    def predictive(
        self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray
    ) -> ClassDistribution:
        """Take the probabilities in closed form, and only their spread from draws."""
        std = np.sqrt(np.maximum(self.constants, 1e-12))
        if variance is None:
            return super().predictive(mean / std, None, noise)
        drawn = super().predictive(mean / std, variance / std**2, noise)
        drawn._log_mean = self.for_mean(mean, variance, noise)._log_mean
        return drawn

    def for_mean(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        square = np.maximum(self.constants, 1e-12) + (0 if variance is None else variance)
        return super().predictive(mean / np.sqrt(square), None, noise)

    def _log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return special.log_ndtr(np.stack([-outputs, outputs], -1))
