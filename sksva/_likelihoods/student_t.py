"""Student-t noise, which withstands outlying targets."""

import math
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from .._kernels.compile import formula
from .._kernels.operations import log, log1p
from .base import Tilt
from .normal import LocationScale, compiled_scale_mixture, free_variance, scale_mixture_tilt
from .pointwise import Pointwise, Terms

DOF = 4.0
LOG_CONSTANT = math.lgamma((DOF + 1) / 2) - math.lgamma(DOF / 2) - math.log(DOF * math.pi) / 2
# Student-t is a Gaussian whose precision has a Gamma(dof / 2, dof / 2) factor. This is
# the trapezoid rule over that factor's logarithm.
PRECISIONS = np.exp(np.arange(-14.0, 2.5))
WEIGHTS = (PRECISIONS * np.exp(-PRECISIONS)) ** (DOF / 2)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
_absorb_score = Pointwise.absorb_score


class StudentT(LocationScale):
    """The scale is constant, and there are four degrees of freedom."""

    name = "student_t"
    has_noise = expects_outliers = True
    dof = DOF
    tables: ClassVar = {"precisions": PRECISIONS, "weights": WEIGHTS}

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        free = free_variance(noise)
        variance, error = free + constants[0], f[0] - y
        square = error * error / variance
        trust = (DOF + 1) / (DOF + square)
        loss = 0.5 * ((DOF + 1) * log1p(square / DOF) + log(variance)) - LOG_CONSTANT
        return loss, (trust * error / variance,), (1 - trust * square) * free / variance

    def _own_tilt(
        self, mean: list[Tensor], variance: list[Tensor], y: Tensor, noise: Tensor
    ) -> Tilt:
        free, factors = free_variance(noise[:, 0]), 1 / self.tensors["precisions"]
        scale, error = free + self.tensors["constants"][0], y - mean[0]
        variances = variance[0][..., None] + scale[:, None] * factors
        tilt, shares = scale_mixture_tilt(error, variances, self.tensors["weights"])
        surprise = error[..., None] ** 2 / variances - 1
        score = free * (shares * surprise * factors / variances).sum(dim=-1)
        return tilt._replace(noise_evidence=score)

    @staticmethod
    @formula
    def compiled_tilt(
        y: float, target: int, constants: Any, share: float, belief: Any, ends: Any, scratch: Any
    ) -> float:
        free, variances, shares = free_variance(belief[0]), scratch[0], scratch[1]
        for node in range(PRECISIONS.size):
            variances[node] = ends[1, target] + (free + constants[0]) / PRECISIONS[node]
        log_z, score = compiled_scale_mixture(y, target, WEIGHTS, ends, scratch), 0.0
        for node in range(PRECISIONS.size):
            surprise = (y - ends[0, target]) ** 2 / variances[node] - 1.0
            score += shares[node] * surprise / (PRECISIONS[node] * variances[node])
        _absorb_score(belief, score * free, share)
        return log_z
