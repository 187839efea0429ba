"""The ordinal likelihood, and the limit on any noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import HEADLINE, quick

import sksva

SCALE, CUTS = np.array([0.5, 1, 1.5, 3, 4.7]), np.array([-3, -0.5, 0, 1.5])


def ratings(n):
    """Return rows, their ratings, and the true log probabilities of those."""
    X = (rng := np.random.default_rng(0)).normal(size=(n, 3))
    latent = 2 * X[:, 0] - X[:, 1]
    ranks = np.digitize(latent + rng.logistic(size=n), CUTS)
    chances = np.diff(special.expit(CUTS - latent[:, None]), prepend=0, append=1)
    return X, SCALE[ranks], np.log(chances[np.arange(n), ranks])


@pytest.mark.parametrize("kind", HEADLINE)
def test_auto_finds_a_scale_and_nearly_its_true_probabilities(kind):
    X, y, logs = ratings(2000)
    model = quick(kind).fit(X[:800], y[:800])
    dist, values = model.predict_dist(X[800:]), np.broadcast_to(SCALE[:, None], (5, 1200))
    assert model.likelihood_ == "ordinal"
    assert dist.log_prob(y[800:]).mean() > logs[800:].mean() - 0.025
    for found in (
        dist.quantile([1e-6, 0.3, 0.99]),
        dist.sample(5, 0),
        model.sample_y(9 * X, 3, 0, True),
    ):
        assert np.isin(found, SCALE).all()
    chances = np.exp(list(map(dist.log_prob, values)))
    assert_allclose(chances.sum(axis=0), 1)
    assert_allclose(SCALE @ chances, dist.mean())
    assert_allclose(SCALE**2 @ chances, dist.mean() ** 2 + dist.std() ** 2)
    assert_allclose(dist.cdf(1.2), chances[:2].sum(axis=0))
    between = np.einsum("in,jn,ij->n", chances, chances, np.abs(SCALE[:, None] - SCALE))
    crps = (chances * np.abs(values - y[800:])).sum(axis=0) - between / 2
    assert sksva.metrics.neg_crps_scorer(model, X[800:], y[800:]) == pytest.approx(-crps.mean())


def test_small_counts_with_a_thin_tail_stay_counts():
    X = (rng := np.random.default_rng(0)).normal(size=(800, 2))
    y = rng.poisson(np.exp(X[:, 0] / 3))
    assert quick(sksva.PBPRegressor).fit(X, y).likelihood_ == "negative_binomial"


def test_a_named_scale_refuses_too_many_values_and_a_stream_s_new_one():
    X, y, _ = ratings(200)
    model = quick(sksva.PBPRegressor, likelihood="ordinal")
    with pytest.raises(ValueError, match=r"from 2 to 100 distinct values.*y has 200"):
        model.fit(X, X[:, 0])
    model.partial_fit(X[:100], y[:100]).partial_fit(X[100:102], y[100:102])
    assert np.isin(model.predict_interval(X), SCALE).all()
    with pytest.raises(ValueError, match=r"fitted on, \[0.5, .*but y is 2 at row 0"):
        model.partial_fit(X[:1], [2.0])


@pytest.mark.parametrize("kind", HEADLINE)
def test_no_corner_of_the_training_range_gets_a_vast_interval(kind):
    X = (rng := np.random.default_rng(0)).standard_t(4, (400, 8))
    y = np.round(3.5 + rng.normal(size=400) * np.exp(X[:, :4].sum(axis=1) / 3 - 1)).clip(1, 6)
    model = quick(kind, likelihood="heteroscedastic").fit(X, y)
    corners = np.where(rng.random((300, 8)) < 0.5, X.min(axis=0), X.max(axis=0))
    assert model.predict_std(corners, "aleatoric").max() < 3
    assert np.ptp(model.predict_interval(X), axis=1).max() < 3 * np.ptp(y)


def test_an_exact_amount_of_few_values_is_no_rating():
    X = np.random.default_rng(0).integers(1, 7, (400, 1))
    model = sksva.PBPRegressor(random_state=0).fit(X, 10.0 * X[:, 0])
    assert model.predict([[12]])[0] == pytest.approx(120, rel=0.1)
