"""Counts whose variance is their mean."""

from typing import Any

import numpy as np
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.operations import exp, lgamma
from .counts import Counts, log_rate
from .pointwise import Terms

OVERDISPERSED = 2.0  # times the variance, at which a 90% interval covers only 75%


class Poisson(Counts):
    """There is no noise parameter."""

    name = "poisson"

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        logarithm = log_rate(f[0], constants)
        rate = exp(logarithm)
        return rate - y * logarithm, (rate - y,), 0.0

    @staticmethod
    @formula
    def normaliser(y: Any, noise: Any, constants: Any) -> tuple[Any, Any]:
        return lgamma(y + 1.0), 0.0

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return self.link(outputs, noise)

    def complaint(self, predicted: np.ndarray, y: np.ndarray, weight: np.ndarray) -> str:
        ratio = np.max((weight @ (y - predicted) ** 2) / (weight @ predicted))
        if ratio <= OVERDISPERSED * (1 + np.sqrt(8 / len(y))):
            return ""
        return (
            f"The counts are overdispersed: they vary {ratio:.1f} times as much as a "
            "Poisson allows, so its intervals cannot be trusted. Use "
            "likelihood='negative_binomial'."
        )
