"""What the likelihoods for classes share.

A softmax has one column of ``y``, the class's number. The others have a 0 or 1 for each output.
"""

import math

import numpy as np
from torch import Tensor

from .._kernels.compile import helper
from .._predictive.classes import ClassDistribution, fixed_normals
from .._predictive.labels import LabelDistribution
from .base import Likelihood

N_DRAWS = 64  # of Gaussian outputs in a prediction, shared among the components


@helper
def offset_label(y: np.ndarray, ends: np.ndarray) -> int:
    """Add one row's offsets, if it has any, to a filter's means, and return its class."""
    for output in range(y.size - 2):
        ends[0, output] += y[2 + output]
    return int(y[0])


class Classes(Likelihood):
    """A likelihood whose outputs give class probabilities."""

    classifies = True

    def _log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Return a last axis of classes. Unless this is a softmax, each output has its own two."""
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
        logs = self._log_probabilities(mean)
        if self.has_labels:
            return LabelDistribution._from_draws(logs)
        return ClassDistribution._from_draws(logs if self.is_softmax else logs[..., 0, :])

    def with_offset(self, outputs: Tensor, y: Tensor) -> Tensor:
        return outputs if y.shape[-1] <= self.n_targets else outputs + y[..., -self.n_targets :]

    def error(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Tensor:
        outputs = self.with_offset(outputs, y)
        best = outputs.argmax(dim=-1, keepdim=True) if self.is_softmax else outputs > 0
        return (best != y[:, : best.shape[-1]]).to(outputs.dtype).mean(dim=-1)
