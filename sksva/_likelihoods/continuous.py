"""Likelihoods for real targets.

The noise variance is exp(2 s) plus a floor, ``constants``, where s is a free parameter
or a second output.
"""

from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from .._kernels import codes
from .._kernels.constants import (
    HALF_LOG_TWO_PI,
    MAX_LOG,
    MIN_VARIANCE_SHARE,
    T_DOF,
    T_LOG_CONSTANT,
    T_PRECISIONS,
    T_WEIGHTS,
)
from .._predictive.mixtures import ContinuousMixture
from .base import Likelihood, Loss, Tilt


def _free_variance(log_std: Tensor) -> Tensor:
    return (2 * log_std).clamp(-MAX_LOG, MAX_LOG).exp()


def _mixture_tilt(error: Tensor, variances: Tensor, weights: Tensor) -> tuple[Tilt, Tensor]:
    """Tilt by Gaussians along the last axis, and return their posterior shares too."""
    precisions = 1 / variances
    logs = weights.log() + 0.5 * (precisions.log() - error[..., None] ** 2 * precisions)
    shares = logs.softmax(dim=-1)
    first = (shares * precisions).sum(dim=-1)
    spread = (shares * precisions**2).sum(dim=-1) - first**2
    log_z = (logs.logsumexp(dim=-1) - HALF_LOG_TWO_PI).sum(dim=-1)
    return Tilt(log_z, error * first, first - error**2 * spread), shares


class _Continuous(Likelihood):
    scales_targets = True
    dof: ClassVar[float] = np.inf

    @classmethod
    def for_targets(cls, mean: np.ndarray, std: np.ndarray, step: np.ndarray) -> Self:
        return cls((1e-4 * np.where(std > 0, std, 1)) ** 2)

    def _penalty(self, square: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the loss of a squared standard residual, and twice its derivative."""
        return 0.5 * square + HALF_LOG_TWO_PI, 1.0

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        free = _free_variance(noise)
        variance = free + self.tensors["constants"]
        error = outputs - y
        square = error**2 / variance
        penalty, trust = self._penalty(square)
        return Loss(
            (penalty + 0.5 * variance.log()).sum(dim=-1),
            trust * error / variance,
            (1 - trust * square) * free / variance,
        )

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        share = 1 - 2 / (self.dof + 3)
        variance = _free_variance(noise) + self.tensors["constants"]
        return (share / variance).expand_as(outputs)

    def predictive(
        self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray
    ) -> ContinuousMixture:
        square = np.exp((2 * noise).clip(-MAX_LOG, MAX_LOG)) + self.constants
        zeros = np.zeros_like(mean)
        return ContinuousMixture(
            mean,
            zeros if variance is None else variance,
            zeros + square / (1 - 2 / self.dof),
            np.full(self.n_targets, self.dof),
        )


class Gaussian(_Continuous):
    """Constant Gaussian noise. A filter keeps a Gamma (a, b) over its precision."""

    name = "gaussian"
    code = codes.GAUSSIAN
    has_noise = True

    def known_noise(self, std: np.ndarray) -> np.ndarray:
        return np.log(std).astype(np.float32)

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        a, b = noise.unbind(dim=1)
        error = y - mean
        precisions = [1 / (variance + b / (a - 1 + k)) for k in range(3)]
        z0, z1, z2 = (0.5 * (p.log() - error**2 * p) for p in precisions)
        first, second = (z1 - z0).exp(), (z2 - z1).exp()
        gap = second * (a + 1) - first * a
        new = torch.stack([first * a / gap, b / gap], dim=-1)
        valid = (new[..., :1] > 1) & (new[..., 1:] > 0)
        valid = valid & new.isfinite().all(dim=-1, keepdim=True)
        change = torch.where(valid, new - noise, 0.0)
        log_z = (z0 - HALF_LOG_TWO_PI).sum(dim=-1)
        return Tilt(log_z, error * precisions[0], precisions[0], change)

    def initial_belief(self, published: bool) -> np.ndarray:
        return np.tile([6.0, 6.0] if published else [3.0, 0.5], (self.n_targets, 1))

    def absorb(self, belief: Tensor, evidence: Tensor, share: Tensor) -> None:
        new = belief + (share[..., None] * evidence).sum(dim=0)
        belief.copy_(torch.where((new[:, :1] > 1) & (new[:, 1:] > 0), new, belief))

    def forget(self, belief: np.ndarray, keep: float) -> None:
        # The expected variance b / (a - 1) stays, and only the confidence in it falls.
        a = belief[:, 0].copy()
        belief[:, 0] = np.minimum(a, 3 + keep * (a - 3))
        belief[:, 1] = np.maximum(belief[:, 1] / (a - 1), self.constants)
        belief[:, 1] *= belief[:, 0] - 1

    def believed_noise(self, belief: np.ndarray) -> np.ndarray:
        return 0.5 * np.log(belief[..., 1] / (belief[..., 0] - 1))


class Heteroscedastic(_Continuous):
    """Gaussian noise whose log standard deviation is a second output per target."""

    name = "heteroscedastic"
    code = codes.HETEROSCEDASTIC
    outputs_per_target = 2

    @classmethod
    def for_targets(cls, mean: np.ndarray, std: np.ndarray, step: np.ndarray) -> Self:
        # Rounding to a step has variance step**2 / 12. With less noise than that, a
        # network can put spikes on a target's few values.
        return cls((1e-3 * np.where(std > 0, std, 1)) ** 2 + step**2 / 12)

    def warm_up(self) -> Gaussian:
        # Free from the start, the noise would explain away whatever is hard to fit.
        return Gaussian(self.constants)

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        mean, log_std = outputs.chunk(2, dim=-1)
        value, by_mean, by_log_std = super().loss(mean, y, log_std)
        assert by_log_std is not None
        return Loss(value, torch.cat([by_mean, by_log_std], dim=-1))

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return super().curvature(*outputs.chunk(2, dim=-1))

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        (mean, level), (variance, doubt) = mean.chunk(2, -1), variance.chunk(2, -1)
        nodes, std = self.tensors["nodes"], doubt.sqrt()
        free = _free_variance(level[..., None] + std[..., None] * nodes)
        variances = (variance + self.tensors["constants"])[..., None] + free
        tilt, shares = _mixture_tilt(y - mean, variances, self.tensors["weights"])
        shift = shares @ nodes
        left = (shares @ nodes**2 - shift**2).clamp(min=MIN_VARIANCE_SHARE)
        g = torch.cat([tilt.g, shift / std], dim=-1)
        return Tilt(tilt.log_z, g, torch.cat([tilt.c, (1 - left) / doubt], dim=-1))

    def predictive(
        self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray
    ) -> ContinuousMixture:
        n = self.n_targets
        # The network extrapolates the log noise linearly. Far from the data that would
        # make it astronomical, so it stops at ten times the target's own spread.
        ceiling = 0.5 * np.log(self.constants) + np.log(1e4)
        if variance is None:
            return super().predictive(mean[..., :n], None, np.minimum(mean[..., n:], ceiling))
        level = np.minimum(mean[..., n:] + variance[..., n:], ceiling)
        return super().predictive(mean[..., :n], variance[..., :n], level)


class StudentT(_Continuous):
    """Student-t noise with a constant scale and four degrees of freedom."""

    name = "student_t"
    code = codes.STUDENT_T
    has_noise = True
    expects_outliers = True
    dof = T_DOF
    tables: ClassVar = {"precisions": T_PRECISIONS, "weights": T_WEIGHTS}

    def _penalty(self, square: Tensor) -> tuple[Tensor, Tensor]:
        value = 0.5 * (T_DOF + 1) * (square / T_DOF).log1p() - T_LOG_CONSTANT
        return value, (T_DOF + 1) / (T_DOF + square)

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        free, factors = _free_variance(noise[:, 0]), 1 / self.tensors["precisions"]
        scale = free + self.tensors["constants"]
        variances = variance[..., None] + scale[:, None] * factors
        tilt, shares = _mixture_tilt(y - mean, variances, self.tensors["weights"])
        surprise = (y - mean)[..., None] ** 2 / variances - 1
        score = free * (shares * surprise * factors / variances).sum(dim=-1)
        return tilt._replace(noise_evidence=score)
