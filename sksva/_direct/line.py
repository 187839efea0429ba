"""The line: the inputs themselves, and how the fit goes on beyond the training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._storage import Stored

# A slope is followed as far as its square exceeds so many times its variance, over the rows and
# over the posterior.
SUPPORT = 10.0
LEAST_ERROR = 0.1  # of a slope: no number of rows shows that a line goes on
FARTHEST = 80.0  # standard deviations beyond the rows, from which a cell is more likely an error


@dataclass(frozen=True)
class Line(Stored, tag="line"):
    """Some inputs, as they are."""

    positions: np.ndarray

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.positions)

    def features(self, x: Any) -> Any:
        """Return the features of some rows' inputs."""
        return x[:, self.positions]

    def slopes(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the derivatives of one output by the inputs, at each row."""
        slopes = np.zeros(x.shape)
        slopes[:, self.positions] = weights
        return slopes


@dataclass(frozen=True)
class Extrapolation(Stored, tag="extrapolation"):
    """Each output's slope along each input beyond the training rows, shaped (inputs, targets)."""

    slopes: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, slopes: np.ndarray, information: np.ndarray, gains: np.ndarray) -> "Extrapolation":
        """Summarise derivatives shaped (rows, inputs, targets).

        ``information`` is the rows' about a straight line's slopes, whose prior stds are the gains.
        """
        mean, errors = slopes.mean(axis=0), 1 / (information + 1 / (gains[:, None] ** 2 + 1e-300))
        # Slopes vary by chance too, and an input that shows none is as likely to have none at all.
        bending = (slopes.var(axis=0) - 1 / (information + 1e-300)).clip(min=0)
        spread = bending + errors * special.expit(mean**2 / (2 * errors))
        followed = mean**3 / (mean**2 + SUPPORT * spread)
        return cls(followed, spread + (mean - followed) ** 2 + (LEAST_ERROR * mean) ** 2)

    def __call__(self, excess: Any) -> tuple[Any, Any]:
        """Return the mean and the variance that inputs add by lying so far beyond the rows."""
        excess = excess[:, : len(self.slopes)]  # a stream's later inputs are only indicators
        trusted = excess / (1 + ((excess / FARTHEST) ** 2) ** 2)
        ignored = (excess - trusted) ** 2 @ self.slopes**2
        return trusted @ self.slopes, excess**2 @ self.variances + ignored
