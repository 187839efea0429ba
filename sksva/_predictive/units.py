"""A distribution over scaled targets, seen in the user's units."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.targets import TargetScaler
from .mixtures import Mixture
from .regression import RegressionDistribution


@dataclass(eq=False, repr=False)
class InUnits(RegressionDistribution):
    """The mixture stays scaled, so that no variance overflows."""

    _inner: Mixture
    _units: TargetScaler

    @property
    def _shape(self) -> tuple[int, int]:
        return self._inner._shape

    def _take(self, index: np.ndarray) -> Self:
        return replace(self, _inner=self._inner._take(index))

    def _back(self, values: np.ndarray) -> np.ndarray:
        return self._units.center + self._units.scale * values

    def _is_atom(self, y: np.ndarray) -> np.ndarray:
        return self._inner._is_atom(self._units.transform(y))

    def _mean(self) -> np.ndarray:
        return self._back(self._inner._mean())

    def _std(self, kind: str) -> np.ndarray:
        return self._units.scale * self._inner._std(kind)

    def _log_prob(self, y: np.ndarray, upper: np.ndarray | None = None) -> np.ndarray:
        units, is_density = self._units, ~self._is_atom(y) & (upper is None or upper == y)
        scaled = units.transform(y), None if upper is None else units.transform(upper)
        return self._inner._log_prob(*scaled) - is_density @ np.log(units.scale)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return self._inner._cdf(self._units.transform(y))

    def _quantile(self, level: Any) -> np.ndarray:
        return self._back(self._inner._quantile(level))

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        return np.moveaxis(
            self._back(np.moveaxis(self._inner._sample(n_samples, rng), 1, -1)), -1, 1
        )
