"""Monotone constraints, by construction: nothing but this block sees the constrained columns.

Each feature is the product of two ramps, and never falls along a constrained column. Its weight is
never negative. So the sum is monotone on any rows, and so is every draw of it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, optimize

from .._data.rows import Rows, chunks
from .._model.storage import Stored
from .._predictive.posterior import Outputs, fixed_draws
from .base import Batch, Moments, Query, Role, Term
from .loss import is_bent

N_DRAWS = 32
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

    name, role = "monotone", Role.CONSTRAINED

    def _values(self, X: Any, x: Any) -> Any:
        """Return what each draw adds to the outputs, shaped (draws, rows, targets)."""
        return (self.terms(self.axes(X, x)) - self.means) @ (self.weights * self.turn)

    def moments(self, query: Query, centre: Any) -> Moments:
        values = self._values(query.X, query.x)
        # Under a link, a variance that follows a constrained column would bend the mean.
        variance = 0.0 if is_bent(query.likelihood) else values.var(axis=0)
        return Moments(values.mean(axis=0), variance)

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        centre = functions.mean.mean(axis=0)
        functions = functions._replace(mean=centre + self.stretch * (functions.mean - centre))
        # The order owes nothing to that of the network's draws.
        order = np.argsort(fixed_draws(len(functions.mean))) % len(self.weights)
        return functions.plus(self._values(query.X, query.x)[order])

    def stretched(self, factor: float) -> "Monotone":
        return replace(self, stretch=factor)

    def _means(self, X: Any, x: Any) -> np.ndarray:
        parts = chunks(X, 8 * len(self.means) + self.weights[:, 0].size)
        return np.vstack([self._values(X[part], x[part]).mean(axis=0) for part in parts])

    def as_offset(self, data: Rows, X: Any) -> Rows:
        """Return scaled rows with what it adds to their outputs, given the user's columns."""
        return data.plus(self._means(X, data.X), data.offset_variance)

    def updated(self, batch: Batch) -> tuple["Monotone", Batch]:
        X, x = batch.query.X, batch.query.x
        features = self.terms(self.axes(X, x))
        features -= features.mean(axis=0)
        errors = batch.residuals[0].clip(-LARGEST_ERROR, LARGEST_ERROR)
        wanted = features @ self.weights.mean(axis=0) + errors * self.turn
        precision, pull = self.precision.copy(), self.pull.copy()
        for target, weight in enumerate(batch.precisions.T):
            precision[target] += (features.T * weight) @ features
            pull[target] += features.T @ (weight * wanted[:, target])
        new = replace(self, weights=drawn_weights(precision, pull), precision=precision, pull=pull)
        offset = new._means(X, x)
        return new, batch.plus(offset, offset - self._means(X, x))

    @property
    def notes(self) -> list[tuple[int, str]]:
        pairs = zip(self.axes.positions.tolist(), self.axes.scale, strict=True)
        return [(position, "rising" if scale > 0 else "falling") for position, scale in pairs]
