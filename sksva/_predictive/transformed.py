"""A distribution seen through a monotone transformation of its target."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .regression import RegressionDistribution

# Levels at evenly spaced normal scores, and their weights. Under a fast-growing map, a
# heavy tail has no finite mean, so moments are taken over these levels only.
_SCORES = np.linspace(-3.5, 3.5, 29)
_MARGIN = 0.1  # of the range of the training targets
_LEVELS = special.ndtr(_SCORES)
_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()


class Transformed(RegressionDistribution):
    """The distribution of y, given that of ``transformer.transform(y)``."""

    def __init__(self, inner: RegressionDistribution, transformer: Any) -> None:
        self._inner, self._transformer = inner, transformer
        self._moments: tuple[np.ndarray, np.ndarray] | None = None
        self._unit = np.median(inner._std("total"), axis=0) if len(inner) else 1.0
        low, high = (
            self._back(inner._mean() + side * inner._std("total")) for side in (-0.01, 0.01)
        )
        self._falls = (high < low).sum(axis=0) > (high > low).sum(axis=0)

    def _apply(self, method: str, values: np.ndarray) -> np.ndarray:
        if not len(values):
            return values
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about values outside the map's range
            try:
                mapped = getattr(self._transformer, method)(values)
            except ValueError:  # some transformers refuse them, so find out which they are
                if len(values) == 1:
                    return np.full(values.shape, np.nan)
                halves = np.array_split(values, 2)
                return np.concatenate([self._apply(method, half) for half in halves])
        return np.asarray(mapped, dtype=np.float64).reshape(values.shape)

    def _valid(self, values: np.ndarray) -> np.ndarray:
        """Tell which inner values some target maps to, by going there and back."""
        targets = self._apply("inverse_transform", values)
        finite = np.isfinite(targets).all(axis=1)
        again = np.full_like(values, np.nan)
        again[finite] = self._apply("transform", targets[finite])
        return np.abs(again - values) <= 1e-4 * (np.abs(values) + self._unit)

    @cached_property
    def _range(self) -> np.ndarray:
        """The lowest and highest inner value of each target, found by bisection."""
        means = self._inner._mean()
        means = means[self._valid(means).all(axis=1)]
        if not len(means):
            return np.outer([-np.inf, np.inf], np.ones(self._shape[1]))
        anchor, n_targets = np.median(means, axis=0), self._shape[1]
        # Each probe moves one target to one side, by a distance of sinh(x) units.
        moves = np.concatenate([-np.eye(n_targets), np.eye(n_targets)])
        inside, outside = np.zeros((len(moves), 1)), np.full((len(moves), 1), 30.0)
        for _ in range(40):
            middle = (inside + outside) / 2
            valid = self._valid(anchor + moves * self._unit * np.sinh(middle)).all(
                axis=1, keepdims=True
            )
            inside, outside = np.where(valid, middle, inside), np.where(valid, outside, middle)
        return anchor + np.array([[-1], [1]]) * np.sinh(inside).reshape(2, -1) * self._unit

    def _back(self, values: np.ndarray) -> np.ndarray:
        """Map inner values to targets. A tail beyond the map's range stops at its end."""
        if not self._valid(values).all():
            values = values.clip(*self._range)
        return self._apply("inverse_transform", values)

    @property
    def _shape(self) -> tuple[int, int]:
        return self._inner._shape

    @property
    def _seen(self) -> np.ndarray | None:
        seen = self._inner._seen
        return None if seen is None else np.sort(self._back(seen), axis=0)

    def _is_atom(self, y: np.ndarray) -> np.ndarray:
        return self._inner._is_atom(self._forward(y)[0])

    def _take(self, index: np.ndarray) -> "Transformed":
        return Transformed(self._inner._take(index), self._transformer)

    def _clipped(self, inner: np.ndarray) -> np.ndarray:
        """Map quantiles back, but along a tangent where they leave the targets seen in training.

        Under a fast-growing map, a tail that the data never showed would decide the mean.
        """
        values, seen = np.stack([self._back(quantile) for quantile in inner]), self._inner._seen
        if seen is None:
            return values
        median = inner[len(inner) // 2]
        median = np.where(self._valid(median), median, median.clip(*seen))
        for side, end in ((-1, np.minimum(seen[0], median)), (1, np.maximum(seen[1], median))):
            # New rows may well lie a little further out, unless the map ends there.
            margin = side * _MARGIN * (seen[1] - seen[0])
            end = np.where(self._valid(end + 2 * margin), end + margin, end)
            step, edge = 1e-4 * self._unit, self._back(end)
            line = (edge - self._back(end - side * step)) / step * side * (inner - end)
            steeper = (side * (inner - end) > 0) & (np.abs(values - edge) > np.abs(line))
            values = np.where(steeper, edge + line, values)
        return values

    def _integrate(self) -> tuple[np.ndarray, np.ndarray]:
        if self._moments is None:
            inner = np.stack([self._inner._quantile(level) for level in _LEVELS])
            values = self._clipped(inner)
            # Where the map ends in a pole, the levels beyond it have no target at all.
            weights = np.broadcast_to(_WEIGHTS[:, None, None], inner.shape)
            if "_range" in vars(self):
                beyond = inner != inner.clip(*self._range)
                pole = np.abs(values) > 1e3 * np.abs(values[len(values) // 2])
                weights = np.where(beyond & pole, 0, weights)
            mean, variance = _weighted_moments(values, weights)
            # The rule misses the same tails before the map as after it, so this ratio
            # makes the variance exact when the map is linear.
            missed = self._inner._std("total") ** 2 / np.maximum(
                _weighted_moments(inner, weights)[1], 1e-300
            )
            self._moments = mean, np.sqrt(variance * missed)
        return self._moments

    def _mean(self) -> np.ndarray:
        return self._integrate()[0]

    def _std(self, kind: str) -> np.ndarray:
        """Share the variance between the kinds as it was shared before the map."""
        return self._integrate()[1] * self._inner._std(kind) / self._inner._std("total")

    def _forward(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return transformed targets, and where they are outside the map's domain."""
        z = self._apply("transform", y)
        outside = ~np.isfinite(z)
        z = np.where(outside, 0, z)
        rounded = np.round(z, 8)  # so that the map's own rounding cannot miss an atom
        return np.where(self._inner._is_atom(rounded), rounded, z), outside

    def _log_prob(self, y: np.ndarray, upper: np.ndarray | None = None) -> np.ndarray:
        z, outside = self._forward(y)
        is_density = ~self._inner._is_atom(z)
        ends: tuple[np.ndarray, np.ndarray | None] = z, None
        if upper is not None:
            # An end beyond the map's domain leaves that side open.
            censored, (top, open_top) = upper > y, self._forward(upper)
            rise = np.where(self._falls, -np.inf, np.inf)
            pair = np.where(censored & outside, -rise, z), np.where(censored & open_top, rise, top)
            ends = np.minimum(*pair), np.maximum(*pair)
            is_density, outside = is_density & ~censored, outside & ~censored
        step = np.maximum(1e-4 * self._inner._std("total"), 1e-8 * np.abs(z))
        slope = np.abs(self._back(z + step) - self._back(z - step)) / (2 * step)
        with np.errstate(divide="ignore"):
            value = self._inner._log_prob(*ends) - np.log(np.where(is_density, slope, 1)).sum(
                axis=1
            )
        return np.where(outside.any(axis=1), -np.inf, value)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        z, outside = self._forward(y)
        below = self._inner._cdf(np.where(self._falls & self._inner._is_atom(z), z - 1e-9, z))
        below = np.where(self._falls, 1 - below, below)
        return np.where(outside, y > self._quantile(0.5), below) if outside.any() else below

    def _quantile(self, level: Any) -> np.ndarray:
        inner = self._inner._quantile(level)
        if self._falls.any():
            inner = np.where(self._falls, self._inner._quantile(1 - level), inner)
        return self._back(inner)

    def _sample(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        draws = np.moveaxis(self._inner._sample(n_samples, rng), -1, 0)
        values = self._back(draws.reshape(-1, self._shape[1]))
        return np.moveaxis(values.reshape(draws.shape), 0, -1)


def _weighted_moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.where(weights > 0, values, 0)
    mean = np.average(values, axis=0, weights=weights)
    return mean, np.average((values - mean) ** 2, axis=0, weights=weights)
