"""What the likelihoods for positive amounts share: a log link."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import MAX_LOG
from .._kernels.operations import clip
from .base import Likelihood
from .pointwise import Pointwise
from .support import POSITIVE, Summary

# Of a log mean, in a prediction. With more, a law with the matching moments would put nearly all
# its mass at zero, and the least certain rows would get the narrowest intervals.
MAX_LOG_VARIANCE = 2.0
# The constants. The log mean is OFFSET + SPREAD * output, so that outputs and noise are about
# standardised. FLOOR is the noise's least variance, and CEILING the log of the largest target.
FLOOR, OFFSET, SPREAD, CEILING = range(4)


@formula
def log_mean(output: Any, constants: Any) -> Any:
    """Return the logarithm that an output stands for."""
    return clip(constants[OFFSET] + constants[SPREAD] * output, -MAX_LOG, MAX_LOG)


def _clipped_exp(logarithm: Any, ceiling: Any, xp: Any) -> Any:
    """Return exp, but go on in a straight line beyond the ceiling.

    A network extrapolates linearly, so one outsized row would get an astronomical mean.
    """
    below = xp.minimum(logarithm, ceiling)
    return xp.exp(below.clip(min=-MAX_LOG)) * (1 + logarithm - below)


class Amounts(Pointwise):
    """A positive mean from the first output, and one noise parameter."""

    support = POSITIVE
    has_noise = scales_targets = takes_censoring = exponential = True

    @classmethod
    def for_targets(cls, targets: Summary) -> Likelihood:
        mean = np.maximum(targets.mean, 1e-6)
        spread = np.sqrt(np.log1p((targets.std / mean) ** 2))
        spread = np.maximum(spread, 1e-4 if targets.complete else 0.5)
        ceiling = np.log(np.clip(targets.high, mean, np.exp(MAX_LOG)))
        return cls(np.column_stack([np.full_like(mean, 1e-6), np.log(mean), spread, ceiling]))

    def including(self, y: np.ndarray) -> Self:
        table = self.table.copy()
        table[:, CEILING] = np.log(
            np.clip(y.max(axis=0), np.exp(table[:, CEILING]), np.exp(MAX_LOG))
        )
        return type(self)(table)

    def _exact_mean(self, outputs: Tensor, extra: Any = 0.0) -> Tensor:
        """Return the mean, with ``extra`` added to its logarithm."""
        constants = self.tensors["constants"]
        logarithm = constants[OFFSET] + constants[SPREAD] * outputs[..., : self.n_targets] + extra
        return _clipped_exp(logarithm, constants[CEILING], torch)

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return self._exact_mean(outputs)

    def _dispersion(self, noise: np.ndarray) -> np.ndarray:
        """Return the noise's variance relative to the mean's square, or in logarithms."""
        free = np.exp((2 * noise).clip(-MAX_LOG, MAX_LOG))
        return self.table[:, SPREAD] ** 2 * (free + self.table[:, FLOOR])

    def _log_variance(self, variance: np.ndarray) -> np.ndarray:
        """Return the variance of the log mean that a prediction uses."""
        scaled = variance[..., : self.n_targets] * self.table[:, SPREAD] ** 2
        return np.minimum(scaled, MAX_LOG_VARIANCE)

    def _moments(
        self, outputs: np.ndarray, variance: np.ndarray | None, extra: Any = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the expectation and the variance of the mean, for Gaussian outputs."""
        table, log_variance = self.table, 0.0 if variance is None else self._log_variance(variance)
        logarithm = table[:, OFFSET] + table[:, SPREAD] * outputs[..., : self.n_targets]
        mean = _clipped_exp(logarithm + log_variance / 2 + extra, table[:, CEILING], np)
        return mean, mean**2 * np.expm1(log_variance)

    def keep_mean(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        mean = mean.copy()
        mean[..., : self.n_targets] -= self._log_variance(variance) / (2 * self.table[:, SPREAD])
        return mean
