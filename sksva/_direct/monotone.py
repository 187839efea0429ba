"""Monotone constraints, by construction: nothing but this block sees the constrained columns.

Each feature is the product of two ramps, and never falls along a constrained column. Its weight is
never negative. So the sum is monotone on any rows, and so is every draw of it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._predictive.posterior import fixed_draws
from .._storage import Stored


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
class Terms(Stored, tag="monotone terms"):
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


@dataclass(frozen=True)
class Monotone(Stored, tag="monotone"):
    """Draws of the weights, shaped (draws, terms, targets), for features less their ``means``."""

    axes: Axes
    terms: Terms
    means: np.ndarray
    weights: np.ndarray
    precision: np.ndarray  # (targets, terms, terms), for a stream to go on from
    pull: np.ndarray  # (targets, terms): that times the weights' mean without the constraints
    turn: np.ndarray  # for each target, -1 if it falls as its output rises
    stretch: float = 1.0  # that calibrates the spread of the rest of a drawn function

    def draws(self, X: Any, x: Any) -> Any:
        """Return what each draw adds to the outputs, shaped (draws, rows, targets)."""
        return (self.terms(self.axes(X, x)) - self.means) @ (self.weights * self.turn)

    def dealt(self, X: Any, x: Any, count: int) -> np.ndarray:
        """Return so many of those, in an order that owes nothing to a network's."""
        return self.draws(X, x)[np.argsort(fixed_draws(count)) % len(self.weights)]
