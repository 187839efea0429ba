"""How the outputs go on where the inputs were clipped, beyond their training range."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._predictive.posterior import Outputs, fixed_draws
from .base import Moments, Query, Role, Term

# A slope is followed as far as its square exceeds so many times its variance, over the rows and
# over the posterior.
SUPPORT = 10.0
LEAST_ERROR = 0.1  # of a slope: no number of rows shows that a line goes on
FARTHEST = 80.0  # standard deviations beyond the rows, from which a cell is more likely an error
UNKNOWN_SLOPE = 0.5  # the std of an output's slope, where no direct layer has measured it


class _Beyond(Term):
    name, role = "extrapolation", Role.BEYOND

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        if query.excess is None:
            return functions
        mean, variance, novelty, *_ = self.moments(query, None)
        normals = fixed_draws(len(functions.mean), 1, 1, seed=1)
        change = mean + normals * np.sqrt(variance + novelty)
        return functions.plus(change + np.zeros(query.likelihood.n_targets))


@dataclass(frozen=True)
class UnknownSlopes(_Beyond, tag="unknown slopes"):
    """Follows no input, and is as unsure along each."""

    def moments(self, query: Query, centre: Any) -> Moments:
        if query.excess is None:
            return Moments()
        return Moments(variance=UNKNOWN_SLOPE**2 * (query.excess**2).sum(axis=1)[:, None])


@dataclass(frozen=True)
class Extrapolation(_Beyond, tag="extrapolation"):
    """Each output's slope along each input beyond the training rows, shaped (inputs, targets)."""

    slopes: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(
        cls, slopes: np.ndarray, information: np.ndarray, inverse_scales: np.ndarray
    ) -> "Extrapolation":
        """Summarise derivatives shaped (rows, inputs, targets).

        ``information`` (inputs, targets) is the rows' Fisher information about a straight line's
        slopes. The prior std of each is its input's inverse length scale.
        """
        mean, errors = (
            slopes.mean(axis=0),
            1 / (information + 1 / (inverse_scales[:, None] ** 2 + 1e-300)),
        )
        # Slopes vary by chance too, and an input that shows none is as likely to have none at all.
        bending = (slopes.var(axis=0) - 1 / (information + 1e-300)).clip(min=0)
        spread = bending + errors * special.expit(mean**2 / (2 * errors))
        followed = mean**3 / (mean**2 + SUPPORT * spread)
        return cls(followed, spread + (mean - followed) ** 2 + (LEAST_ERROR * mean) ** 2)

    def moments(self, query: Query, centre: Any) -> Moments:
        if query.excess is None:
            return Moments()
        excess = query.excess[:, : len(self.slopes)]  # a stream's later inputs are only indicators
        trusted = excess / (1 + ((excess / FARTHEST) ** 2) ** 2)
        ignored = (excess - trusted) ** 2 @ self.slopes**2
        return Moments(trusted @ self.slopes, novelty=excess**2 @ self.variances + ignored)
