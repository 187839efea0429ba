"""Any number of classes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._kernels.compile import helper
from .._kernels.special import ZERO, exp32, f32
from .._predictive.classes import log_softmax
from .base import Loss, Tilt
from .classes import Classes, offset_label


@helper
def _softmax_loss(
    outputs: np.ndarray, y: np.ndarray, weight: np.ndarray, slopes: np.ndarray
) -> float:
    n_classes, n_rows = outputs.shape
    total = 0.0
    for label in range(len(y) - 2):  # the offsets, if any
        for row in range(n_rows):
            outputs[label, row] += y[2 + label, row]
    for row in range(n_rows):
        largest = outputs[0, row]
        for label in range(1, n_classes):
            largest = max(largest, outputs[label, row])
        for label in range(n_classes):
            outputs[label, row] -= largest
    for label in range(n_classes):
        for row in range(n_rows):
            slopes[label, row] = exp32(outputs[label, row])
    for row in range(n_rows):
        partition = ZERO
        for label in range(n_classes):
            partition += slopes[label, row]
        factor = weight[row] / partition
        for label in range(n_classes):
            slopes[label, row] *= factor
        observed = int(y[0, row])
        slopes[observed, row] -= weight[row]
        total += weight[row] * (math.log(partition) - outputs[observed, row])
    return total


@helper
def _softmax_tilt(label: int, ends: np.ndarray, draws: np.ndarray, samples: np.ndarray) -> float:
    """Tilt by a softmax, through reparameterised draws shaped (classes, samples)."""
    n_classes, n_samples = draws.shape
    largest, partition = samples[n_classes], samples[n_classes + 1]
    importance = samples[n_classes + 2]
    largest[:] = f32(-np.inf)
    partition[:] = ZERO
    for k in range(n_classes):
        mean, std = f32(ends[0, k]), f32(math.sqrt(ends[1, k]))
        for s in range(n_samples):
            logit = mean + std * draws[k, s]
            samples[k, s] = logit
            largest[s] = logit if logit > largest[s] else largest[s]
    best = f32(-np.inf)
    for s in range(n_samples):
        importance[s] = samples[label, s] - largest[s]
        best = max(best, importance[s])
    for k in range(n_classes):
        for s in range(n_samples):
            samples[k, s] = exp32(samples[k, s] - largest[s])
            partition[s] += samples[k, s]
    total = ZERO
    for s in range(n_samples):
        partition[s] = f32(1) / partition[s]
        importance[s] = exp32(importance[s] - best) * partition[s]
        total += importance[s]
    for k in range(n_classes):
        observed = f32(k == label)
        first = second = ZERO
        for s in range(n_samples):
            pull = importance[s] * (observed - samples[k, s] * partition[s])
            first += pull
            second += pull * draws[k, s]
        ends[2, k] = first / total
        ends[3, k] = ends[2, k] ** 2 - second / (total * math.sqrt(ends[1, k]))
    return math.log(total / n_samples) + float(best)


@helper
def _log_bound(label: int, ends: np.ndarray) -> float:
    n_classes = ends.shape[1]
    largest, partition = -math.inf, 0.0
    for k in range(n_classes):
        largest = max(largest, ends[0, k] + 0.5 * ends[1, k])
    for k in range(n_classes):
        ends[3, k] = math.exp(ends[0, k] + 0.5 * ends[1, k] - largest)
        partition += ends[3, k]
    for k in range(n_classes):
        probability = ends[3, k] / partition
        ends[2, k] = (k == label) - probability
        ends[3, k] = ends[2, k] ** 2 + probability
    return ends[0, label] - largest - math.log(partition)


class Softmax(Classes):
    """Any number of classes. A filter estimates Z from reparameterised draws."""

    name = "softmax"
    is_softmax = tilt_is_stochastic = True

    def _indicator(self, y: Tensor) -> Tensor:
        classes = torch.arange(self.n_targets, device=y.device)
        return (y[..., :1] == classes).to(y.dtype)

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        logs, observed = self.with_offset(outputs, y).log_softmax(dim=-1), self._indicator(y)
        return Loss(-(logs * observed).sum(dim=-1), logs.exp() - observed)

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        probabilities = self.link(outputs, noise)
        return probabilities * (1 - probabilities)

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        std, observed = variance.sqrt(), self._indicator(y)[..., None]
        logs = (self.with_offset(mean, y)[..., None] + std[..., None] * draws).log_softmax(dim=1)
        fits = (logs * observed).sum(dim=1, keepdim=True)
        pulls = fits.softmax(dim=-1) * (observed - logs.exp())
        g = pulls.sum(dim=-1)
        log_z = fits.logsumexp(dim=(1, 2)) - math.log(draws.shape[-1])
        return Tilt(log_z, g, g**2 - (pulls * draws).sum(dim=-1) / std)

    @classmethod
    def loss_loop(cls) -> Callable[..., float]:
        def loop(
            _: Any, outputs: Any, y: Any, weight: Any, noise: Any, slopes: Any, __: Any
        ) -> float:
            return _softmax_loss(outputs, y, weight, slopes)

        return loop

    @classmethod
    def tilt_loop(cls) -> Callable[..., float]:
        def loop(
            _: Any, y: Any, share: float, noise: Any, ends: Any, draws: Any, __: Any, samples: Any
        ) -> float:
            return _softmax_tilt(offset_label(y, ends), ends, draws, samples)

        return loop

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return outputs.softmax(dim=-1)

    def _log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return log_softmax(outputs)


class SoftmaxLogBound(Softmax):
    """A softmax that a filter trains through ln Z >= y.m - lse(m + v / 2)."""

    name = "softmax_log_bound"
    tilt_is_stochastic = False

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        mean = self.with_offset(mean, y)
        shifted, observed = mean + variance / 2, self._indicator(y)
        probabilities = shifted.softmax(dim=-1)
        bound = (mean * observed).sum(dim=-1) - shifted.logsumexp(dim=-1)
        g = observed - probabilities
        return Tilt(bound, g, g**2 + probabilities)

    @classmethod
    def tilt_loop(cls) -> Callable[..., float]:
        def loop(
            _: Any, y: Any, share: float, noise: Any, ends: Any, draws: Any, __: Any, samples: Any
        ) -> float:
            return _log_bound(offset_label(y, ends), ends)

        return loop
