"""Bayesian regression on fixed features, by Laplace's method, with variances set by the evidence.

Dense features get a whole covariance, which all targets share. Sparse ones get a variance each.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from .loss import Loss

# Rounds find the mode, and then update the variances twice. They end once one changes the noise's
# logarithm, and the logarithm of the number of weights that the data sets, by so little.
MAX_ROUNDS, N_UPDATES, CONVERGED = 25, 2, 0.04
TYPICAL_VARIANCE, LOG_STD = 0.5, 3.0  # the log-normal prior of what a block adds to an output
FIRST_NOISE = -0.7
SETTLED = 0.02  # posterior standard deviations from the mode


class Prior(NamedTuple):
    """Each weight's variance: ``fixed``, plus the ``profiles`` (blocks, features) times theirs."""

    fixed: np.ndarray
    profiles: np.ndarray


class Solved(NamedTuple):
    """The mode and the prior that the evidence chose. Dense features come first."""

    weights: np.ndarray
    noise: np.ndarray
    prior: np.ndarray  # each weight's variance
    curvature: np.ndarray  # (rows, targets)
    gram: np.ndarray  # the dense features', weighted by the mean curvature


def whitening(gram: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return a root of the covariance inv(gram + diag(1 / prior))."""
    std = np.sqrt(prior)
    precision = gram * std * std[:, None]
    # Rounding must not make a nearly noiseless fit's precision indefinite.
    precision[np.diag_indices(len(std))] += 1 + 1e-14 * precision.trace()
    factor = linalg.cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T * std[:, None]


def mode(
    design: Any, loss: Loss, noise: np.ndarray, prior: np.ndarray, root: Any, start: np.ndarray
) -> np.ndarray:
    """Return the most probable weights. ``root`` is roughly their covariance's, to precondition."""

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start + root @ flat.reshape(start.shape)
        slopes, pull = loss(design @ weights, noise), weights / prior[:, None]
        gradient = root.T @ (design.T @ slopes.by_outputs + pull)
        return slopes.value + (weights * pull).sum() / 2, gradient.ravel()

    options = {"maxiter": 15, "gtol": SETTLED, "ftol": 0, "maxcor": 5}
    best = optimize.minimize(
        objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
    )
    return start + root @ best.x.reshape(start.shape)


class _Beside(NamedTuple):
    """A dense and a sparse matrix, side by side or, with ``diagonal``, corner to corner."""

    dense: np.ndarray
    rest: Any
    diagonal: bool = False

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        first, second = np.split(other, [self.dense.shape[1]])
        parts = self.dense @ first, self.rest @ second
        return np.vstack(parts) if self.diagonal else parts[0] + parts[1]

    @property
    def T(self) -> Any:
        return _Beside(self.dense.T, self.rest, True) if self.diagonal else _Above(self)


class _Above(NamedTuple):
    matrix: _Beside

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return np.vstack([self.matrix.dense.T @ other, self.matrix.rest.T @ other])


def _variances_after(
    variances: np.ndarray, prior: Prior, weights: np.ndarray, determined: np.ndarray
) -> np.ndarray:
    """Make MacKay's (1992) step: a block's summed squares, over the number that the data sets."""
    own = prior.fixed + variances @ prior.profiles
    squares = variances * (prior.profiles @ ((weights**2).sum(axis=1) / own**2))
    count = variances * (prior.profiles @ (determined / own)) * weights.shape[1]
    pull = 2 * np.log(variances / TYPICAL_VARIANCE) / LOG_STD**2
    return variances * (squares + (-pull).clip(min=0) + 1e-6) / (count + pull.clip(min=0) + 1e-6)


def solve(dense: np.ndarray, members: Any, prior: Prior, loss: Loss) -> Solved:
    """Fit dense features, and sparse ones that are 1 for the ``members`` of a level."""
    design, split, n_rows = _Beside(dense, members), dense.shape[1], loss.weight.sum()
    weights = np.zeros((len(prior.fixed), loss.likelihood.n_targets))
    noise = np.full(loss.likelihood.n_noise, FIRST_NOISE)
    variances, last = np.full(len(prior.profiles), TYPICAL_VARIANCE), np.zeros(len(dense))
    gram, before, change = np.zeros((split, split)), np.full(len(noise) + 1, np.inf), np.inf
    for rounds_left in reversed(range(MAX_ROUNDS)):
        curvature = loss.curvature(design @ weights, noise)
        mean = curvature.mean(axis=1)
        if np.allclose(mean * last.sum(), last * mean.sum(), 1e-6, 0) and last.any():
            gram *= mean.sum() / last.sum()  # only the noise has changed
        else:
            scaled = dense * np.sqrt(mean)[:, None]
            gram = scaled.T @ scaled
        last, counts, own = mean, members.T @ mean, prior.fixed + variances @ prior.profiles
        root, stds = whitening(gram, own[:split]), (counts + 1 / own[split:]) ** -0.5
        roots = _Beside(root, sparse.diags_array(stds), True)
        weights = mode(design, loss, noise, own, roots, weights)
        if not rounds_left or change < CONVERGED:
            break
        # The variances move on the quadratic that touches the loss at this mode.
        pull = np.vstack([gram @ weights[:split], counts[:, None] * weights[split:]])
        pull, moved = pull + weights / own[:, None], weights
        for update in range(N_UPDATES):
            if update:
                root, stds = whitening(gram, own[:split]), (counts + 1 / own[split:]) ** -0.5
                moved = np.vstack(
                    [root @ (root.T @ pull[:split]), stds[:, None] ** 2 * pull[split:]]
                )
            determined = (1 - np.append((root**2).sum(axis=1), stds**2) / own).clip(min=1e-12)
            variances = _variances_after(variances, prior, moved, determined)
            own = prior.fixed + variances @ prior.profiles
        # For a Gaussian, this is the squared residuals' sum over the rows that are left free.
        squares = (n_rows - loss(design @ weights, noise).by_noise).clip(min=1e-3 * n_rows)
        noise = noise + np.log(squares / max(n_rows - determined.sum(), 1)) / 2
        after = np.append(noise, np.log(determined.sum() + 1) / 2)
        before, change = after, np.abs(after - before).max()
    return Solved(weights, noise, own, curvature, gram)
