"""Likelihoods for counts. The log rate is the output plus an offset, ``constants``."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .._kernels import codes
from .._kernels.constants import MAX_LOG, NEWTON_STEPS
from .._predictive.mixtures import CountMixture
from .base import Likelihood, Loss, Tilt

# Of the log rate, in a prediction. With more, the matching negative binomial would put
# nearly all its mass at zero, and the most doubtful rows would get the narrowest intervals.
MAX_LOG_VARIANCE = 2.0
OVERDISPERSED = 2.0


def _size(log_dispersion: Tensor) -> Tensor:
    return (-log_dispersion.clamp(-MAX_LOG / 2, MAX_LOG / 2)).exp()


class _Counts(Likelihood):
    @classmethod
    def for_targets(cls, mean: np.ndarray, std: np.ndarray, step: np.ndarray) -> Self:
        return cls(np.log(np.maximum(mean, 0.01)))

    @classmethod
    def check_targets(cls, y: np.ndarray) -> None:
        if (y < 0).any():
            raise ValueError(
                f"likelihood={cls.name!r} needs counts, but y has negative values, down "
                f"to {y.min():g}. Correct them, or use likelihood='gaussian'."
            )

    @abstractmethod
    def _terms(self, y: Tensor, log_rate: Tensor, size: Tensor) -> tuple[Tensor, ...]:
        """Return ln p(y), its slope in the log rate, and its negated second slope."""

    def _dispersion_slope(self, y: Tensor, log_rate: Tensor, size: Tensor) -> Any:
        return None

    def _log_rate(self, outputs: Tensor) -> Tensor:
        return (outputs + self.tensors["constants"]).clamp(-MAX_LOG, MAX_LOG)

    def link(self, outputs: Tensor) -> Tensor:
        return self._log_rate(outputs).exp()

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        # The terms of a large count cancel in float32.
        y, log_rate, size = (y.double(), self._log_rate(outputs).double(), _size(noise.double()))
        value, slope, _ = self._terms(y, log_rate, size)
        by_noise = self._dispersion_slope(y, log_rate, size)
        by_noise = None if by_noise is None else -by_noise.to(outputs.dtype)
        return Loss(-value.sum(dim=-1), -slope.to(outputs.dtype), by_noise)

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        log_rate = self._log_rate(outputs)
        return self._terms(log_rate.exp(), log_rate, _size(noise))[2]

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        """Integrate around the tilted mode: a large count is far narrower than N(m, v)."""
        mean, size = mean + self.tensors["constants"], _size(noise[:, 0])
        peak = (y + 0.5).log()
        pull = variance * self._terms(y + 0.5, peak, size)[2]
        mode = (mean + pull * peak) / (1 + pull)
        for _ in range(NEWTON_STEPS):
            _, slope, curvature = self._terms(y, mode.clamp(-MAX_LOG, MAX_LOG), size)
            precision = curvature + 1 / variance
            mode = mode + ((slope - (mode - mean) / variance) / precision).clamp(-2, 2)
        nodes, width = self.tensors["nodes"][:, None, None], precision.rsqrt()
        points = mode + width * nodes
        logs = self._terms(y, points.clamp(-MAX_LOG, MAX_LOG), size)[0]
        logs = logs + 0.5 * (nodes**2 - (points - mean) ** 2 / variance)
        logs = logs + self.tensors["weights"].log()[:, None, None]
        shares = logs.softmax(dim=0)
        shift = (shares * nodes).sum(dim=0)
        left = ((shares * nodes**2).sum(dim=0) - shift**2) / precision
        # The expected score under the tilted distribution, by a two-point rule.
        ends = torch.stack([mode - left.sqrt(), mode + left.sqrt()])
        scores = self._dispersion_slope(y, ends.clamp(-MAX_LOG, MAX_LOG), size)
        return Tilt(
            (logs.logsumexp(dim=0) + (width * variance.rsqrt()).log()).sum(dim=-1),
            (mode + width * shift - mean) / variance,
            (1 - left / variance) / variance,
            None if scores is None else scores.mean(dim=0),
        )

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


class Poisson(_Counts):
    """Counts whose variance is their mean."""

    name = "poisson"
    code = codes.POISSON

    def _terms(self, y: Tensor, log_rate: Tensor, size: Tensor) -> tuple[Tensor, ...]:
        rate = log_rate.exp()
        return y * log_rate - rate - (y + 1).lgamma(), y - rate, rate

    def complaint(
        self, predict: Callable[[], np.ndarray], y: np.ndarray, weight: np.ndarray
    ) -> str:
        rate = predict()
        ratio = np.max((weight @ (y - rate) ** 2) / (weight @ rate))
        if ratio <= OVERDISPERSED * (1 + np.sqrt(8 / len(y))):
            return ""
        return (
            f"The counts are overdispersed: they vary {ratio:.1f} times as much as a "
            "Poisson allows, so its intervals cannot be trusted. Use "
            f"likelihood={NegativeBinomial.name!r}."
        )


class NegativeBinomial(_Counts):
    """Counts with variance mean + d * mean**2. The noise parameter is ln d."""

    name = "negative_binomial"
    code = codes.NEGATIVE_BINOMIAL
    has_noise = True

    def _terms(self, y: Tensor, log_rate: Tensor, size: Tensor) -> tuple[Tensor, ...]:
        rate = log_rate.exp()
        share = rate / (rate + size)
        choose = (y + size).lgamma() - size.lgamma() - (y + 1).lgamma()
        value = choose + y * (log_rate - size.log()) - (y + size) * (rate / size).log1p()
        return value, y - (y + size) * share, (y + size) * share * (1 - share)

    def _dispersion_slope(self, y: Tensor, log_rate: Tensor, size: Tensor) -> Tensor:
        rate = log_rate.exp()
        gammas = (y + size).digamma() - size.digamma()
        return -size * (gammas - (rate / size).log1p() + (rate - y) / (rate + size))
