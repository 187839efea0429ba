"""Amounts that are often zero: a point mass there, and a gamma for the rest."""

from typing import Any

import numpy as np
from torch import Tensor

from .._kernels.compile import formula
from .._predictive.inflated import Inflated
from .base import Likelihood
from .chances import chance, event_terms, first_odds, flattening
from .gamma import Gamma
from .pointwise import Terms
from .support import Summary, Support

ODDS = 4  # the constant that is added to the second output, the log odds of a zero
_gamma_terms, _gamma_normaliser = Gamma.terms, Gamma.normaliser


class Hurdle(Gamma):
    """The first output gives the mean of the positive part, and the second the chance of zero."""

    name = "hurdle"
    outputs_per_target = 2
    takes_censoring = False
    support = Support(
        0.0, np.inf, text="amounts of zero or more", remedy="Correct it, or use likelihood='auto'."
    )

    @classmethod
    def for_targets(cls, targets: Summary) -> Likelihood:
        positive = super().for_targets(targets.between_atoms(at_one=False))
        return cls(np.column_stack([positive.table, first_odds(targets.zeros, targets.complete)]))

    @staticmethod
    @formula
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        loss, by_odds = event_terms(y <= 0, f[1] + constants[ODDS])
        (amount, (by_mean,), by_noise), positive = _gamma_terms(y, f, noise, constants), y > 0
        return loss + positive * amount, (positive * by_mean, by_odds), positive * by_noise

    @staticmethod
    @formula
    def normaliser(y: Any, noise: Any, constants: Any) -> tuple[Any, Any]:
        (loss, by_noise), positive = _gamma_normaliser(y, noise, constants), y > 0
        return positive * loss, positive * by_noise

    def _positive(self, outputs: Tensor) -> Tensor:
        return (-self._blocks(outputs)[1] - self.tensors["constants"][ODDS]).sigmoid()

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return self._positive(outputs) * self._exact_mean(outputs)

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return self._positive(outputs) * super().curvature(outputs, noise)

    def keep_mean(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        mean, n, first = super().keep_mean(mean, variance), self.n_targets, self.table[:, ODDS]
        mean[..., n:] = (mean[..., n:] + first) * flattening(variance[..., n:]) - first
        return mean

    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        n = self.n_targets
        zero = chance(
            mean[..., n:] + self.table[:, ODDS], None if variance is None else variance[..., n:]
        )
        return Inflated.of(super().predictive(mean, variance, noise), zero)
