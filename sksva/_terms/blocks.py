"""The dense blocks: fixed features of the inputs, on which ``linear`` has a posterior."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._engines.choice import COMPILES
from .._kernels.prediction import cosines
from .._model.storage import Stored

N_UNITS = 96
# Each factor on the inverse length scales, and its share of so many units. A clean, gentle function
# wants the first, and many rows resolve the last.
SCALES = {1 / 3: 1 / 3, 1.0: 1.0, 3.0: 1.0}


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
class Smooth(Stored, tag="smooth"):
    """Cosines of random projections, whose weighted sum is a draw from a Gaussian process.

    These are the random Fourier features of Rahimi and Recht (2007).
    """

    positions: np.ndarray
    directions: np.ndarray  # (positions, units)
    phases: np.ndarray

    @classmethod
    def draw(
        cls,
        positions: np.ndarray,
        inverse_scales: np.ndarray,
        share: float,
        rng: np.random.Generator,
    ) -> "Smooth":
        """Return the Fourier features of a Gaussian kernel with these inverse length scales."""
        directions = inverse_scales[:, None] * rng.standard_normal(
            (len(inverse_scales), round(share * N_UNITS))
        )
        phases = rng.uniform(0, 2 * np.pi, directions.shape[1])
        return cls(positions, directions.astype(np.float32), phases)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.phases)

    def _angles(self, x: Any) -> Any:
        return x[:, self.positions] @ self.directions + self.phases

    def features(self, x: Any) -> Any:
        """Return the features of some rows' inputs."""
        angles = self._angles(x)
        if COMPILES and isinstance(angles, np.ndarray):
            cosines((angles := np.ascontiguousarray(angles)).reshape(-1))
            return angles
        return np.cos(angles)

    def slopes(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the derivatives of one output of cosines by the inputs, at each row."""
        slopes = np.zeros(x.shape)
        slopes[:, self.positions] = -(np.sin(self._angles(x)) * weights) @ self.directions.T
        return slopes
