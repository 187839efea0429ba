"""Targets that lie in small differences between related columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import HEADLINE, answers, rmse

import sksva
from sksva._columns.contrasts import Contrasts


def related(n, spread=0.02, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 1)) + spread * rng.normal(size=(n, 5))
    X[:, 4] = rng.normal(size=n)
    return X, (X[:, :4] @ [1, -1, 1, -1]) / spread / 2 + 0.2 * rng.normal(size=n)


def contrasts(X, y):
    return Contrasts.selected(X, np.arange(X.shape[1]), np.arange(len(X)), y[:, None])


@pytest.mark.parametrize("kind", HEADLINE)
def test_a_regressor_finds_a_small_difference(kind):
    X, y = related(1300)
    assert rmse(kind(random_state=0).fit(X[:300], y[:300]), X[300:], y[300:]) < 0.25


@pytest.mark.parametrize("kind", [sksva.PBPClassifier, sksva.GrowingMLPClassifier])
def test_a_classifier_finds_it_too(kind):
    X, y = related(1300)
    assert kind(random_state=0).fit(X[:300], y[:300] > 0).score(X[300:], y[300:] > 0) > 0.9


def test_the_time_between_two_dates_is_learned_despite_gaps_and_a_wild_cell():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.uniform(0, 3000, 900), "D")
    nights = rng.uniform(1, 14, 900)
    X = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(nights, "D")})
    X.loc[:9, "end"], X.loc[10, "start"] = pd.NaT, pd.Timestamp("1900-01-01")
    y = nights + 0.5 * rng.normal(size=900)
    model = sksva.PBPRegressor(random_state=0).fit(X[:500], y[:500])
    assert rmse(model, X[500:], y[500:]) < 0.65


def test_a_model_with_contrasts_is_stored_served_and_streamed():
    X, y = related(600)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(600, 20))])
    model = sksva.PBPRegressor(random_state=0).fit(X[:400], y[:400])
    assert model.feature_relevance_[:4].tolist() == [1, 1, 1, 1]
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X), answers(model, X))
    assert_allclose(model.to_torch()(torch.tensor(X)).detach(), model.predict(X), atol=1e-4)
    assert rmse(model.partial_fit(X[400:500], y[400:500]), X[500:], y[500:]) < 0.3
    broken = X[500:] + np.eye(25)[0]
    assert (model.predict_std(broken) > 2 * model.predict_std(X[500:])).mean() > 0.9


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.lists(st.integers(-150, 150), min_size=5, max_size=5))
def test_contrasts_are_white_whatever_the_units(seed, powers):
    X, y = related(200, seed=seed)
    units = (X + 50) * 10.0 ** np.array(powers)
    values = contrasts(X, y).transform(X)
    assert_allclose(contrasts(units, y).transform(units), values, atol=1e-6)
    assert_allclose(values.T @ values / 200, np.eye(values.shape[1]), atol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_there_are_none_for_a_target_that_ignores_them_or_for_an_exact_sum(seed):
    X, _ = related(300, seed=seed)
    y = X[:, 0] + X[:, 4] + np.random.default_rng(seed + 9).normal(size=300)
    assert contrasts(X, y) is None
    assert contrasts(np.column_stack([X[:, 3:], X[:, 3:].sum(axis=1)]), y) is None


def test_a_clean_small_difference_is_not_blurred_by_ramps_or_trees():
    X, _ = related(1300, spread=0.002)
    y = (X[:, 0] - X[:, 1]) / 0.002 + np.tanh(X[:, 4] / 2) ** 2
    model = sksva.PBPRegressor(random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.999


def test_a_faint_band_is_found_in_spectra_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    bands = np.exp(-((np.linspace(0, 1, 100) - np.linspace(0.2, 0.8, 5)[:, None]) ** 2) / 0.1)
    amounts = rng.normal(size=(580, 5))
    X = amounts @ bands + 5 * rng.normal(size=(580, 1)) + 0.002 * rng.normal(size=(580, 100))
    y = amounts[:, 2] + 0.1 * rng.normal(size=580)
    assert (
        rmse(sksva.GrowingMLPRegressor(random_state=0).fit(X[:80], y[:80]), X[80:], y[80:]) < 0.25
    )


def margins(n=1000):
    rng = np.random.default_rng(0)
    cost, margin, height = rng.normal([1000, 0, 170], [200, 10, 10], (n, 3)).T
    X = pd.DataFrame({"cost": cost, "revenue": cost + margin, "height": height})
    return X.assign(again=height + rng.normal(0, 0.5, n)), margin + rng.normal(size=n)


def test_gaps_in_other_columns_neither_hide_a_contrast_nor_zero_it():
    X, y = margins()
    rng = np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(1000, 30))).mask(rng.random((1000, 30)) < 0.05)
    X = X.join(noise.add_prefix("noise"))
    X.loc[::40, "again"] = np.nan
    model = sksva.PBPRegressor(random_state=0).fit(X[:600], y[:600])
    assert rmse(model, X[600:].assign(again=np.nan), y[600:]) < 1.5
    served = model.to_torch()(torch.tensor(X.to_numpy())).detach()
    assert_allclose(served[:600], model.predict(X[:600]), atol=1e-3)


def test_an_unknown_or_outsized_difference_is_doubted():
    X, y = margins()
    model = sksva.PBPRegressor(random_state=0).fit(X[:600], y[:600])
    gaps = X[600:].assign(revenue=np.nan)
    assert rmse(model, gaps, y[600:]) < 1.05 * y[600:].std()
    assert model.predict_std(gaps).mean() == pytest.approx(y.std(), rel=0.2)
    assert_allclose(model.predict(gaps[3:4]), model.predict(gaps)[3:4], atol=1e-6)
    told = X.assign(revenue=X.revenue - X.cost)
    both = (model, X), (sksva.PBPRegressor(random_state=0).fit(told[:600], y[:600]), told)
    found, usual = (m.predict_std(Z.assign(revenue=Z.revenue + 300)).mean() for m, Z in both)
    assert found == pytest.approx(usual, rel=0.2)
