"""Mixtures over the values of a scale, each a logistic variable that cuts part into steps."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from .mixtures import TINY, Evidence, Mixture

FLATTENING = np.pi / 8  # of a Gaussian's variance, which widens a logistic (MacKay, 1992)
CUT_STD = 0.3  # of the prior on the logarithm of each gap between cuts


def _above(place: Any, width: Any, cuts: np.ndarray) -> Any:
    """Return the chance of passing each cut, along a new last axis."""
    return special.expit((place[..., None] - cuts) / width[..., None])


@dataclass(eq=False, repr=False)
class RatingMixture(Mixture):
    """A latent Gaussian ``_place``, plus logistic noise of the scale ``_width``.

    Its corrections are rows of factors: on those two variances, the exponential of a shift of
    the cuts, and factors on the gaps between them.
    """

    _place: np.ndarray
    _place_variance: np.ndarray
    _width: np.ndarray
    _cuts: np.ndarray  # (targets, values - 1)
    _values: np.ndarray

    @classmethod
    def of(
        cls, place: Any, variance: Any, width: Any, cuts: np.ndarray, values: np.ndarray
    ) -> Self:
        """Return the mixture with its moments."""
        steps, middles = np.diff(values), values[1:] / 2 + values[:-1] / 2 - values[0]
        above = _above(place, np.sqrt(width**2 + FLATTENING * variance), cuts)
        mean = (above * steps).sum(axis=-1)
        total = (2 * above * steps * middles).sum(axis=-1) - mean**2
        ends = [_above(place + sign * np.sqrt(variance), width, cuts) for sign in (1, -1)]
        epistemic = np.minimum(((ends[0] - ends[1]) * steps).sum(axis=-1) ** 2 / 4, total)
        epistemic = epistemic.clip(min=0)
        aleatoric = (total - epistemic).clip(min=1e-12 * steps.min() ** 2)
        return cls(values[0] + mean, epistemic, aleatoric, place, variance, width, cuts, values)

    @property
    def _ends(self) -> tuple[float, float]:  # type: ignore[override]
        return self._values[0], self._values[-1]

    def _select(self, *index: Any) -> Self:
        part = super()._select(*index)
        return replace(part, _cuts=self._cuts[index[2]]) if len(index) > 2 else part

    def _below(self) -> np.ndarray:
        """Return the chance of lying below each value, and lastly 1."""
        width = np.sqrt(self._width**2 + FLATTENING * self._place_variance)
        cuts = np.pad(self._cuts, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        return _above(-self._place, width, -cuts)

    def _rank(self, y: np.ndarray, side: int) -> np.ndarray:
        """Count the values up to ``y`` or, with a side of -1, below it. Float32 may round it."""
        slack = (
            side * 2e-7 * np.abs(y.clip(*self._ends)) * (y != self._values[:, None, None]).all(0)
        )
        return np.searchsorted(self._values, y + slack, "right" if side > 0 else "left")

    def _at(self, below: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        return np.take_along_axis(below, ranks[None, ..., None], -1)[..., 0]

    def _is_atom(self, y: np.ndarray) -> np.ndarray:
        return np.ones(y.shape, bool)

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        below, high, low = self._below(), self._rank(y, 1), self._rank(y, -1)
        mass = np.maximum(self._at(below, high) - self._at(below, low), TINY)
        return np.where(high > low, np.log(mass), -np.inf)

    def _cdfs(self, y: np.ndarray) -> np.ndarray:
        return self._at(self._below(), np.searchsorted(self._values, y, "right"))

    def _quantile(self, level: Any) -> np.ndarray:
        below = self._below().mean(axis=0)[..., 1:-1]
        return self._values[(below < np.asarray(level)[..., None]).sum(axis=-1)]

    def _crps(self, y: np.ndarray) -> np.ndarray:
        below, steps = self._below().mean(axis=0)[..., 1:-1], np.diff(self._values)
        under = (y[..., None] - self._values[:-1]).clip(0, steps)
        inside = under * below**2 + (steps - under) * (1 - below) ** 2
        return inside.sum(axis=-1) + np.abs(y - y.clip(*self._ends))

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        chances = rng.random((*self._place.shape, 1))
        return self._values[(self._below()[..., 1:-1] < chances).sum(axis=-1)]

    def _moved(self, share: np.ndarray) -> Self:
        variance, width = self._place_variance + share * self._width**2 / FLATTENING, self._width
        return self.of(self._place, variance, width * np.sqrt(1 - share), self._cuts, self._values)

    def _about(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Share the scores by a Gaussian copula, which keeps each row's law."""
        share = (self._variance("epistemic") / self._variance("total"))[..., None]
        latent = np.sqrt(share) * scores + np.sqrt(1 - share) * rng.standard_normal(scores.shape)
        below = self._below().mean(axis=0)[..., None, 1:-1]
        return self._values[sum(cut < latent for cut in np.moveaxis(special.ndtri(below), -1, 0))]

    def _recalibrated(self, corrections: np.ndarray) -> Self:
        epistemic, noise, shift, *gaps = corrections
        cuts = np.cumsum(np.diff(self._cuts, prepend=0) * np.transpose([0 * shift, *gaps]), axis=1)
        cuts += (self._cuts.mean(axis=1) - cuts.mean(axis=1) + np.log(shift))[:, None]
        width = self._width * np.sqrt(noise)
        return self.of(self._place, self._place_variance * epistemic, width, cuts, self._values)

    def _calibrate(self, held: Evidence) -> np.ndarray:
        """Fit the cuts too. Those of the training targets' shares are only a first guess."""
        stds = np.array([0.7, 2, 0.1, *[CUT_STD] * (len(self._values) - 2)])
        # One component with the mixture's latent moments is enough to judge them by.
        place, width = (array.mean(axis=0, keepdims=True) for array in (self._place, self._width))
        variance = (self._place_variance + (self._place - place) ** 2).mean(axis=0, keepdims=True)
        between = variance - self._place_variance.mean(axis=0)
        one = self.of(place, variance - between, width, self._cuts, self._values)

        def loss(point: np.ndarray) -> float:
            trial = one._recalibrated(np.exp(stds * point)[:, None])
            trial._place_variance += between
            return (point @ point / 2 + held.loss(trial)) / held.weight.sum()

        options = {"eps": 1e-4, "maxiter": 20}
        best = optimize.minimize(loss, 0 * stds, bounds=[(-6, 6)] * len(stds), options=options)
        return np.exp(stds * best.x)
