"""A fitted direct layer, and what it makes of a network's outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._predictive.posterior import N_FUNCTIONS, Outputs
from .._storage import Stored
from .cells import Cells
from .levels import Levels, summed_effects
from .line import Extrapolation
from .linear import Linear

FOOTPRINT = 1500  # numbers held at once for a row


def _widened(values: Any, n_targets: int, n_outputs: int) -> Any:
    """Give values for the predicting outputs zeros for the others."""
    return values if n_targets == n_outputs else values @ np.eye(n_targets, n_outputs)


def combined(network: Outputs, share: float, mean: Any, variance: Any = None) -> Outputs:
    """Take a share off a network's predicting outputs, and add a mean and a variance to them."""
    n_targets, n_outputs = mean.shape[-1], network.mean.shape[-1]
    kept = 1 - share * (np.arange(n_outputs) < n_targets)
    total = kept * network.mean + _widened(mean, n_targets, n_outputs)
    spread = None if network.variance is None else kept**2 * network.variance
    if variance is not None:
        variance = _widened(variance + 0 * mean, n_targets, n_outputs)
        spread = variance + (0 * total if spread is None else spread)
    return Outputs(total, spread, network.noise)


@dataclass(frozen=True)
class DirectLayer(Stored, tag="direct layer"):
    """The dense blocks take a ``share`` of the network's part, and the others add to the rest.

    ``linear`` has one posterior for all of the network's components, or one for each.
    """

    linear: tuple[Linear, ...]
    share: float
    extrapolation: Extrapolation | None = None
    levels: tuple[Levels, ...] = ()
    cells: Cells | None = None
    copies: Levels | None = None
    shift: Any = 0.0  # that makes the means add up

    def dense(self, x: Any, spread: bool) -> tuple[Any, Any]:
        """Return the dense blocks' means and variances, shaped (components, rows, targets)."""
        means, variances = zip(*(linear.moments(x, spread) for linear in self.linear), strict=True)
        return np.stack(means), np.stack(variances) if spread else 0.0

    def _remembered(self, X: Any, x: Any, is_past: Any) -> Any:
        near = 0.0 if self.cells is None else self.cells(x)
        near = near if self.copies is None else near + self.copies.effects(X).mean
        return self.shift + is_past * near

    def outputs(
        self, network: Outputs, X: Any, x: Any, spread: bool, is_past: Any
    ) -> tuple[Outputs, Any]:
        """Return the model's outputs, and the part of their variance that is new groups'.

        ``X`` has the user's columns, and ``x`` the inputs. Without ``spread``, it adds no variance.
        Cells and copies recall neighbours in time too, so they count only where ``is_past`` is 1.
        """
        (mean, variance), effects = self.dense(x, spread), summed_effects(self.levels, X)
        mean = self.share * mean + effects.mean + self._remembered(X, x, is_past)
        variance = self.share**2 * variance + effects.variance if spread else None
        return combined(network, self.share, mean, variance), effects.unseen

    def functions(self, network: Outputs, X: np.ndarray, x: np.ndarray, is_past: Any) -> Outputs:
        """Add a draw of the layer to each of a network's drawn functions."""
        if (turns := N_FUNCTIONS // len(network.mean)) > 1:  # a short chain's few draws
            network = Outputs.mixed([network] * turns)
        count = len(network.mean)
        parts = enumerate(self.linear, start=1)
        draws = np.concatenate([own.draws(x, count // len(self.linear), n) for n, own in parts])
        effects = sum(levels.draws(X, count, n) for n, levels in enumerate(self.levels))
        return combined(
            network, self.share, self.share * draws + effects + self._remembered(X, x, is_past)
        )
