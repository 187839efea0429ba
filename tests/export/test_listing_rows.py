"""Tries every row of a few small whole numbers against what a model stores, and lists the best.

The attack on the covariance lists many of the rows once the guard against it is taken away.
"""

import numpy as np
import pytest
from scipy import linalg, ndimage
from support import quick

import sksva
from sksva._fit import before_network as before
from sksva._fit import boosting
from sksva._terms.linear import features

SHAPE = (20, 18, 15, 4)
CANDIDATES = np.indices(SHAPE).reshape(4, -1).T.astype(float)


def fitted(n_rows, copies=1):
    """Return a model's state, the inputs of all candidates, and the training rows' places."""
    rng = np.random.default_rng(0)
    X = CANDIDATES[places := rng.choice(len(CANDIDATES), n_rows, replace=False)]
    y = X[:, 0] / 5 + np.sin(X[:, 1] / 2) + X[:, 2] * X[:, 3] / 20 + rng.normal(0, 0.5, n_rows)
    state = quick(sksva.PBPRegressor).fit(X.repeat(copies, 0), y.repeat(copies))._fitted
    return state, state.encoder.transform(CANDIDATES), places


def listed(places, *scores):
    """Return the largest share of the training rows that any of some scores ranks first."""
    return max(np.isin(np.argsort(-own)[: len(places)], places).mean() for own in scores)


def peaks(values):
    grid = values.reshape(SHAPE).astype(float)
    return np.abs(grid - ndimage.uniform_filter(grid, 3, mode="nearest")).ravel()


def term_of(state, name):
    return next(term for term in state.terms if term.name == name)


def from_the_trees(n_rows, copies, monkeypatch):
    """Look for peaks in the outputs and the variances, even of trees that got no share."""
    grown, boost = [], boosting.boost
    monkeypatch.setattr("sksva._fit.inputs.boost", lambda *a: grown.append(boost(*a)) or grown[0])
    _, x, places = fitted(n_rows, copies)
    trees = grown[0].term
    leaves, (mean, variance) = trees.forest.leaves(x), trees.whole(x)
    density = trees.precisions / np.bincount(leaves.ravel(), None, len(trees.values)).clip(1)
    density = np.log(density[leaves]).sum(axis=1)
    return listed(places, density, peaks(density), peaks(mean), peaks(variance))


@pytest.mark.parametrize(("n_rows", "copies"), [(60, 1), (300, 1), (60, 6)])
def test_the_trees_list_no_rows(n_rows, copies, monkeypatch):
    assert from_the_trees(n_rows, copies, monkeypatch) < 0.15


def from_the_covariance(n_rows, monkeypatch):
    """Look for the rows whose features lie in the span of the data's part of the precision."""
    whole, priors = before.DenseFit.whole, []

    def watched(fit):
        priors.append(fit.solved.prior)  # which is a few numbers, so anyone could find it
        return whole(fit)

    monkeypatch.setattr(before.DenseFit, "whole", watched)
    state, x, places = fitted(n_rows)
    (linear,), stds = term_of(state, "smooth").linear, np.sqrt(priors[0])
    inverse = linalg.inv(linear.root.astype(float)) * stds
    values, axes = linalg.eigh(inverse.T @ inverse - np.eye(len(stds)))
    squares = (features(linear.blocks, x) * stds @ axes) ** 2
    return listed(places, *(-squares @ (1 / (values.clip(0) + s)) for s in (1, 1e-2, 1e-4, 1e-6)))


@pytest.mark.parametrize("n_rows", [40, 80])
def test_the_dense_blocks_covariance_lists_no_rows(n_rows, monkeypatch):
    assert from_the_covariance(n_rows, monkeypatch) < 0.15
    monkeypatch.setattr(before, "strong_part", lambda gram, _: gram)
    assert from_the_covariance(n_rows, monkeypatch) > 0.4
