"""Positive amounts whose spread is in proportion to their mean."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._kernels.compile import formula, helper, operation
from .._kernels.operations import clip, digamma, exp, lgamma, log, where
from .._predictive.mixtures import TINY, AmountMixture
from .amounts import FLOOR, SPREAD, Amounts, log_mean
from .normal import free_variance
from .pointwise import Terms

NUDGE = 1e-3  # of the log shape, to differentiate a probability by it


@helper
def _tails(shape: float, x: float) -> tuple[float, float]:
    """Return the regularised incomplete gamma functions P and Q.

    Below the mean P is a series, and above it Q is a continued fraction: formulas 6.5.29 and
    6.5.31 of Abramowitz and Stegun.
    """
    front = math.exp(shape * math.log(x) - x - math.lgamma(shape))
    if not front > 0:
        return (0.0, 1.0) if x < shape else (1.0, 0.0)
    if x < shape + 1:
        total = term = 1 / shape
        while term > 1e-13 * total:
            shape += 1
            term *= x / shape
            total += term
        return front * total, 1 - front * total
    divisor = x + 1 - shape
    total = term = ratio = 1 / divisor
    count = 0
    while abs(term) > 1e-13 * total:  # Steed's method
        count, divisor = count + 1, divisor + 2
        ratio = 1 / (divisor + count * (shape - count) * ratio)
        term *= divisor * ratio - 1
        total += term
    return 1 - front * total, front * total


tails = operation(
    lambda shape, x: (torch.special.gammainc(shape, x), torch.special.gammaincc(shape, x)),
    lambda shape, x: _tails(shape, x),
)


@formula
def _shape(noise: Any, constants: Any) -> tuple[Any, Any]:
    """Return the shape, and its logarithm's slope by the noise parameter."""
    free = free_variance(noise)
    square = free + constants[FLOOR]
    return constants[SPREAD] ** -2 / square, -2 * free / square


@formula
def _log_mass(shape: Any, low: Any, high: Any) -> Any:
    """Return the log probability between two multiples of the mean."""
    first, second = tails(shape, shape * low), tails(shape, shape * high)
    return log(clip(where(low < 1, second[0] - first[0], first[1] - second[1]), TINY, 1.0))


@dataclass(eq=False, repr=False)
class GammaMixture(AmountMixture):
    """Gamma components with the given means and variances."""

    def _shapes(self) -> np.ndarray:
        return self._means**2 / (self._epistemic + self._aleatoric)

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        shape, safe = self._shapes(), np.where(y > 0, y, 1)
        logarithm = np.log(safe) + np.log(shape / self._means)
        value = shape * (logarithm - safe / self._means) - special.gammaln(shape) - np.log(safe)
        return np.where(y > 0, value, -np.inf)

    def _cdfs(self, y: np.ndarray) -> np.ndarray:
        return special.gammainc(shape := self._shapes(), shape * y.clip(min=0) / self._means)

    def _survivals(self, y: np.ndarray) -> np.ndarray:
        return special.gammaincc(shape := self._shapes(), shape * y.clip(min=0) / self._means)

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        return np.maximum(rng.gamma(shape := self._shapes(), self._means / shape), TINY)


class Gamma(Amounts):
    """The output gives the log mean, and the noise parameter the log coefficient of variation."""

    name = "gamma"

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        (shape, by_noise), logarithm = _shape(noise, constants), log_mean(f[0], constants)
        ratio = y / exp(logarithm)
        loss = shape * (logarithm + ratio)
        return loss, (constants[SPREAD] * shape * (1 - ratio),), loss * by_noise

    @staticmethod
    @formula
    def normaliser(y: Any, noise: Any, constants: Any) -> tuple[Any, Any]:
        (shape, by_noise), log_y = _shape(noise, constants), log(clip(y, 1e-40, math.inf))
        both = log(shape) + log_y
        return lgamma(shape) - shape * both + log_y, shape * (digamma(shape) - both - 1) * by_noise

    @staticmethod
    @formula
    def censored(y: Any, upper: Any, f: Any, noise: Any, constants: Any) -> Terms:
        (shape, by_noise), inverse = _shape(noise, constants), exp(-log_mean(f[0], constants))
        low, high = clip(y * inverse, 1e-200, 1e200), clip(upper * inverse, 1e-200, 1e200)
        log_mass = _log_mass(shape, low, high)
        front = shape * log(shape) - lgamma(shape) - log_mass
        by_mean = exp(front + shape * (log(high) - high)) - exp(front + shape * (log(low) - low))
        by_shape = (log_mass - _log_mass(shape * math.exp(NUDGE), low, high)) / NUDGE
        return -log_mass, (constants[SPREAD] * by_mean,), by_shape * by_noise

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        information = 1 / (free_variance(noise) + self.tensors["constants"][FLOOR])
        return information.expand_as(self._blocks(outputs)[0])

    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        means, epistemic = self._moments(mean, variance)
        return GammaMixture(means, epistemic, self._dispersion(noise) * (means**2 + epistemic))
