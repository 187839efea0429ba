"""What the likelihoods for counts share. The log rate is the output plus a constant."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.constants import MAX_LOG
from .._kernels.operations import clip
from .._predictive.mixtures import Mixture
from .amounts import MAX_LOG_VARIANCE
from .base import Likelihood
from .pointwise import Pointwise
from .support import Summary, Support

N_TERMS = 200  # that the bulk of a row's counts may take in its CRPS


@formula
def log_rate(output: Any, constants: Any) -> Any:
    """Return the logarithm of the expected count."""
    return clip(output + constants[0], -MAX_LOG, MAX_LOG)


@dataclass(eq=False, repr=False)
class CountMixture(Mixture):
    """Negative binomial components with the given variances; Poisson is the limit."""

    _ends = (0, np.inf)

    def _given(self, means: np.ndarray) -> Self:
        excess = (self._aleatoric - self._means) * (means / self._means) ** 2
        return replace(self, _means=means, _epistemic=0 * means, _aleatoric=means + excess)

    def _is_atom(self, y: np.ndarray) -> np.ndarray:
        return np.ones(y.shape, bool)

    def _sizes(self) -> np.ndarray:
        excess = self._epistemic + (self._aleatoric - self._means)
        limit = 1e8 * np.maximum(self._means, 1)
        return self._means**2 / np.maximum(excess, self._means**2 / limit)

    def _recalibrated(self, corrections: Any) -> Self:
        # Only the variance beyond a Poisson's is free.
        aleatoric = self._means + (self._aleatoric - self._means) * corrections[1]
        return replace(self, _epistemic=self._epistemic * corrections[0], _aleatoric=aleatoric)

    def _with_noise(self, factor: Any) -> Self:
        return self._recalibrated((1.0, factor))

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        size, count = self._sizes(), np.maximum(y, 0)
        choose = -special.betaln(size, count + 1) - np.log(size + count)
        odds = self._means / size
        value = choose + count * np.log(odds) - (size + count) * np.log1p(odds)
        return np.where(y < 0, -np.inf, value)

    def _cdfs(self, y: np.ndarray) -> np.ndarray:
        size, count = self._sizes(), np.floor(y.clip(0, 1e300)) + 1
        return np.where(y < 0, 0.0, special.betainc(size, count, size / (size + self._means)))

    def _quantile(self, level: Any) -> np.ndarray:
        """Bisect over the integers."""
        low, high = self._cantelli(level)
        low, high = np.maximum(np.floor(low), 0) - 1, np.ceil(high)
        while True:
            middle = np.floor((low + high) / 2)
            undecided = (low < middle) & (middle < high)
            if not undecided.any():
                return high
            reached = self._cdf(middle) >= level
            high = np.where(undecided & reached, middle, high)
            low = np.where(undecided & ~reached, middle, low)

    def _crps(self, y: np.ndarray) -> np.ndarray:
        """Sum over the integers. Where there are very many, runs of them share a probability."""
        start, last = (self._quantile(level) for level in (1e-7, 1 - 1e-7))
        total, bulk = np.maximum(start - y, 0), self._quantile(0.99) - start
        while (running := start <= last).any():
            length = np.ceil(np.maximum(bulk, start - self._mean()) / N_TERMS).clip(min=1) * running
            chance, below = self._cdf(start + length // 2), (y - start).clip(0, length)
            total += below * chance**2 + (length - below) * (1 - chance) ** 2
            start = start + length
        return total + np.maximum(y - start, 0)

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        size = self._sizes()
        rates = np.minimum(rng.gamma(size, self._means / size), 1e18)
        return rng.poisson(rates).astype(np.float64)


class Counts(Pointwise):
    """Counts with variance mean + d * mean**2, where ln d is the noise parameter, if any."""

    takes_exposure = exponential = True
    support = Support(
        0.0,
        np.exp(MAX_LOG),
        text=f"counts, with no negative values and none above {np.exp(MAX_LOG):.0e}",
        remedy="Correct them, or use likelihood='gaussian'.",
    )

    @classmethod
    def for_targets(cls, targets: Summary) -> Likelihood:
        return cls(np.log(np.maximum(targets.mean, 0.01)))

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return log_rate(outputs, self.tensors["constants"]).exp()

    def clipped(self, mean: Any, variance: np.ndarray | None, highest: Any) -> Any:
        xp: Any = np if isinstance(highest, np.ndarray) else torch
        offset = self.constants if xp is np else self.tensors["constants"][0]
        log_variance = 0.0 if variance is None else np.minimum(variance, MAX_LOG_VARIANCE)
        excess = (mean + offset + log_variance / 2 - xp.log(highest)).clip(min=0)
        return mean - excess + xp.log1p(excess)

    def keep_mean(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return mean - np.minimum(variance, MAX_LOG_VARIANCE) / 2

    def predictive(
        self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray
    ) -> CountMixture:
        spread = 0.0 if variance is None else np.minimum(variance, MAX_LOG_VARIANCE)
        rate = np.exp((mean + self.constants + spread / 2).clip(-MAX_LOG, MAX_LOG))
        epistemic = rate**2 * np.expm1(spread)
        dispersion = np.exp(noise.clip(-MAX_LOG / 2, MAX_LOG / 2)) if self.has_noise else 0
        return CountMixture(rate, epistemic, rate + dispersion * (rate**2 + epistemic))
