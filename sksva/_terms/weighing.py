"""Held-out rows weigh the terms that the direct layer would add to a network's outputs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from .._data.rows import Rows
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs
from .loss import Loss, centre, residuals

TAIL = 0.3  # of an error's own square in its variance, so that a few large ones decide nothing
SHARPNESS_PRECISION = 4.0


class WeightPrior(NamedTuple):
    """A Gaussian prior on each weight, which lies from zero to ``highest``."""

    mean: float
    precision: float
    highest: float


def _for_classes(loss: Loss, base: np.ndarray, terms: np.ndarray, prior: WeightPrior) -> np.ndarray:
    """Minimise the log loss. The logits may sharpen too, since calibration will let them."""

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = loss(base + np.tensordot(point, every, 1), np.zeros(0))
        pull = precisions * (point - means)
        value = slopes.value + pull @ (point - means) / 2
        return value, np.tensordot(every, slopes.by_outputs, 2) + pull

    every, count = np.concatenate([terms, base[None]]), len(terms)
    means = np.append(np.full(count, prior.mean), 0)
    precisions = np.append(np.full(count, prior.precision), SHARPNESS_PRECISION)
    bounds = [(0, prior.highest)] * count + [(-0.5, 2)]
    *weights, sharper = optimize.minimize(
        objective, means.clip(max=prior.highest), jac=True, bounds=bounds
    ).x
    return np.minimum(np.array(weights) / (1 + sharper), prior.highest)


def weigh(
    likelihood: Likelihood, base: Outputs, terms: np.ndarray, rows: Rows, prior: WeightPrior
) -> np.ndarray:
    """Return the weight of each term that best corrects some held-out predictions.

    Parameters
    ----------
    base
        The outputs without the terms.
    terms : shape (terms, rows, targets)
        What each would add to them with a weight of 1.
    rows
        The held-out rows.
    prior
        Of each weight.
    """
    if likelihood.classifies:
        loss = Loss(likelihood, replace(rows, offset=None))
        return _for_classes(loss, centre(likelihood, base), terms, prior)
    wanted, weight = residuals(likelihood, base, rows)
    # Skewed errors, once the large ones count less, would reward any term that lowers the mean.
    terms = terms - (terms * weight).sum(axis=1, keepdims=True) / weight.sum(axis=0)
    design, wanted = (terms * np.sqrt(weight)).reshape(len(terms), -1).T, wanted * np.sqrt(weight)
    weights, root_precision = np.zeros(len(terms)), prior.precision**0.5
    for _ in range(6):  # the errors' size tells how much the rows count beside the prior
        squares = (wanted.ravel() - design @ weights) ** 2
        size = np.sqrt((1 - TAIL) * squares.mean() + TAIL * squares) + 1e-30
        matrix = np.vstack([design / size[:, None], root_precision * np.eye(len(terms))])
        values = np.append(wanted.ravel() / size, np.full(len(terms), root_precision * prior.mean))
        weights = optimize.lsq_linear(matrix, values, (0, prior.highest), "bvls").x
    return weights
