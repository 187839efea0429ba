"""Random units, whose weighted sum is a draw from a Gaussian process (Rahimi and Recht, 2007)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._engines.choice import COMPILES
from .._kernels.prediction import cosines
from .._storage import Stored

N_UNITS = 96
# Each factor on the gains, and its share of so many units. A clean, gentle function wants the
# first, and many rows resolve the last.
SCALES = {1 / 3: 1 / 3, 1.0: 1.0, 3.0: 1.0}


@dataclass(frozen=True)
class Smooth(Stored, tag="smooth"):
    """Cosines, or hyperbolic tangents, of some inputs' random projections."""

    positions: np.ndarray
    directions: np.ndarray  # (positions, units)
    phases: np.ndarray
    periodic: bool

    @classmethod
    def draw(
        cls, positions: np.ndarray, gains: np.ndarray, share: float, rng: np.random.Generator
    ) -> "Smooth":
        """Return the Fourier features of a Gaussian kernel with these inverse length scales."""
        directions = gains[:, None] * rng.standard_normal((len(gains), round(share * N_UNITS)))
        phases = rng.uniform(0, 2 * np.pi, directions.shape[1])
        return cls(positions, directions.astype(np.float32), phases, True)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.phases)

    def _angles(self, x: Any) -> Any:
        return x[:, self.positions] @ self.directions + self.phases

    def features(self, x: Any) -> Any:
        """Return the features of some rows' inputs."""
        angles = self._angles(x)
        if self.periodic and COMPILES and isinstance(angles, np.ndarray):
            cosines((angles := np.ascontiguousarray(angles)).reshape(-1))
            return angles
        return np.cos(angles) if self.periodic else np.tanh(angles)

    def slopes(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the derivatives of one output of cosines by the inputs, at each row."""
        slopes = np.zeros(x.shape)
        slopes[:, self.positions] = -(np.sin(self._angles(x)) * weights) @ self.directions.T
        return slopes
