"""Shares: a beta by its mean and precision, with point masses if 0 or 1 occur."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import MAX_LOG
from .._kernels.operations import clip, digamma, lgamma, log, log1p, sigmoid
from .._predictive.inflated import Inflated
from .._predictive.mixtures import Mixture
from .base import Likelihood
from .chances import chance, event_terms, first_odds, flattening
from .normal import free_variance
from .pointwise import Pointwise, Terms
from .support import Summary, Support

# The constants. The mean's log odds are OFFSET + SPREAD * output, and the precision is
# PRECISION / (exp(2 noise) + FLOOR). The last two are added to the log odds of 0 and of 1.
FLOOR, OFFSET, SPREAD, PRECISION, AT_ZERO, AT_ONE = range(6)
EDGE = 3e-8  # float32 rounds a share that is nearer to 1 than this


@formula
def _precision(noise: Any, constants: Any) -> tuple[Any, Any]:
    """Return a + b, and its logarithm's slope by the noise parameter."""
    free = free_variance(noise)
    square = free + constants[FLOOR]
    return constants[PRECISION] / square, -2 * free / square


@formula
def _odds(output: Any, constants: Any) -> Any:
    return clip(constants[OFFSET] + constants[SPREAD] * output, -MAX_LOG, MAX_LOG)


@dataclass(eq=False, repr=False)
class BetaMixture(Mixture):
    """Beta components with the given means and variances."""

    _without_evidence = (3.0, 3.0)
    _ends = (1e-9, 1 - 1e-9)

    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self._means
        precision = np.maximum(mean * (1 - mean) / (self._epistemic + self._aleatoric) - 1, 1e-3)
        return mean * precision, (1 - mean) * precision

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        (a, b), inside = self._parameters(), (y > 0) & (y < 1)
        y = np.where(inside, y, 0.5)
        value = (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b)
        return np.where(inside, value, -np.inf)

    def _cdfs(self, y: np.ndarray) -> np.ndarray:
        return special.betainc(*self._parameters(), y.clip(0, 1))

    def _from_line(self, x: np.ndarray) -> tuple[np.ndarray, Any]:
        return special.expit(x), special.expit(x) * special.expit(-x)

    def _bracket(self, level: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean = self._mean()
        width = np.minimum(self._std("total") / (mean * (1 - mean)), 2)
        guess = special.logit(mean) + width * special.ndtri(level)
        return np.full(mean.shape, -700.0), guess, np.full(mean.shape, 36.0)

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.beta(*self._parameters()).clip(1e-300, 1 - 1e-16)

    def _recalibrated(self, corrections: np.ndarray) -> Self:
        # No share can vary more than one that is always 0 or 1.
        free = super()._recalibrated(corrections)
        excess = (free._epistemic + free._aleatoric) / (0.999 * self._means * (1 - self._means))
        excess = np.maximum(excess, 1)
        return replace(
            free, _epistemic=free._epistemic / excess, _aleatoric=free._aleatoric / excess
        )


class OpenBeta(Pointwise, tag="open beta"):
    """For targets that are never 0 or 1."""

    name = "beta"
    has_noise = True
    support = Support(
        0.0,
        np.nextafter(1, 0),
        False,
        "shares between 0 and 1, since it was fitted on none at either end",
        "Fit again with such rows included.",
    )

    @classmethod
    def for_targets(cls, targets: Summary) -> Likelihood:
        mean = targets.mean.clip(1e-6, 1 - 1e-6)
        widest = mean * (1 - mean)
        spread = (targets.std / widest).clip(1e-3 if targets.complete else 1, 2)
        floor = np.full_like(mean, 1e-6)
        return cls(np.column_stack([floor, special.logit(mean), spread, 1 / (widest * spread**2)]))

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        (precision, by_noise), odds = _precision(noise, constants), _odds(f[0], constants)
        a, b, y = precision * sigmoid(odds), precision * sigmoid(-odds), clip(y, 1e-40, 1 - EDGE)
        log_y, log_rest = log(y), log1p(-y)
        by_a, by_b = digamma(a) - log_y, digamma(b) - log_rest
        loss = lgamma(a) + lgamma(b) - (a - 1) * log_y - (b - 1) * log_rest
        by_mean = constants[SPREAD] * a * b / precision * (by_a - by_b)
        return loss, (by_mean,), (a * by_a + b * by_b) * by_noise

    @staticmethod
    @formula
    def normaliser(y: Any, noise: Any, constants: Any) -> tuple[Any, Any]:
        precision, by_noise = _precision(noise, constants)
        return -lgamma(precision), -precision * digamma(precision) * by_noise

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return _odds(self._blocks(outputs)[0], self.tensors["constants"]).sigmoid()

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        constants, mean = self.tensors["constants"], OpenBeta.link(self, outputs, noise)
        mean, precision = mean.clamp(1e-6, 1 - 1e-6), _precision(noise, constants)[0]
        a, b = precision * mean, precision * (1 - mean)
        slope = constants[SPREAD] * a * b / precision
        return slope**2 * (torch.polygamma(1, a) + torch.polygamma(1, b))

    def _lines(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset and the factor that turn each output into log odds."""
        offsets = self.table[:, [OFFSET, *range(AT_ZERO, self.table.shape[1])]].T.ravel()
        return offsets, np.append(self.table[:, SPREAD], np.ones(self.n_outputs - self.n_targets))

    def keep_mean(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        offset, factor = self._lines()
        return ((offset + factor * mean) * flattening(factor**2 * variance) - offset) / factor

    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        offset, factor = self._lines()
        chances = chance(offset + factor * mean, None if variance is None else factor**2 * variance)
        share, *masses = (
            type(chances)(*parts)
            for parts in zip(
                *(np.split(v, self.outputs_per_target, -1) for v in chances), strict=True
            )
        )
        free = np.exp((2 * noise).clip(-MAX_LOG, MAX_LOG))
        precision = self.table[:, PRECISION] / (free + self.table[:, FLOOR])
        aleatoric = (share.mean * (1 - share.mean) - share.variance) / (1 + precision)
        inner = BetaMixture(share.mean, share.variance, aleatoric)
        return Inflated.of(inner, *masses) if masses else inner


_inner_terms, _inner_normaliser = OpenBeta.terms, OpenBeta.normaliser


class Beta(OpenBeta):
    """Two more outputs are the log odds of 0, and of 1 where it is not 0."""

    name = "beta"
    outputs_per_target = 3
    support = Support(
        0.0,
        1.0,
        text="shares from 0 to 1",
        remedy="Divide percentages by 100, or use likelihood='auto'.",
    )

    @classmethod
    def for_targets(cls, targets: Summary) -> Likelihood:
        inner = OpenBeta.for_targets(targets.between_atoms(at_one=True))
        if targets.complete and not (targets.zeros + targets.ones).any():
            return inner
        shares = targets.zeros, targets.ones / np.maximum(1 - targets.zeros, 1e-12)
        return cls(
            np.column_stack([inner.table, *(first_odds(s, targets.complete) for s in shares)])
        )

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        zero, by_zero = event_terms(y <= 0, f[1] + constants[AT_ZERO])
        one, by_one = event_terms(y >= 1, f[2] + constants[AT_ONE])
        (loss, (by_mean,), by_noise), inside = _inner_terms(y, f, noise, constants), y * (1 - y) > 0
        positive = y > 0
        slopes = inside * by_mean, by_zero, positive * by_one
        return zero + positive * one + inside * loss, slopes, inside * by_noise

    @staticmethod
    @formula
    def normaliser(y: Any, noise: Any, constants: Any) -> tuple[Any, Any]:
        (loss, by_noise), inside = _inner_normaliser(y, noise, constants), y * (1 - y) > 0
        return inside * loss, inside * by_noise

    def _masses(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        (_, zero, one), constants = self._blocks(outputs), self.tensors["constants"]
        return (zero + constants[AT_ZERO]).sigmoid(), (one + constants[AT_ONE]).sigmoid()

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        zero, one = self._masses(outputs)
        return (1 - zero) * (one + (1 - one) * super().link(outputs, noise))

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        zero, one = self._masses(outputs)
        return (1 - zero) * (1 - one) * super().curvature(outputs, noise)
