"""What a fitted model adds to its outputs after the last training date."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns.present import Present
from .._direct.keys import Key, places_among
from .._direct.levels import hashed_normals
from .._predictive.posterior import Outputs, fixed_draws
from .._storage import Stored
from .states import States

FARTHEST = 20.0  # times the training rows' span: a date beyond that is more likely a placeholder
MAX_LOG = 6.0  # of what drift multiplies a mean by
# A drawn drift is a wave in the horizon's logarithm, whose frequency has this std. So horizons
# go together about as those of a random walk do.
FREQUENCY = 0.8


def sizes(centre: Any, floors: np.ndarray) -> Any:
    """Return the means that a relative drift multiplies, given the predicting outputs."""
    return np.maximum(centre - floors[0], floors[1])


def codes_of(X: Any, position: int) -> Any:
    """Return a column's codes, with one of their own for gaps."""
    return Key.of_level(position)(X)


@dataclass(frozen=True)
class Forecast(Stored, tag="forecast"):
    """The drift of a time column after its present: that of all rows, and that of each series.

    A series is a level of the column at ``by``. With ``floors``, drift multiplies the means though
    the likelihood has no log link. It has each target's zero as an output, and its least size.

    The states also explain errors that the held model allows for. So only the share ``unshared`` of
    its epistemic variance holds in the future, and ``spare`` is taken off the drift's variance.
    """

    present: Present
    span: float
    common: States
    floors: np.ndarray | None = None
    by: int = 0
    series: np.ndarray | None = None  # sorted codes
    own: States | None = None
    unshared: float = 1.0
    spare: float = 0.0

    def _horizons(self, X: Any) -> tuple[Any, Any, Any]:
        """Return whether each row is in the future, its time, and its steps from the origin."""
        present, reach = self.present, FARTHEST * self.span
        times = np.where(is_later := present.is_later(X), X[:, present.position], present.last)
        return is_later, times, (times - self.common.origin).clip(-reach, reach) / self.common.step

    def parts(self, X: Any) -> list[tuple[Any, Any]]:
        """Return the mean and the variance of the common drift, and of any series' own."""
        is_later, times, horizon = self._horizons(X)
        parts = [self.common.ahead(None, times, horizon)]
        if self.own and self.series is not None:
            places, known = places_among(self.series, codes_of(X, self.by))
            places = np.where(known, places, len(self.series)).astype(np.int64)
            parts.append(self.own.ahead(places, times, horizon))
        parts[-1] = parts[-1][0], (parts[-1][1] - self.spare).clip(min=0)
        return [(m * is_later[:, None], (v * is_later)[:, None]) for m, v in parts]

    def narrowed(self, X: Any, outputs: Outputs) -> Outputs:
        """Return the held model's outputs, without the uncertainty that the level takes over."""
        (mean, variance, noise), n_targets = outputs, self.common.means.shape[-1]
        changes = self.present.is_later(X)[:, None] & (np.arange(mean.shape[-1]) < n_targets)
        factor = np.where(changes, self.unshared**0.5, 1.0)
        mean = mean + (factor - 1) * (mean - mean.mean(axis=0))
        return Outputs(mean, None if variance is None else variance * factor**2, noise)

    def as_outputs(self, X: Any, centre: Any, drift: Any, variance: Any) -> tuple[Any, Any]:
        """Return what some drift adds to the held model's outputs, and to their variance."""
        if self.floors is None:
            return drift, variance
        size = sizes(centre, self.floors) * np.exp(drift.clip(-MAX_LOG, MAX_LOG))
        return (size + self.floors[0] - centre) * self._horizons(X)[0][:, None], size**2 * variance

    def __call__(self, X: Any, centre: Any) -> tuple[Any, Any]:
        """Return what is added to the predicting outputs of rows, and to their variance."""
        means, variances = zip(*self.parts(X), strict=True)
        return self.as_outputs(X, centre, sum(means), sum(variances))

    def draws(self, X: np.ndarray, centre: np.ndarray, count: int) -> np.ndarray:
        """Return draws shaped (count, rows, targets), which a series' rows share."""
        (means, variances), salt = (
            zip(*self.parts(X), strict=True),
            1000 + 2 * self.present.position,
        )
        horizon = np.log1p(np.abs(self._horizons(X)[2]))
        angles, drawn = FREQUENCY * fixed_draws(count, 1, 1, seed=salt) * horizon[:, None], 0.0
        for number, variance in enumerate(variances):
            normals = hashed_normals(
                number * codes_of(X, self.by), 2 * count * centre.shape[1], salt + number
            )
            first, second = normals.reshape(2, count, -1, len(X)).swapaxes(2, 3)
            drawn += np.sqrt(variance) * (first * np.cos(angles) + second * np.sin(angles))
        shift, stretch = self.as_outputs(X, centre, sum(means), 1.0)
        return shift + np.sqrt(stretch) * drawn
