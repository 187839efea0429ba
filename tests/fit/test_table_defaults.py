"""What the defaults decide for themselves on a table."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss
from support import coverage

import sksva
from sksva._mcmc.moves import Langevin
from sksva._network.architecture import Architecture


def test_a_sampler_is_not_left_overfitted_by_its_start():
    X, y = make_friedman1(1500, 15, noise=1, random_state=0)
    model = sksva.LangevinMLPRegressor(n_chains=2, random_state=0).fit(X[:500], y[:500])
    assert sksva.metrics.interval_coverage(y[500:], model.predict_interval(X[500:], 0.9)) > 0.85


def test_a_sampler_is_sure_of_classes_that_a_line_parts():
    X, y = make_blobs(1200, 12, centers=20, random_state=0)
    model = sksva.LangevinMLPClassifier(n_chains=2, random_state=0).fit(X[:800], y[:800])
    assert log_loss(y[800:], model.predict_proba(X[800:])) < 0.005


def test_a_column_that_matters_only_past_a_threshold_is_kept():
    X = np.random.default_rng(0).normal(size=(1000, 10))
    model = sksva.PBPRegressor(max_iter=2, random_state=0).fit(X, X[:, 0] + (X[:, 1] > 1.5))
    assert np.flatnonzero(model.feature_relevance_).tolist() == [0, 1]


@pytest.mark.parametrize(("corners", "bound"), [(True, 0.06), (False, 0.15)])
def test_a_grown_network_follows_clean_corners_and_a_noisy_line(corners, bound):
    rng = np.random.default_rng(0)
    a, b = (X := rng.normal(size=(1300, 2))).T
    truth = abs(abs(a + b) - abs(a - 2 * b)) if corners else a
    y = rng.normal(truth, 0.01 if corners else 1)
    model = sksva.GrowingMLPRegressor(error_bars=False, likelihood="gaussian", random_state=0)
    assert np.std(model.fit(X[:1000], y[:1000]).predict(X[1000:]) - truth[1000:]) < bound


def test_on_many_rows_batches_grow_in_place_of_their_number():
    moves, network = (
        Langevin("underdamped", False, False, "auto"),
        Architecture((90, 64, 1), "silu"),
    )
    some, many = (moves.transitions(n_rows, network) for n_rows in (100_000, 1_000_000))
    assert many.batch_size == 10 * some.batch_size
    assert many.automatic_count == some.automatic_count


def test_a_warm_start_is_calibrated_on_its_own_kind_of_unit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 3))
    y = abs(X[:, 0]) + abs(X[:, 1] + X[:, 2]) + rng.normal(0, 0.005, 800)
    model = sksva.GrowingMLPRegressor(warm_start=True, likelihood="gaussian", random_state=0)
    first, second = (np.median(model.fit(X[:400], y[:400]).predict_std(X[400:])) for _ in range(2))
    assert second < 1.5 * first


def test_frequencies_that_are_whole_but_for_rounding_count_in_full():
    X, chances = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (2, 1)), np.array([2, 98, 98, 2]) / 100
    model = sksva.LangevinMLPClassifier(n_chains=2, max_iter=2000, random_state=0)
    model.fit(X, np.repeat([1, 0], 4), 1000 * np.r_[chances, 1 - chances])
    assert np.abs(model.predict_proba(X[:4])[:, 1] - chances).max() < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_twins_can_follow_what_the_network_does(seed):
    dose = np.repeat(np.arange(4), 40)
    y = np.round(np.array([2, 10, 4, 12])[dose] + np.random.default_rng(seed).normal(size=160))
    model = sksva.GrowingMLPRegressor(random_state=0).fit(dose[:, None], y)
    assert model.predict_std(np.arange(4)[:, None]).max() < 1.3


def weak_columns(n_rows, n_columns):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows + 2000, n_columns))
    return X, X @ rng.normal(0, 1.7 / n_columns**0.5, n_columns), rng


@pytest.mark.parametrize(
    ("model", "n_rows", "n_columns"),
    [
        (sksva.LangevinMLPRegressor(n_chains=2), 2000, 100),
        (sksva.GrowingMLPRegressor(), 2000, 100),
        (sksva.GrowingMLPRegressor(), 200, 30),
        (sksva.PBPRegressor(), 400, 40),
    ],
)
def test_many_weak_columns_are_not_memorised(model, n_rows, n_columns):
    X, signal, rng = weak_columns(n_rows, n_columns)
    y = signal + rng.normal(0, 1.7, len(X))
    (train, test), (y_train, y_test) = np.split(X, [n_rows]), np.split(y, [n_rows])
    ridge = RidgeCV(np.geomspace(1, 1000, 7)).fit(train, y_train)
    model.set_params(random_state=0).fit(train, y_train)
    assert np.std(model.predict(test) - y_test) < 1.08 * np.std(ridge.predict(test) - y_test)
    assert sksva.metrics.interval_coverage(y_test, model.predict_interval(test, 0.9)) > 0.85


def test_a_grown_classifier_of_many_weak_columns_is_near_the_truth():
    X, logits, rng = weak_columns(2000, 60)
    y = logits + rng.logistic(size=len(X)) > 0
    model = sksva.GrowingMLPClassifier(random_state=0).fit(X[:2000], y[:2000])
    best = log_loss(y[2000:], special.expit(logits[2000:]))
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < 1.08 * best


@pytest.mark.parametrize("seed", range(4, 7))
def test_many_weak_columns_are_not_dropped(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2400, 40))
    y = X @ rng.normal(0, 1.7 / 40**0.5, 40) + rng.normal(0, 1.7, 2400)
    model = sksva.PBPRegressor(max_iter=2, random_state=0).fit(X[:400], y[:400])
    assert model.feature_relevance_.min() == 1


@pytest.mark.parametrize("seed", range(2))
def test_a_grown_classifier_finds_columns_that_only_matter_together(seed):
    X = np.random.default_rng(seed).normal(size=(3000, 6))
    y = X[:, :3].prod(axis=1) > 0
    model = sksva.GrowingMLPClassifier(random_state=0).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.85


@pytest.mark.parametrize("kind", [sksva.GrowingMLPClassifier, sksva.PBPClassifier])
def test_the_parity_of_three_flags_among_eight_is_found(kind):
    X = np.random.default_rng(0).integers(2, size=(1600, 8))
    y = X[:, :3].sum(axis=1) % 2
    assert kind(random_state=0).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.95


def test_a_grown_network_that_fits_ten_rows_exactly_keeps_sane_intervals():
    for seed in range(6):
        X, y = make_friedman1(210, 8, noise=1, random_state=seed)
        model = sksva.GrowingMLPRegressor(random_state=seed).fit(X[:10], y[:10])
        assert np.median(model.predict_std(X[10:])) < 4 * y.std()


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_a_samplers_intervals_hold_at_a_few_replicated_doses(seed):
    dose = np.repeat(np.arange(4), 40)
    y = np.round(np.array([2, 9, 4, 12])[dose] + np.random.default_rng(0).normal(size=160))
    model = sksva.LangevinMLPRegressor(random_state=seed).fit(dose[:, None], y)
    assert 0.9 < model.predict_std(np.arange(4)[:, None]).max() < 1.3


@pytest.mark.parametrize("max_iter", [1, 3, 4, 7])
def test_growth_in_very_few_passes_ends_with_varying_noise(max_iter):
    X, y = make_friedman1(300, 6, noise=1, random_state=0)
    model = sksva.GrowingMLPRegressor(max_iter=max_iter, random_state=0).fit(X, y)
    assert (model.n_iter_, model.likelihood_) == (max_iter, "heteroscedastic")
    assert np.isfinite(model.predict_std(X)).all()


@pytest.mark.parametrize(("low", "width"), [(0, 100), (1, 4), (-1, 2)])
def test_a_target_that_piles_up_at_both_ends_is_a_share_in_any_unit(low, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    share = (0.5 + X[:, 0] + rng.normal(0, 0.5, 500)).clip(0, 1)
    y = low + width * share
    plain, model = (sksva.PBPRegressor(random_state=0).fit(X, own) for own in (share, y))
    assert model.likelihood_ == "beta"
    assert np.abs((model.predict(X) - low) / width - plain.predict(X)).max() < 0.02
    for own in (model, copy.deepcopy(model).partial_fit(X[:100], y[:100])):
        ends = own.predict_interval(3 * X)
        assert (ends.min(), ends.max()) == (low, low + width)


def test_a_sparse_cell_far_above_its_column_s_only_value_decides_nothing():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(300, 1)), np.zeros((300, 800))])
    X[0, 1], y = 1e-4, X[:, 0] + rng.normal(0, 0.1, 300)
    model = sksva.PBPRegressor(random_state=0).fit(sparse.csr_array(X), y)
    X[:, 1] = 1
    assert np.abs(model.predict(sparse.csr_array(X)) - y).mean() < 0.5
    assert model.predict(X) == pytest.approx(model.predict(sparse.csr_array(X)), abs=1e-4)


@pytest.mark.parametrize("is_named", [False, True])
def test_known_and_new_ones_among_few_groups_are_covered(is_named):
    found = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        effects = rng.normal(0, 2, 400)

        def rows(groups, rng=rng, effects=effects):
            X = pd.DataFrame({"x": rng.normal(size=len(groups)), "id": [f"s{n}" for n in groups]})
            return X, X.x + effects[groups] + rng.normal(0, 0.5, len(groups))

        X, y = rows(np.arange(300) % 30)
        model = sksva.GrowingMLPRegressor(random_state=0).fit(
            X, y, groups=X.id if is_named else None
        )
        with warnings.catch_warnings(action="ignore"):
            found.append(
                [coverage(model, *rows(own)) for own in (np.arange(900) % 30, range(99, 400))]
            )
    assert np.mean(found, axis=0) == pytest.approx([0.9, 0.9], abs=0.06)
