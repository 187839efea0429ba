"""What the likelihoods for classes share. ``y`` holds each row's class number, in one column."""

import math

import numpy as np
from torch import Tensor

from .._predictive.classes import ClassDistribution, fixed_normals
from .base import Likelihood

N_DRAWS = 64  # of Gaussian outputs in a prediction, shared among the components


class Classes(Likelihood):
    """A likelihood whose outputs give class probabilities."""

    classifies = True

    def _log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def predictive(
        self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray
    ) -> ClassDistribution:
        if variance is not None:
            n_components, _, n_outputs = mean.shape
            n_draws = max(math.ceil(N_DRAWS / n_components), 2)
            normals = fixed_normals(n_components, n_draws, n_outputs)
            mean = mean[:, None] + np.sqrt(variance)[:, None] * normals
            mean = mean.reshape(n_components * n_draws, -1, n_outputs)
        return ClassDistribution._from_draws(self._log_probabilities(mean))

    def error(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Tensor:
        return (self.link(outputs, noise).argmax(dim=-1) != y[:, 0]).to(outputs.dtype)
