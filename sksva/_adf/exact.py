"""PBP on few rows: a wide layer of fixed random units, and an exact Gaussian last layer.

Independent Gaussians for the weights leave a filter as unsure at a training row as between rows.
With the hidden layer fixed, the last layer's posterior can keep its whole covariance, and filtering
is exact. A linear path runs beside the hidden layer. The evidence weighs the two, and sets each
input's gain and the noise; members are drawn by it from a grid around its peak.

The posterior is written in terms of its rows, which are fewer than the units.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from .._data.batches import Inputs
from .._data.rows import Rows
from .._data.splits import row_hashes
from .._likelihoods import Likelihood
from .._predictive.posterior import N_FUNCTIONS, Affine, Outputs, Posterior, fixed_draws

N_UNITS, N_MEMBERS = 512, 8
GAINS = 2.0 ** np.arange(-2, 2.6, 0.5)  # of the hidden layer, on inputs of unit length
BENDS = np.array([0.01, 0.1, 0.5, 1.0])  # the hidden layer's share of the prior variance
NOISES = np.geomspace(1e-9, 30, 43)  # variances, over the prior's
RELEVANCE_STD, GAIN_STD = 0.75, 1.0  # of the prior on the logs of the inputs' gains, and of GAINS
ROWS_PER_INPUT = 10  # with fewer, the inputs' gains are held closer together, or they overfit
MAX_PRIOR = 1e4  # variance of a scaled target
BIAS_STD = 1.0


def _units(n_inputs: int) -> np.ndarray:
    """Return the hidden layer, with its biases first, so that a further input is a further row."""
    return fixed_draws(n_inputs + 1, N_UNITS)


def _hidden(X: Any, units: np.ndarray, gain: Any) -> Any:
    """Return the units. The gain scales the biases too, so that each bends among the rows."""
    return np.tanh(gain * (X @ units[1:] + BIAS_STD * units[0])) / N_UNITS**0.5


def _kernel(lines: Any, bends: Any, share: Any) -> Any:
    return 1 + (1 - share) * lines + share * bends


def _spectral_loss(values: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return -ln evidence at the best prior variance, and that, given eigenvalues (..., rows).

    ``squares`` has the targets' squares along the eigenvectors, shaped (rows, targets).
    """
    variance = ((1 / values) @ squares / len(squares)).clip(1e-12, MAX_PRIOR)
    fit = ((1 / values) @ squares / variance + len(squares) * np.log(2 * np.pi * variance)).sum(-1)
    return (fit + squares.shape[1] * np.log(values).sum(axis=-1)) / 2, variance


class _Grid(NamedTuple):
    """Each point's gain, share and noise; its loss; and each target's prior variance there."""

    points: np.ndarray
    loss: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, root: np.ndarray, gains: np.ndarray) -> "_Grid":
        units, lines, parts = _units(X.shape[1]), X @ X.T, []
        for gain in gains:
            hidden = _hidden(X, units, gain)
            bends = hidden @ hidden.T
            for share in BENDS:
                values, vectors = np.linalg.eigh(
                    _kernel(lines, bends, share) * np.outer(root, root)
                )
                squares = (vectors.T @ (y * root[:, None])) ** 2
                loss, variance = _spectral_loss(values.clip(min=0) + NOISES[:, None], squares)
                points = np.column_stack(np.broadcast_arrays(gain, share, NOISES))
                parts.append((points, loss + (np.log(gain) / GAIN_STD) ** 2 / 2, variance))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def _relevance(X: np.ndarray, y: np.ndarray, root: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return a factor on each input that raises the evidence, from a point of the grid."""
    (gain, share, noise), units, y = start, _units(X.shape[1]), y * root[:, None]

    spread = RELEVANCE_STD * min(len(X) / (ROWS_PER_INPUT * X.shape[1]), 1) ** 0.5

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, level, own = X * np.exp(logs[1:]), np.exp(logs[0]), logs[1:] - logs[1:].mean()
        hidden = _hidden(scaled, units, gain)
        kernel = _kernel(scaled @ scaled.T, hidden @ hidden.T, share) * np.outer(root, root)
        factor = linalg.cho_factor(kernel + level * np.eye(len(y)))
        inverse = linalg.cho_solve(factor, np.eye(len(y)))
        pull = inverse @ y
        variance = ((y * pull).mean(axis=0)).clip(1e-12, MAX_PRIOR)
        value = ((y * pull).sum(axis=0) / variance + len(y) * np.log(variance)).sum() / 2
        value += y.shape[1] * np.log(factor[0].diagonal()).sum()
        by_kernel = (y.shape[1] * inverse - (pull / variance) @ pull.T) / 2
        by_level, by_kernel = level * by_kernel.trace(), 2 * by_kernel * np.outer(root, root)
        by_sums = share * (by_kernel @ hidden) * (1 - N_UNITS * hidden**2) * gain / N_UNITS**0.5
        by_scaled = by_sums @ units[1:].T + (1 - share) * by_kernel @ scaled
        prior = own / spread**2 + logs[1:].mean() / GAIN_STD**2 / len(own)
        value += (own @ own / spread**2 + logs[1:].mean() ** 2 / GAIN_STD**2) / 2
        return value, np.append(by_level, (by_scaled * scaled).sum(axis=0) + prior)

    bounds = [tuple(np.log(NOISES[[4, -1]]))] + [(-4, 4)] * X.shape[1]
    first = np.append(np.log(noise), np.zeros(X.shape[1]))
    best = optimize.minimize(loss, first, jac=True, bounds=bounds, options={"maxiter": 20})
    return np.exp(best.x[1:])


@dataclass(frozen=True)
class ExactPosterior(Posterior, tag="exact last layer"):
    """The rows, and each member's gain, share and noise, and prior variance for each target.

    ``y`` holds the targets as the likelihood takes them, and ``targets`` as a Gaussian does.
    """

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    targets: np.ndarray
    factors: np.ndarray  # on the inputs
    points: np.ndarray
    variances: np.ndarray
    log_evidence: float

    @classmethod
    def fit(cls, data: Rows, likelihood: Likelihood) -> "ExactPosterior":
        """Return the posterior of some rows. Copies are merged, or they would show no noise."""
        _, first, labels = np.unique(row_hashes(data), return_index=True, return_inverse=True)
        weight = np.bincount(labels, data.weight)[np.argsort(first)].astype(np.float32)
        data = replace(data.take(np.sort(first)), weight=weight / weight.mean())
        X, root = data.X.astype(np.float64), np.sqrt(data.weight, dtype=np.float64)
        y, stretch = likelihood.as_gaussian(data.y.astype(np.float64))
        unit = (np.mean(X**2) * X.shape[1] + 1e-12) ** -0.5 if len(X) > 1 else 1.0
        coarse = _Grid.of(X * unit, y, root, GAINS[::2])
        factors = unit * _relevance(X * unit, y, root, best := coarse.points[coarse.loss.argmin()])
        grid = _Grid.of(X * factors, y, root, best[0] * 2.0 ** np.arange(-1, 1.1, 0.5))
        edges = np.cumsum(special.softmax(-grid.loss))
        chosen = np.searchsorted(edges, (np.arange(N_MEMBERS) + 0.5) / N_MEMBERS)
        evidence = special.logsumexp(-grid.loss) - np.log(len(grid.loss)) - stretch.sum()
        rows = data.X, data.y, data.weight, y
        return cls(*rows, factors, grid.points[chosen], grid.variance[chosen], float(evidence))

    @cached_property
    def _layer(self) -> np.ndarray:
        return _units(len(self.factors))

    def _features(self, X: Any, point: np.ndarray) -> Any:
        X, (gain, share, _) = X * self.factors, point
        parts = [
            0 * X[:, :1] + 1,
            (1 - share) ** 0.5 * X,
            share**0.5 * _hidden(X, self._layer, gain),
        ]
        return np.concatenate(parts, axis=1)

    @cached_property
    def _members(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each one's mean weights, the axes that the rows inform, and what is left along those."""
        root, members = np.sqrt(self.weight, dtype=np.float64)[:, None], []
        for point in self.points:
            left, values, axes = np.linalg.svd(self._features(self.X, point) * root, False)
            along = (values / (values**2 + point[2]))[:, None] * (left.T @ (self.targets * root))
            members.append((axes.T @ along, axes.T, point[2] / (values**2 + point[2])))
        return members

    @property
    def work(self) -> int:
        return N_MEMBERS * N_UNITS * (len(self.X) + len(self.factors))

    @property
    def footprint(self) -> int:
        return 4 * (N_UNITS + len(self.factors))

    @property
    def _noise(self) -> np.ndarray:
        return np.log(self.points[:, None, 2:] * self.variances[:, None]) / 2

    def formula(self, x: Any) -> Outputs:
        means, variances = [], []
        for point, prior, (weights, axes, left) in zip(
            self.points, self.variances, self._members, strict=True
        ):
            features = self._features(x, point)
            doubt = (features**2).sum(axis=1) - (features @ axes) ** 2 @ (1 - left)
            means.append(features @ weights)
            variances.append(doubt.clip(min=1e-14)[:, None] * prior)
        return Outputs(np.stack(means), np.stack(variances), self._noise)

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        return self.formula(x.cpu().numpy())  # type: ignore[union-attr]

    def functions(self, x: Inputs) -> Outputs:
        count, drawn = N_FUNCTIONS // N_MEMBERS, []
        for number, (weights, axes, left) in enumerate(self._members):
            normals = fixed_draws(count, *weights.shape, seed=number + 1)
            normals += axes @ ((np.sqrt(left) - 1)[:, None] * (axes.T @ normals))
            features = self._features(x.cpu().numpy(), self.points[number])  # type: ignore[union-attr]
            drawn.append(features @ (weights + normals * np.sqrt(self.variances[number])))
        return Outputs(np.concatenate(drawn), None, self._noise.repeat(count, axis=0))

    def rescaled(self, inputs: Affine, targets: Affine) -> "ExactPosterior":
        X, y = (
            (gain * v + shift).astype(np.float32)
            for v, (gain, shift) in ((self.X, inputs), (self.y, targets))
        )
        return replace(self, X=X, y=y)

    def followed_by(self, data: Rows) -> Rows:
        """Return its rows and further ones. Inputs that are new start as zero."""
        X = np.pad(self.X, [(0, 0), (0, data.X.shape[1] - self.X.shape[1])])
        upper = None if data.upper is None else self.y
        return Rows.join(
            [
                Rows(X, self.y, self.weight, upper=upper),
                Rows(data.X, data.y, data.weight, upper=data.upper),
            ]
        )
