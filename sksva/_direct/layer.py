"""A fitted direct layer, and what it makes of a network's outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._likelihoods import Likelihood
from .._predictive.posterior import N_FUNCTIONS, Outputs
from .._storage import Stored
from .cells import Cells
from .levels import Levels, summed_effects
from .line import Extrapolation
from .linear import Linear

FOOTPRINT = 1500  # numbers held at once for a row


def _padded(values: Any, n_outputs: int) -> Any:
    """Add zeros for the outputs that do not predict. Rows stay innermost, as in a network's."""
    if values.shape[-1] == n_outputs:
        return values
    return (np.eye(n_outputs, values.shape[-1]) @ values.swapaxes(-1, -2)).swapaxes(-1, -2)


def combined(network: Outputs, share: float, mean: Any) -> Outputs:
    """Take a share off a network's predicting outputs, and add a mean to them."""
    n_targets, n_outputs = mean.shape[-1], network.mean.shape[-1]
    kept = 1 - share * (np.arange(n_outputs) < n_targets)
    spread = None if network.variance is None else kept**2 * network.variance
    return Outputs(kept * network.mean + _padded(mean, n_outputs), spread, network.noise)


def widened(likelihood: Likelihood, outputs: Outputs, added: Any) -> Outputs:
    """Add variance to the predicting outputs, and leave the predicted mean as it is."""
    mean, variance, noise = outputs
    before = 0 * mean if variance is None else variance
    after = before + _padded(added + np.zeros((1, likelihood.n_targets)), likelihood.n_outputs)
    # ``keep_mean`` is affine in the outputs: undo it for the old variance, and do it anew.
    zero, one = (likelihood.keep_mean(0 * mean + value, before) for value in (0, 1))
    return Outputs(likelihood.keep_mean((mean - zero) / (one - zero), after), after, noise)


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
    slopes: np.ndarray | None = None  # that ``debiasing`` adds, shaped (inputs, targets)

    def dense(self, x: Any, spread: bool) -> tuple[Any, Any]:
        """Return the dense blocks' means and variances, shaped (components, rows, targets)."""
        means, variances = zip(*(linear.moments(x, spread) for linear in self.linear), strict=True)
        return np.stack(means), np.stack(variances) if spread else 0.0

    def _remembered(self, X: Any, x: Any, is_past: Any) -> Any:
        near = 0.0 if self.cells is None else self.cells(x)
        near = near if self.copies is None else near + self.copies.effects(X).mean
        line = 0.0 if self.slopes is None else x[:, : len(self.slopes)] @ self.slopes
        return self.shift + line + is_past * near

    def outputs(
        self, network: Outputs, X: Any, x: Any, spread: bool, is_past: Any
    ) -> tuple[Outputs, Any, Any]:
        """Return the model's outputs, the variance to add to them, and the new groups' part of it.

        ``X`` has the user's columns, and ``x`` the inputs. Without ``spread``, it adds no variance.
        Cells and copies recall neighbours in time too, so they count only where ``is_past`` is 1.
        """
        (mean, variance), effects = self.dense(x, spread), summed_effects(self.levels, X)
        mean = self.share * mean + effects.mean + self._remembered(X, x, is_past)
        variance = self.share**2 * variance + effects.variance if spread else 0.0
        return combined(network, self.share, mean), variance, effects.unseen

    def parts(self, network: np.ndarray, X: np.ndarray, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return what a network and each block add to the predicting outputs."""
        linear = self.linear[0]
        line = linear.blocks[0].features(x) @ linear.weights[1 : 1 + linear.blocks[0].width]
        parts = {
            "network": (1 - self.share) * network,
            "line": self.share * line + (0 if self.slopes is None else x @ self.slopes),
            "smooth": self.share * (linear.moments(x, False)[0] - line),
        }
        parts |= {"levels": summed_effects(self.levels, X).mean} if self.levels else {}
        parts |= {"cells": self.cells(x)} if self.cells else {}
        return parts | ({"copies": self.copies.effects(X).mean} if self.copies else {})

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
