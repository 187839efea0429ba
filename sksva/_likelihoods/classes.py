"""Likelihoods for classes. ``y`` holds each row's class number, in one column."""

import math
from abc import abstractmethod

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._kernels import codes
from .._kernels.constants import HALF_LOG_TWO_PI
from .._predictive.classes import ClassDistribution, fixed_normals
from .base import Likelihood, Loss, Tilt

N_DRAWS = 64  # of Gaussian outputs in a prediction, shared among the components


class _Classes(Likelihood):
    classifies = True

    @abstractmethod
    def _log_probabilities(self, outputs: np.ndarray) -> np.ndarray: ...

    def predictive(
        self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray
    ) -> ClassDistribution:
        if variance is not None:
            n_components, n_rows, n_outputs = mean.shape
            n_draws = max(math.ceil(N_DRAWS / n_components), 2)
            normals = fixed_normals(n_components, n_draws, n_outputs)
            mean = mean[:, None] + np.sqrt(variance)[:, None] * normals
            mean = mean.reshape(-1, n_rows, n_outputs)
        return ClassDistribution._from_draws(self._log_probabilities(mean))

    def simplest(self) -> Likelihood:
        return (Logistic if self.n_targets == 1 else Softmax)(self.constants)

    def error(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (self.link(outputs).argmax(dim=-1) != y[:, 0]).to(outputs.dtype)


class Logistic(_Classes):
    """Two classes, with the second's log odds as the one output."""

    name = "logistic"
    code = codes.LOGISTIC

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        value = torch.nn.functional.softplus((1 - 2 * y) * outputs)
        return Loss(value.sum(dim=-1), outputs.sigmoid() - y)

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return outputs.sigmoid() * (-outputs).sigmoid()

    def link(self, outputs: Tensor) -> Tensor:
        return torch.cat([-outputs, outputs], dim=-1).sigmoid()

    def _log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return special.log_expit(np.concatenate([-outputs, outputs], axis=-1))


class Probit(_Classes):
    """Two classes: the sign of the output plus noise of variance ``constants``."""

    name = "probit"
    code = codes.PROBIT

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        sign, total = 2 * y - 1, variance + self.tensors["constants"]
        margin = sign * mean / total.sqrt()
        log_z = torch.special.log_ndtr(margin)
        hazard = (-0.5 * margin**2 - HALF_LOG_TWO_PI - log_z).exp()
        g, c = sign * hazard / total.sqrt(), hazard * (hazard + margin) / total
        return Tilt(log_z.sum(dim=-1), g, c)

    def link(self, outputs: Tensor) -> Tensor:
        return torch.special.ndtr(torch.cat([-outputs, outputs], dim=-1))

    def predictive(
        self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray
    ) -> ClassDistribution:
        """Take the probabilities in closed form, and only their spread from draws."""
        assert variance is not None
        std = np.sqrt(np.maximum(self.constants, 1e-12))
        drawn = super().predictive(mean / std, variance / std**2, noise)
        exact = super().predictive(mean / np.sqrt(std**2 + variance), None, noise)
        drawn._log_mean = exact._log_mean
        return drawn

    def _log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return special.log_ndtr(np.concatenate([-outputs, outputs], axis=-1))


class Softmax(_Classes):
    """Any number of classes. A filter estimates Z from reparameterised draws."""

    name = "softmax"
    code = codes.SOFTMAX
    tilt_is_stochastic = True

    def _indicator(self, y: Tensor) -> Tensor:
        classes = torch.arange(self.n_targets, device=y.device)
        return (y == classes).to(y.dtype)

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        logs, observed = outputs.log_softmax(dim=-1), self._indicator(y)
        return Loss(-(logs * observed).sum(dim=-1), logs.exp() - observed)

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        probabilities = self.link(outputs)
        return probabilities * (1 - probabilities)

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        std, observed = variance.sqrt(), self._indicator(y)[..., None]
        logs = (mean[..., None] + std[..., None] * draws).log_softmax(dim=1)
        fits = (logs * observed).sum(dim=1, keepdim=True)
        pulls = fits.softmax(dim=-1) * (observed - logs.exp())
        g = pulls.sum(dim=-1)
        log_z = fits.logsumexp(dim=(1, 2)) - math.log(draws.shape[-1])
        return Tilt(log_z, g, g**2 - (pulls * draws).sum(dim=-1) / std)

    def link(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1)

    def _log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return special.log_softmax(outputs, axis=-1)


class SoftmaxLogBound(Softmax):
    """A softmax that a filter trains through ln Z >= y.m - lse(m + v / 2)."""

    name = "softmax_log_bound"
    code = codes.SOFTMAX_LOG_BOUND
    tilt_is_stochastic = False

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        shifted, observed = mean + variance / 2, self._indicator(y)
        probabilities = shifted.softmax(dim=-1)
        bound = (mean * observed).sum(dim=-1) - shifted.logsumexp(dim=-1)
        g = observed - probabilities
        return Tilt(bound, g, g**2 + probabilities)
