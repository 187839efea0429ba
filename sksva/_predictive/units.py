"""A distribution over scaled targets, seen in the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._data.targets import TargetScaler
from .._engines.warnings import warn
from .mixtures import Mixture
from .regression import RegressionDistribution

# The chance that an automatic likelihood keeps for targets that it would call impossible.
STRAY = 1e-6


@dataclass(eq=False, repr=False)
class InUnits(RegressionDistribution):
    """The mixture stays scaled, so that no variance overflows. The scale may be negative."""

    _inner: Mixture
    _units: TargetScaler

    @classmethod
    def of(cls, inner: Mixture, units: TargetScaler) -> Self:
        """Return the distribution. A mean that is past a bound moves to it, with its spread."""
        if units.bounds is None:
            return cls(inner, units)
        mean = inner._mean()
        change = mean.clip(*np.sort(units.transform(units.bounds), axis=0)) - mean
        if not change.any():
            return cls(inner, units)
        if (np.abs(change) > 3 * inner._std("total")).any():
            warn(
                "Some predictions lie well outside the range that likelihood='auto' took the "
                "target to have, such as from 0 up or from 0 to 1, and are held at its end. To "
                "extrapolate past it, name a likelihood such as 'gaussian'."
            )
        return cls(inner._shifted(change), units)

    @property
    def _shape(self) -> tuple[int, int]:
        return self._inner._shape

    @property
    def _seen(self) -> np.ndarray | None:
        return self._units.seen

    def _take(self, index: np.ndarray) -> Self:
        return replace(self, _inner=self._inner._take(index))

    def _back(self, values: np.ndarray) -> np.ndarray:
        values = self._units.center + self._units.scale * values
        return values if self._units.bounds is None else values.clip(*self._units.bounds)

    def _is_atom(self, y: np.ndarray) -> np.ndarray:
        return self._inner._is_atom(self._units.transform(y))

    @cached_property
    def _moments(self) -> Mixture:
        """The mixture whose means and variances are reported."""
        if (horizon := self._units.horizon) is None:
            return self._inner
        return self._inner._restricted(self._units.transform(horizon))

    def _mean(self) -> np.ndarray:
        return self._back(self._moments._mean())

    def _std(self, kind: str) -> np.ndarray:
        return np.abs(self._units.scale) * self._moments._std(kind)

    def _log_prob(self, y: np.ndarray, upper: np.ndarray | None = None) -> np.ndarray:
        units, is_density = self._units, ~self._is_atom(y) & (upper is None or upper == y)
        low, high = units.transform(y), None if upper is None else units.transform(upper)
        if high is not None and units.falls:
            low, high = high, low
        logs = self._inner._log_prob(low, high)
        if units.lenient and (impossible := logs == -np.inf).any():
            distance = np.where(is_density | (upper is None), low, 0)[impossible]
            cauchy = -np.log(np.pi) - 2 * np.log(np.hypot(1, distance))
            logs[impossible] = np.log(STRAY) + cauchy.sum(axis=1)
        return logs - is_density @ np.log(np.abs(units.scale))

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        scaled, bounds = self._units.transform(y), self._units.bounds
        if self._units.falls:
            before = np.where(self._inner._is_atom(scaled), np.nextafter(scaled, -np.inf), scaled)
            below = 1 - self._inner._cdf(before)
        else:
            below = self._inner._cdf(scaled)
        return (
            below
            if bounds is None
            else np.where(y < bounds[0], 0, np.where(y < bounds[1], below, 1))
        )

    def _crps(self, y: np.ndarray) -> np.ndarray:
        if self._inner._is_atom(np.full(self._shape, 0.5)).all():  # counts, which are never scaled
            return self._inner._crps(y)
        return super()._crps(y)

    def _quantile(self, level: Any) -> np.ndarray:
        return self._back(self._inner._quantile(1 - level if self._units.falls else level))

    def _draws_back(self, draws: np.ndarray) -> np.ndarray:
        return np.moveaxis(self._back(np.moveaxis(draws, 1, -1)), -1, 1)

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        return self._draws_back(self._inner._sample(n_samples, rng))

    def _functions(self, scores: np.ndarray) -> np.ndarray:
        return self._draws_back(self._moments._functions(scores))

    def _about(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._draws_back(self._inner._about(scores, rng))
