"""Monotone constraints, by construction: nothing but this block sees the constrained columns.

Each feature is the product of two ramps, and never falls along a constrained column. Its weight is
never negative. So the sum is monotone on any rows, and so is every draw of it.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

from .._data.rows import chunks
from .._model.storage import Stored
from .._predictive.posterior import Outputs, fixed_draws
from .base import Batch, Moments, Query, Role, Term
from .levels import Levels
from .loss import is_bent
from .sums import noisier

N_DRAWS = 32
FEW_ROWS = 10  # of a batch, at which half of its features' mean is taken off
LARGEST_ERROR = 5.0  # of a stream's working residuals


@dataclass(frozen=True)
class Axes(Stored, tag="axes"):
    """What the ramps run along: the constrained columns, each turned to rise, then some inputs."""

    positions: np.ndarray
    center: np.ndarray
    scale: np.ndarray  # negative for a falling column
    inputs: np.ndarray

    def __call__(self, X: Any, x: Any) -> Any:
        """Return the axes of the user's columns ``X``, and their inputs ``x``. A gap is central."""
        cells = X[:, self.positions]
        cells = cells.toarray() if hasattr(cells, "toarray") else cells
        with np.errstate(over="ignore"):
            z = ((cells - self.center) / self.scale).clip(-1e30, 1e30)
        z = np.where(np.isnan(z), 0.0, z)
        return np.hstack([z, x[:, self.inputs]]) if len(self.inputs) else z


@dataclass(frozen=True)
class RampProducts(Stored, tag="monotone terms"):
    """Each term's sign, and its two ramps, shaped (2, terms). A negative length makes one fall.

    A ramp is 0 at its start, and 1 after its length. It stops at its ``lows`` and ``highs``.
    """

    axes: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    signs: np.ndarray

    def __call__(self, z: Any) -> Any:
        """Return the features of some rows' axes."""
        first, second = (
            ((z[:, self.axes[n]] - self.starts[n]) / self.lengths[n]).clip(
                self.lows[n], self.highs[n]
            )
            for n in range(2)
        )
        return self.signs * first * second


def non_negative(precision: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """Return the mode of a Gaussian among non-negative weights, for each row of ``pulls``."""
    root = linalg.cholesky(precision)
    wanted = linalg.solve_triangular(root, pulls.T, trans="T").T
    return np.array([optimize.nnls(root, values, maxiter=30 * len(values))[0] for values in wanted])


def drawn_weights(precision: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Return draws shaped (draws, terms, targets): the modes of randomly perturbed problems."""
    normals = np.random.RandomState(0).standard_normal((N_DRAWS // 2, pull.shape[1]))
    normals = np.vstack([normals, -normals])
    pairs = zip(precision, pull, strict=True)
    return np.stack(
        [non_negative(p, mean_pull + normals @ linalg.cholesky(p)) for p, mean_pull in pairs], -1
    )


@dataclass(frozen=True)
class Monotone(Term, tag="monotone"):
    """Draws of the weights, shaped (draws, terms, targets), for features less their ``means``."""

    axes: Axes
    terms: RampProducts
    means: np.ndarray
    weights: np.ndarray
    precision: np.ndarray  # (targets, terms, terms), for a stream to go on from
    pull: np.ndarray  # (targets, terms): that times the weights' mean without the constraints
    turn: np.ndarray  # for each target, -1 if it falls as its output rises
    stretch: float = 1.0  # that calibrates the spread of the rest of a drawn function

    # For a level, the part along one axis is multiplied by 1 + these effects, and by at least 0.
    factors: tuple[Levels, ...] = ()
    factor_axes: tuple[int, ...] = ()
    noise_weights: np.ndarray | None = None  # (terms, targets): of the noise's log std

    name, role = "monotone", Role.CONSTRAINED

    def features(self, query: Query) -> Any:
        """Return the centred features, shaped (rows, terms)."""
        return self.terms(self.axes(query.X, query.x)) - self.means

    def curve(self, features: Any, axis: int) -> Any:
        """Return the mean of the part along one axis, before any level's factor."""
        is_along = self.terms.axes[0, :, None] == axis
        return features @ (self.weights.mean(axis=0) * self.turn * is_along)

    def _values(self, features: Any, weights: np.ndarray, effects: list[Any]) -> Any:
        """Return what some weights add to the outputs, shaped (draws, rows, targets).

        ``weights`` is shaped (draws, terms, targets), and ``effects`` has each of the factors'.
        """
        values = features @ (weights * self.turn)
        for axis in sorted(set(self.factor_axes)):
            pairs = zip(effects, self.factor_axes, strict=True)
            change = sum(effect for effect, other in pairs if other == axis)
            is_along = self.terms.axes[0, :, None] == axis
            values = values + np.maximum(change, -1) * (features @ (weights * self.turn * is_along))
        return values

    def moments(self, query: Query, centre: Any) -> Moments:
        features, found = self.features(query), [levels.effects(query.X) for levels in self.factors]
        values = self._values(features, self.weights, [effects.mean for effects in found])
        # Under a link, a variance that follows a constrained column would bend the mean.
        if is_bent(query.likelihood):
            return Moments(values.mean(axis=0))
        variance, novelty = values.var(axis=0), 0.0
        for effects, axis in zip(found, self.factor_axes, strict=True):
            square = self.curve(features, axis) ** 2
            variance = variance + square * effects.variance
            novelty = novelty + square * effects.novelty
        log_noise = None if self.noise_weights is None else features @ self.noise_weights
        return Moments(values.mean(axis=0), variance, novelty, log_noise=log_noise)

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        centre, count, X = functions.mean.mean(axis=0), len(functions.mean), query.X
        functions = functions._replace(mean=centre + self.stretch * (functions.mean - centre))
        # The order owes nothing to that of the network's draws.
        order, features = np.argsort(fixed_draws(count)) % len(self.weights), self.features(query)
        effects = [levels.effects(X).mean + levels.deviations(X, count) for levels in self.factors]
        if self.noise_weights is not None:
            functions = noisier(query.likelihood, functions, features @ self.noise_weights)
        return functions.plus(self._values(features, self.weights[order], effects))

    def stretched(self, factor: float) -> "Monotone":
        return replace(self, stretch=factor)

    def mean(self, query: Query) -> np.ndarray:
        """Return what it adds to any number of rows' outputs, shaped (rows, targets)."""
        weights, found = self.weights.mean(axis=0)[None], []
        for part in chunks(query.X, 8 * len(self.means)):
            some = query.take(part)
            effects = [levels.effects(some.X).mean for levels in self.factors]
            found.append(self._values(self.features(some), weights, effects)[0])
        return np.vstack(found)

    def with_factors(self, slopes: list[Levels]) -> "Monotone":
        """Return it with the levels' slopes along its curves as factors on them."""
        factors = tuple(
            replace(
                levels,
                means=levels.means / levels.along.scale,
                variances=levels.variances / levels.along.scale**2,
                prior=levels.prior / levels.along.scale**2,
                along=None,
            )
            for levels in slopes
        )
        return replace(self, factors=factors, factor_axes=tuple(s.along.axis for s in slopes))

    def _with_weights_after(self, batch: Batch) -> "Monotone":
        features = self.features(batch.query)
        # A batch's own mean is left to the other terms, unless it is too few rows to have one.
        features -= features.sum(axis=0) / (len(features) + FEW_ROWS)
        errors = batch.residuals[0].clip(-LARGEST_ERROR, LARGEST_ERROR)
        wanted = features @ self.weights.mean(axis=0) + errors * self.turn
        precision, pull = self.precision.copy(), self.pull.copy()
        for target, weight in enumerate(batch.precisions.T):
            precision[target] += (features.T * weight) @ features
            pull[target] += features.T @ (weight * wanted[:, target])
        return replace(self, weights=drawn_weights(precision, pull), precision=precision, pull=pull)

    def updated(self, batch: Batch) -> tuple["Monotone", Batch]:
        """Learn the weights, and then the factors from what those leave."""
        query, new = batch.query, self._with_weights_after(batch)
        before, features = self.mean(query), self.features(query)
        for number, (levels, axis) in enumerate(zip(self.factors, self.factor_axes, strict=True)):
            left = batch.residuals[0] - (new.mean(query) - before)
            sums = levels.sums(query.X, new.curve(features, axis), batch.precisions, left)
            factors = (
                *new.factors[:number],
                levels.plus(sums, levels.fewest_rows + 1),
                *new.factors[number + 1 :],
            )
            new = replace(new, factors=factors)
        offset = new.mean(query)
        return new, batch.plus(offset, offset - before)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        both = zip(self.factors, self.factor_axes, strict=True)
        return [(levels.columns[0], int(self.axes.positions[axis])) for levels, axis in both]

    @property
    def notes(self) -> list[tuple[int, str]]:
        pairs = zip(self.axes.positions.tolist(), self.axes.scale, strict=True)
        return [(position, "rising" if scale > 0 else "falling") for position, scale in pairs]


class Curve(NamedTuple):
    """The part of a monotone term along one axis, over its std. Levels may have slopes along it."""

    monotone: Monotone
    axis: int
    scale: float

    @property
    def position(self) -> int:
        """That of the constrained column."""
        return int(self.monotone.axes.positions[self.axis])

    def __call__(self, query: Query) -> np.ndarray:
        """Return what a level's slope is multiplied by, shaped (rows, 1)."""
        parts = chunks(query.X, 8 * len(self.monotone.means))
        features = (self.monotone.features(query.take(p)) for p in parts)
        return np.vstack([self.monotone.curve(part, self.axis) for part in features]) / self.scale
