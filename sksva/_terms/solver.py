"""Bayesian regression on fixed features, by Laplace's method, with variances set by the evidence.

Dense features get a whole covariance, which all targets share. Sparse ones get variances alone.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.sparse.linalg import LinearOperator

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

    def of_weights(self, variances: np.ndarray) -> np.ndarray:
        """Return each weight's variance, given each block's."""
        return self.fixed + variances @ self.profiles


class Solved(NamedTuple):
    """The mode and the prior that the evidence chose. Dense features come first."""

    weights: np.ndarray
    noise: np.ndarray
    prior: np.ndarray  # each weight's variance
    curvature: np.ndarray  # (rows, targets)
    gram: np.ndarray  # the dense features', weighted by the mean curvature


def whitening(gram: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return an upper triangular root of the covariance inv(gram + diag(1 / prior)).

    ``gram`` is shaped (features, features), and ``prior`` has each weight's variance.
    """
    std = np.sqrt(prior)
    precision = gram * std * std[:, None]
    # Rounding must not make a nearly noiseless fit's precision indefinite.
    precision[np.diag_indices(len(std))] += 1 + 1e-14 * precision.trace()
    factor = linalg.cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T * std[:, None]


def strong_part(gram: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return a Gram matrix without the directions in which it says less than the prior.

    Those hardly change a variance. But on few rows they complete the span of the rows' features,
    from which anyone could tell each row exactly.
    """
    stds = np.sqrt(np.outer(prior, prior))
    values, vectors = linalg.eigh(gram * stds, subset_by_value=(1, np.inf))
    return (vectors * values) @ vectors.T / stds


def mode(
    design: Any, loss: Loss, noise: np.ndarray, prior: np.ndarray, root: Any, start: np.ndarray
) -> np.ndarray:
    """Return the most probable weights, shaped (features, targets).

    Parameters
    ----------
    design : shape (rows, features)
    loss
        The same rows' loss, given their outputs.
    noise
        The likelihood's parameters, which stay as they are.
    prior : shape (features,)
        Each weight's prior variance.
    root : shape (features, features)
        Roughly a root of the posterior covariance, which preconditions the search.
    start : shape (features, targets)
    """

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


def _beside(dense: np.ndarray, members: Any) -> LinearOperator:
    """Return a dense and a sparse matrix side by side, without copying either."""
    split = dense.shape[1]

    def times(weights: np.ndarray) -> np.ndarray:
        return dense @ weights[:split] + members @ weights[split:]

    def transposed(values: np.ndarray) -> np.ndarray:
        return np.vstack([dense.T @ values, members.T @ values])

    shape = len(dense), split + members.shape[1]
    return LinearOperator(shape, times, transposed, times, np.float64, transposed)


class _Root(NamedTuple):
    """A root of the weights' covariance: whole for dense features, and diagonal for the rest."""

    dense: np.ndarray
    stds: np.ndarray  # (groups, targets)

    @classmethod
    def of(cls, gram: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> "_Root":
        first, rest = np.split(prior, [len(gram)])
        return cls(whitening(gram, first), (counts + 1 / rest[:, None]) ** -0.5)

    @property
    def T(self) -> "_Root":
        return _Root(self.dense.T, self.stds)

    @property
    def variances(self) -> np.ndarray:
        """Each weight's, averaged over the targets."""
        return np.append((self.dense**2).sum(axis=1), (self.stds**2).mean(axis=1))

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        first, rest = np.split(other, [len(self.dense)])
        return np.vstack([self.dense @ first, self.stds * rest])


def _variances_after(
    variances: np.ndarray, prior: Prior, weights: np.ndarray, determined: np.ndarray
) -> np.ndarray:
    """Make MacKay's (1992) step: a block's summed squares, over the number that the data sets."""
    total = prior.of_weights(variances)
    squares = variances * (prior.profiles @ ((weights**2).sum(axis=1) / total**2))
    count = variances * (prior.profiles @ (determined / total)) * weights.shape[1]
    pull = 2 * np.log(variances / TYPICAL_VARIANCE) / LOG_STD**2
    return variances * (squares + (-pull).clip(min=0) + 1e-6) / (count + pull.clip(min=0) + 1e-6)


def solve(dense: np.ndarray, members: Any, prior: Prior, loss: Loss) -> Solved:
    """Find the weights' mode, with the blocks' variances and the noise that the evidence prefers.

    Parameters
    ----------
    dense : shape (rows, features)
    members : sparse, shape (rows, groups)
        What each row's groups' effects are multiplied by. Those follow the dense features' weights.
    prior
        How the blocks' variances make each weight's.
    loss
        The rows' loss, given outputs shaped (rows, targets).
    """
    design, split, n_rows = _beside(dense, members), dense.shape[1], loss.weight.sum()
    squares = members.power(2)
    weights = np.zeros((len(prior.fixed), loss.likelihood.n_targets))
    noise = np.full(loss.likelihood.n_noise, FIRST_NOISE)
    block_variances = np.full(len(prior.profiles), TYPICAL_VARIANCE)
    variances = prior.of_weights(block_variances)
    gram, last_precisions = np.zeros((split, split)), np.zeros(len(dense))
    progress, change = np.full(len(noise) + 1, np.inf), np.inf
    for rounds_left in reversed(range(MAX_ROUNDS)):
        curvature = loss.curvature(design @ weights, noise)
        precisions = curvature.mean(axis=1)
        factor = precisions.sum() / (last_precisions.sum() or 1)
        if np.allclose(precisions, factor * last_precisions, 1e-6, 0):
            gram *= factor  # only the noise has changed
        else:
            scaled = dense * np.sqrt(precisions)[:, None]
            gram = scaled.T @ scaled
        last_precisions, counts = precisions, squares.T @ curvature
        root = _Root.of(gram, counts, variances)
        weights = mode(design, loss, noise, variances, root, weights)
        if not rounds_left or change < CONVERGED:
            break

        # Update the variances on the loss's quadratic approximation at this mode.
        pull = np.vstack([gram @ weights[:split], counts * weights[split:]])
        pull += weights / variances[:, None]
        moved = weights
        for update in range(N_UPDATES):
            if update:
                root = _Root.of(gram, counts, variances)
                moved = root @ (root.T @ pull)
            determined = (1 - root.variances / variances).clip(min=1e-12)
            block_variances = _variances_after(block_variances, prior, moved, determined)
            variances = prior.of_weights(block_variances)

        # For a Gaussian, this is the squared residuals' sum over the rows that are left free.
        errors = (n_rows - loss(design @ weights, noise).by_noise).clip(min=1e-3 * n_rows)
        noise = noise + np.log(errors / max(n_rows - determined.sum(), 1)) / 2
        reached = np.append(noise, np.log(determined.sum() + 1) / 2)
        progress, change = reached, np.abs(reached - progress).max()
    return Solved(weights, noise, variances, curvature, gram)
