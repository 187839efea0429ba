"""Positive amounts whose logarithm has constant Gaussian noise."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import HALF_LOG_TWO_PI
from .._kernels.operations import clip, log
from .._predictive.mixtures import AmountMixture
from .._predictive.quantiles import quick_quantiles
from .amounts import FLOOR, OFFSET, SPREAD, Amounts
from .base import Likelihood, Tilt
from .gaussian import Gaussian, gaussian_tilt
from .normal import free_variance, normal_interval, normal_terms
from .pointwise import Terms
from .support import Summary

MAX_VARIANCE = 50.0  # of the logarithm, beyond which the variance of the amount overflows


@formula
def _standard(y: Any, constants: Any) -> Any:
    return (log(clip(y, 1e-40, math.inf)) - constants[OFFSET]) / constants[SPREAD]


@formula
def _log_stretch(y: Any, constants: Any) -> Any:
    """Return the log of dy / d(standard y)."""
    return log(clip(y, 1e-40, math.inf) * constants[SPREAD])


@dataclass(eq=False, repr=False)
class LognormalMixture(AmountMixture):
    """Log-normal components with the given means and variances."""

    def _normal(self) -> tuple[np.ndarray, np.ndarray]:
        square = np.log1p((self._epistemic + self._aleatoric) / self._means**2)
        return np.log(self._means) - square / 2, np.sqrt(square)

    def _scores(self, y: np.ndarray) -> np.ndarray:
        centre, std = self._normal()
        return (np.log(y, out=np.full(y.shape, -np.inf), where=y > 0) - centre) / std

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        stretch = np.log(self._normal()[1]) + np.log(np.where(y > 0, y, 1))
        return -0.5 * self._scores(y) ** 2 - HALF_LOG_TWO_PI - stretch

    def _cdfs(self, y: np.ndarray) -> np.ndarray:
        return special.ndtr(self._scores(y))

    def _survivals(self, y: np.ndarray) -> np.ndarray:
        return special.ndtr(-self._scores(y))

    def _quantile(self, level: Any) -> np.ndarray:
        found = quick_quantiles(*self._normal(), np.inf, level)
        return super()._quantile(level) if found is None else np.exp(found)

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.lognormal(*self._normal())


class Lognormal(Amounts, Gaussian):
    """The output gives the log median. Training is a Gaussian's, on standardised logarithms."""

    name = "lognormal"

    @classmethod
    def for_targets(cls, targets: Summary) -> Likelihood:
        table = super().for_targets(targets).table
        table[:, OFFSET] -= table[:, SPREAD] ** 2 / 2
        return cls(table)

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        loss, by_mean, by_noise = normal_terms(
            _standard(y, constants), f[0], noise, constants[FLOOR]
        )
        return loss + _log_stretch(y, constants), (by_mean,), by_noise

    @staticmethod
    @formula
    def censored(y: Any, upper: Any, f: Any, noise: Any, constants: Any) -> Terms:
        low, high = _standard(y, constants), _standard(upper, constants)
        loss, by_mean, by_noise = normal_interval(low, high, f[0], noise, constants[FLOOR])
        return loss, (by_mean,), by_noise

    def _own_tilt(
        self, mean: list[Tensor], variance: list[Tensor], y: Tensor, noise: Tensor
    ) -> Tilt:
        constants = self.tensors["constants"]
        tilt = super()._own_tilt(mean, variance, _standard(y, constants), noise)
        return tilt._replace(log_z=tilt.log_z - _log_stretch(y, constants))

    @staticmethod
    @formula
    def compiled_tilt(
        y: float, target: int, constants: Any, share: float, belief: Any, ends: Any, scratch: Any
    ) -> float:
        z = _standard(y, constants)
        log_z = gaussian_tilt(z, target, constants, share, belief, ends, scratch)
        return log_z - _log_stretch(y, constants)

    def known_noise(self, std: np.ndarray) -> np.ndarray:
        return Likelihood.known_noise(self, std)

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        constants = self.tensors["constants"]
        square = constants[SPREAD] ** 2 * (free_variance(noise) + constants[FLOOR])
        return self._exact_mean(outputs, square.clamp(max=MAX_VARIANCE) / 2)

    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        square = np.minimum(self._dispersion(noise), MAX_VARIANCE)
        means, epistemic = self._moments(mean, variance, square / 2)
        return LognormalMixture(means, epistemic, np.expm1(square) * (means**2 + epistemic))
