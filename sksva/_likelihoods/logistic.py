"""Two classes, for the gradient-based families."""

from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.operations import sigmoid, softplus
from .classes import Classes
from .pointwise import Pointwise, Terms


class Logistic(Classes, Pointwise):
    """Each output is the log odds of the second class, or of one of several labels."""

    name = "logistic"
    needs_float64 = False

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        sign = 1.0 - 2.0 * y
        return softplus(sign * f[0]), (sign * sigmoid(sign * f[0]),), 0.0

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return outputs.sigmoid() * (-outputs).sigmoid()

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return torch.cat([-outputs, outputs], dim=-1).sigmoid()

    def _log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return special.log_expit(np.stack([-outputs, outputs], -1))
