"""Fits the groups' effects to all rows, and gives each row the effects that the others imply."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._terms.base import Query
from .._terms.keys import Key
from .._terms.levels import Levels
from .._terms.loss import Loss
from .._terms.solver import mode
from .pairs import Effect

N_FOLDS = 8
MOST_TAKEN = 1 / 3  # of a nested group's effect, by the group that it lies in
CAUTION = 2.0  # standard errors by which a new group's variance exceeds its estimate


def _posterior(
    design: Any, loss: Loss, noise: np.ndarray, prior: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Search from some ``means`` (groups, targets). Return the mode, and each group's variance."""
    counts = design.power(2).T @ loss.curvature(design @ means, noise)
    # A class that a group never has is unlikely, however unsure its logit: the likeliest counts.
    variances = 1 / (
        (counts.max if loss.likelihood.is_softmax else counts.mean)(axis=1) + 1 / prior
    )
    return mode(design, loss, noise, prior, sparse.diags_array(variances**0.5), means), variances


def _cross_fitted(
    design: Any, finest: Any, loss: Loss, noise: np.ndarray, prior: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's effects (rows, targets) and their variance (rows, 1) without its fold.

    The rows of each of the ``finest`` groups are dealt in turn, so a small one loses a single row.
    """
    folds = np.argsort(np.argsort(finest.indices, kind="stable")) % N_FOLDS
    offset, variance = np.zeros((len(folds), means.shape[1])), np.zeros((len(folds), 1))
    for fold in np.unique(folds):
        is_held = folds == fold
        others = Loss(loss.likelihood, replace(loss.rows, weight=loss.rows.weight * ~is_held))
        found, variances = _posterior(design, others, noise, prior, means)
        offset[is_held] = design[is_held] @ found
        variance[is_held, 0] = design[is_held].power(2) @ variances
    return offset, variance


def _widening(key: Key, n_groups: int, X: np.ndarray) -> float:
    """Return a new group's variance, over that which the evidence gave the known ones.

    A class's effect lacks the share that its school's has taken from it, and a new class's doesn't.
    """
    is_nested = key.is_level and len(key.positions) > 1
    taken = len(np.unique(X[:, key.positions[0]])) / n_groups if is_nested else 0
    return (1 + CAUTION * (2 / n_groups) ** 0.5) / (1 - min(taken, MOST_TAKEN)) ** 2


def fit_effects(
    effects: list[Effect],
    priors: np.ndarray,
    has_offset: np.ndarray,
    query: Query,
    loss: Loss,
    noise: np.ndarray,
) -> tuple[tuple[Levels, ...], np.ndarray, np.ndarray]:
    """Return a term for each effect, and the rows' offsets and their variances.

    Parameters
    ----------
    priors, has_offset : shape (effects,)
        The variance of each, and whether it is to be learned or only allowed for.
    query, loss
        The rows, and their loss given what the effects add to the rest of the model.
    noise
        The likelihood's parameters.
    """
    likelihood = query.likelihood
    keys, parts = zip(*(effect.design(query) for effect in effects), strict=True)
    design, sizes = sparse.hstack(parts, "csr"), list(map(len, keys))
    prior = np.repeat(np.where(has_offset, priors, 1e-14), sizes)
    means = np.zeros((len(prior), likelihood.n_targets))
    for _ in range(2):  # the curvature depends on the means
        means, variances = _posterior(design, loss, noise, prior, means)
    offset, variance = _cross_fitted(design, parts[np.argmax(sizes)], loss, noise, prior, means)

    zeros = np.zeros((1, 1, likelihood.n_outputs))
    lift = -likelihood.keep_mean(zeros, zeros + 1e-3)[0, 0, : likelihood.n_targets] / 1e-3
    levels = []
    for number, places in enumerate(np.split(np.arange(len(prior)), np.cumsum(sizes)[:-1])):
        key, along = effects[number]
        of_new = float(priors[number] * _widening(key, len(places), query.X))
        found = keys[number], means[places], variances[places]
        term = Levels(key, *found, of_new, lift * has_offset[number], number, along)
        levels.append(term.only(np.bincount(parts[number].indices) >= term.fewest_rows))
    return tuple(levels), offset + variance * lift, variance
