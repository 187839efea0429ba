"""Each block's mathematics, against something independent."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import BayesianRidge, LogisticRegression, PoissonRegressor
from sklearn.model_selection import LeaveOneOut

from sksva._data.rows import Rows
from sksva._fit import relevance as gains
from sksva._fit.debiasing import residual_lines
from sksva._likelihoods import REGRESSION, Logistic, Softmax
from sksva._predictive.posterior import Outputs
from sksva._terms import solver
from sksva._terms.base import Query
from sksva._terms.blocks import Line, Smooth
from sksva._terms.keys import Key, find_subjects
from sksva._terms.levels import Levels
from sksva._terms.linear import Linear
from sksva._terms.loss import Loss

seeds = st.integers(0, 10_000)
GAUSSIAN = REGRESSION["gaussian"](np.full(1, 1e-4))


def loss_of(name, X, y):
    likelihood = (
        Logistic(np.zeros(1))
        if name == "logistic"
        else REGRESSION[name](np.ones(1) if name == "poisson" else np.full(1, 1e-4))
    )
    return Loss(likelihood, Rows(X, y[:, None].astype(float), np.ones(len(y))))


def no_groups(n_rows):
    return sparse.csr_array((n_rows, 0))


def test_the_solver_finds_the_evidence_s_variances_and_their_posterior():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 60))
    y = X @ rng.normal(0, 0.2, 60) + 0.5 * rng.normal(size=400)
    prior = solver.Prior(np.zeros(60), np.full((1, 60), 1 / 60))
    ours = solver.solve(X, no_groups(400), prior, loss_of("gaussian", X, y))
    peer, root = (
        BayesianRidge(fit_intercept=False).fit(X, y),
        solver.whitening(ours.gram, ours.prior),
    )
    assert np.exp(-2 * ours.noise[0]) == pytest.approx(peer.alpha_, rel=0.03)
    assert_allclose(1 / ours.prior, peer.lambda_, rtol=0.05)
    assert_allclose(ours.weights[:, 0], peer.coef_, atol=2e-3)
    assert_allclose(root @ root.T, peer.sigma_, atol=0.03 * peer.sigma_.max())


@pytest.mark.parametrize("name", ["logistic", "poisson"])
def test_the_mode_is_the_penalised_generalised_linear_model_s(name):
    rng = np.random.default_rng(0)
    linear = (X := rng.normal(size=(300, 4))) @ [0.6, -0.4, 0, 0.2]
    if name == "logistic":
        y, peer = linear + rng.logistic(size=300) > 0, LogisticRegression(C=0.1)
    else:
        y, peer = rng.poisson(np.exp(linear)), PoissonRegressor(alpha=10 / 300)
    prior = solver.Prior(np.r_[1e4, np.full(4, 0.1)], np.zeros((0, 5)))
    ours = solver.solve(np.c_[np.ones(300), X], no_groups(300), prior, loss_of(name, X, y))
    assert_allclose(ours.weights[1:, 0], peer.fit(X, y).coef_.ravel(), atol=5e-3)


@given(seeds)
def test_a_stream_of_batches_gives_the_posterior_of_all_rows(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    linear = Linear((Line(np.arange(3)),), np.zeros((4, 1)), np.eye(4), np.ones(1), np.log([0.5]))
    for rows in np.split(np.arange(40), [rng.integers(1, 39)]):
        linear = linear.updated(X[rows], loss_of("gaussian", X[rows], y[rows]))
    design = np.column_stack([np.ones(40), X])
    covariance = np.linalg.inv(np.eye(4) + design.T @ design / 0.25)
    mean, variance = linear.moments(X, True)
    assert_allclose(mean[:, 0], design @ covariance @ design.T @ y / 0.25, atol=0.02)
    assert_allclose(variance[:, 0], np.diag(design @ covariance @ design.T), rtol=1e-3)


def test_smooth_features_give_a_gaussian_kernel_and_their_own_slopes():
    rng, lengths = np.random.default_rng(0), np.array([2.0, 0.7])
    x = rng.normal(size=(6, 2))
    blocks = [Smooth.draw(np.arange(2), 1 / lengths, 1, rng) for _ in range(200)]
    features = np.hstack([block.features(x) for block in blocks])
    assert_allclose(2 * features @ features.T / features.shape[1], RBF(lengths)(x), atol=0.03)
    weights = rng.normal(size=blocks[0].width)
    slope = optimize.approx_fprime(x[0], lambda row: blocks[0].features(row[None])[0] @ weights)
    assert_allclose(blocks[0].slopes(x, weights)[0], slope, atol=1e-4)


@given(seeds, st.sampled_from([0.1, 10, 1e5]))
def test_smooth_features_are_the_cosines_of_angles_of_any_size(seed, size):
    rng = np.random.default_rng(seed)
    x, block = size * rng.normal(size=(9, 2)), Smooth.draw(np.arange(2), np.ones(2), 1, rng)
    assert_allclose(block.features(x), np.cos(x @ block.directions + block.phases), atol=1e-9)


@given(seeds, st.integers(1, 70), st.integers(1, 40))
def test_a_triangular_root_gives_each_row_its_quadratic_form(seed, n_rows, width):
    rng = np.random.default_rng(seed)
    X, root = rng.normal(size=(n_rows, width)), np.triu(rng.normal(size=(width + 1, width + 1)))
    blocks, weights = (Line(np.arange(width)),), np.zeros((width + 1, 1))
    linear = Linear(blocks, weights, root, np.full(1, 2.0), np.zeros(1))
    design = np.column_stack([np.ones(n_rows), X])
    expected = 2 * np.diag(design @ root @ root.T @ design.T)
    assert_allclose(linear.moments(X, True)[1][:, 0], expected)


@given(seeds)
def test_the_evidence_its_gradient_and_its_leave_one_out_error(seed):
    rng = np.random.default_rng(seed)
    x, y, groups = rng.normal(size=(15, 2)), rng.normal(size=(15, 1)), rng.integers(4, size=(15, 1))
    found = gains.evidence(logs := rng.normal(-0.5, 0.5, 4), x, y, groups)
    noise, shared, *inverse_lengths = np.exp(logs)
    kernel = RBF(1 / np.array(inverse_lengths))(x) + 1 + shared * (groups == groups.T)
    kernel += noise * np.eye(15)
    scale = y[:, 0] @ np.linalg.solve(kernel, y[:, 0]) / 15
    density = stats.multivariate_normal(cov=scale * kernel).logpdf(y[:, 0])
    assert found.loss == pytest.approx(-density - 7.5 * np.log(2 * np.pi * np.e), abs=1e-4)
    numerical = optimize.approx_fprime(logs, lambda own: gains.evidence(own, x, y, groups).loss)
    assert_allclose(found.gradient, numerical, atol=1e-4)
    errors = [
        y[left] - kernel[np.ix_(left, rest)] @ np.linalg.solve(kernel[np.ix_(rest, rest)], y[rest])
        for rest, left in LeaveOneOut().split(x)
    ]
    assert found.error == pytest.approx(np.mean(np.square(errors)), rel=1e-4)


@given(st.sets(st.integers(0, 60), min_size=1))
def test_levels_find_exactly_their_own_groups(known):
    keys, asked = np.array(sorted(known), float), np.arange(-2.0, 63)[:, None]
    levels = Levels(Key.of_level(0), keys, keys[:, None] + 1, np.full(len(keys), 0.1), 2.0)
    is_known = np.isin(asked, keys)
    mean, variance, novelty, *_ = levels.moments(Query(asked, asked, GAUSSIAN), None)
    assert_array_equal(mean, np.where(is_known, asked + 1, 0))
    assert_array_equal(variance, np.where(is_known, 0.1, 0))
    assert_array_equal(novelty, np.where(is_known, 0, 2))


def test_a_new_group_s_rows_share_each_draw_and_two_groups_do_not():
    levels = Levels(Key.of_level(0), np.zeros(1), np.zeros((1, 1)), np.ones(1), 4.0)
    X, zeros = np.array([[-5.0], [-5.0], [-6.0]]), Outputs(np.zeros((4000, 3, 1)), None, None)
    draws = levels.draws(Query(X, X, GAUSSIAN), zeros).mean[..., 0]
    assert_allclose(np.cov(draws.T), [[4, 4, 0], [4, 4, 0], [0, 0, 4]], atol=0.3)


def test_the_columns_that_a_subject_s_visits_share_are_a_key():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(100), 6)
    visits, none = rng.normal(size=(600, 2)), np.zeros(0, int)
    key = find_subjects(X := np.hstack([visits, rng.normal(size=(100, 3))[subject]]), none)
    assert key.positions.tolist() == [2, 3, 4]
    assert len(set(zip(key.groups(X)[1], subject, strict=True))) == 100
    assert not find_subjects(np.round(rng.normal(size=(600, 5)), 1), none)


def test_debiasing_takes_no_wild_step_for_a_class_that_is_all_but_certain():
    """A right row's working residual is 1, so no logit has reason to move by much more."""
    labels, rng = np.arange(600) % 10, np.random.default_rng(0)
    is_own = labels[:, None] == np.arange(10)
    X = np.c_[is_own[:, 0], rng.normal(size=600)].astype(np.float32)
    weight = np.where(is_own, 0.2, 0.02) * np.where(is_own[:, :1] | (np.arange(10) == 0), 1e-4, 1)
    fits = [(np.where(is_own, 1.0, -1.0), weight)]
    (line,) = residual_lines(Softmax(np.zeros(10)), X, 600, fits)
    assert np.abs(line).max() < 2
