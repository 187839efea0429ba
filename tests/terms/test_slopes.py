"""Effects that differ by group: their mathematics, and what a default fit makes of them."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import log_loss
from support import HEADLINE, answers, coverage, quick, rmse

import sksva
from sksva._data.rows import Rows
from sksva._fit import pairs
from sksva._fit.effects import fit_effects
from sksva._likelihoods import REGRESSION
from sksva._terms.base import Query
from sksva._terms.keys import Key
from sksva._terms.levels import Slope
from sksva._terms.loss import Loss

pytestmark = pytest.mark.filterwarnings("ignore:Column")
GAUSSIAN = REGRESSION["gaussian"](np.full(1, 1e-8))
INTERCEPT = pairs.Effect(Key.of_level(0))
SLOPE = pairs.Effect(Key.of_level(0), Slope(1, 0.0, 1.0))


def fitted_effects(effects, priors, X, y):
    loss = Loss(GAUSSIAN, Rows(X, y[:, None], np.ones(len(y))))
    given = np.array(priors), np.ones(len(priors), bool), Query(X, X, GAUSSIAN)
    return fit_effects(effects, *given, loss, np.zeros(1))


@given(st.integers(0, 10_000))
def test_a_group_s_effect_is_its_shrunken_mean_and_a_row_s_offset_ignores_its_own_target(seed):
    rng = np.random.default_rng(seed)
    groups, y = rng.permutation(np.repeat(np.arange(7), np.arange(2, 9))), rng.normal(size=35)
    (levels,), offset, spread = fitted_effects([INTERCEPT], [0.5], 1.0 * groups[:, None], y)
    counts, sums = np.bincount(groups), np.bincount(groups, y)
    assert_allclose(levels.means[:7, 0], sums / (counts + 2), atol=0.02)
    assert_allclose(levels.variances[:7], 1 / (counts + 2), rtol=1e-3)
    assert_allclose(offset[:, 0], (sums[groups] - y) / (counts[groups] + 1), atol=0.03)
    assert_allclose(spread[:, 0], 1 / (counts[groups] + 1), rtol=1e-3)


@given(st.integers(0, 10_000))
def test_intercepts_and_slopes_together_are_the_best_linear_unbiased_predictions(seed):
    rng = np.random.default_rng(seed)
    X, y = np.c_[np.arange(40) % 8, rng.normal(0.5, 1, 40).clip(-4, 4)], rng.normal(size=40)
    kernel = (X[:, :1] == X[:, 0]) * (0.5 + 0.3 * np.outer(X[:, 1], X[:, 1]))
    terms, _, _ = fitted_effects([INTERCEPT, SLOPE], [0.5, 0.3], X, y)
    found = sum(term.moments(Query(X, X, GAUSSIAN), None).mean for term in terms)
    assert_allclose(found[:, 0], kernel @ np.linalg.solve(kernel + np.eye(40), y), atol=0.03)


def test_no_group_keeps_as_many_effects_as_it_has_rows():
    X = np.c_[[0, 1, 1, 2, 2, 2], [0.1, 1, -1, 0, 1, 2]]
    (intercepts, slopes), _, _ = fitted_effects([INTERCEPT, SLOPE], [1, 1], X, np.arange(6.0))
    assert intercepts.keys.tolist() == [1, 2, np.inf]
    assert slopes.keys.tolist() == [2, np.inf]


@given(st.integers(0, 10_000))
def test_a_pair_s_evidence_is_a_ratio_of_gaussian_densities(seed):
    rng, labels = np.random.default_rng(seed), np.arange(30) % 10
    x, y = rng.normal(size=(30, 1)), rng.normal(size=(30, 1)).clip(-1.7, 1.7)
    trial = pairs._tried(labels, x, y, np.ones((30, 1)))
    centred = x - pd.DataFrame(x).groupby(labels).transform("mean").to_numpy()
    kernel = (labels[:, None] == labels) * centred * centred.T
    logs = [
        stats.multivariate_normal(cov=np.eye(30) + variance * kernel).logpdf(y[:, 0])
        for variance in pairs.VARIANCES
    ]
    assert trial.log_factors[0] == pytest.approx(max(logs) - stats.norm.logpdf(y).sum(), abs=1e-6)


def test_groups_that_only_differ_in_their_noise_get_no_slopes():
    rng, found = np.random.default_rng(0), 0
    for _ in range(20):
        X = np.c_[rng.integers(6, size=3000), rng.normal(size=(3000, 5))]
        errors = stats.zscore(rng.normal(size=3000) * np.where(X[:, 0], 1, 8))[:, None]
        candidates = pairs.Candidates.of(X, ("level", *["number"] * 5), np.ones(6))
        found += len(pairs.find_pairs(candidates, Query(X, X, GAUSSIAN), errors, 1 + 0 * errors))
    assert found <= 3


def test_hundreds_of_columns_of_levels_give_a_bounded_number_of_candidates():
    X = np.random.default_rng(0).integers(2, size=(200, 600)).astype(float)
    factors, slopes = pairs.Candidates.of(X, ("level",) * 600, np.arange(600.0))
    assert [key.positions[0] for key in factors] == list(range(599, 599 - pairs.MAX_FACTORS, -1))
    assert len(slopes) == pairs.MAX_SLOPES


def subjects(who, seed):
    """Return visits of subjects, who each have a level and a slope with a std of 1."""
    own, rng = np.random.default_rng(0).normal(size=(600, 2))[who], np.random.default_rng(seed)
    X = pd.DataFrame({"who": [f"s{n}" for n in who], "dose": rng.normal(size=len(who))})
    return X, own[:, 0] + (1 + own[:, 1]) * X["dose"].to_numpy() + rng.normal(0, 0.5, len(who))


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("kind", HEADLINE)
def test_known_subjects_get_their_own_slopes_and_new_ones_allow_for_any(kind, is_named):
    who = np.repeat(np.arange(100), 10)
    model = quick(kind).fit(*subjects(who, 1), groups=who if is_named else None)
    assert sksva.inspection.summary(model).pairs == [("who", "dose")]
    assert rmse(model, *subjects(who, 2)) < 0.6  # the best possible is 0.56, and one slope gets 1.1
    assert 0.85 < coverage(model, *subjects(who, 2)) < 0.95
    X, y = subjects(np.repeat(np.arange(100, 600), 4), 3)
    for rows in (X["dose"].abs() < 0.5, X["dose"].abs() > 1.5):
        assert 0.84 < coverage(model, X[rows], y[rows]) < 0.96


def test_slopes_are_drawn_streamed_pickled_and_exported(tmp_path):
    model = quick(sksva.PBPRegressor).fit(*subjects(np.repeat(np.arange(100), 10), 1))
    arms = pd.DataFrame({"who": ["s0", "s0", "s200", "s200"], "dose": [-1.0, 1, -1, 1]})
    slopes = np.diff(model.sample_functions(arms, 1000, 0), axis=0)[::2] / 2
    assert slopes[0].std() < 0.3
    assert slopes[1].std() == pytest.approx(1, rel=0.25)
    new = np.repeat(np.arange(200, 230), 10)
    model = pickle.loads(pickle.dumps(model.partial_fit(*subjects(new, 2))))
    X, y = subjects(new, 3)
    assert rmse(model, X, y) < 0.8  # before the stream, 1.5
    X.loc[0, "dose"], X.loc[1, "who"] = np.nan, "stranger"
    model.to_onnx(path := tmp_path / "model.onnx")
    feed = {"who": X["who"].to_numpy(object), "dose": X["dose"].to_numpy()}
    served = onnxruntime.InferenceSession(path).run(["mean", "std"], feed)
    assert_allclose(np.column_stack(served), answers(model, X), atol=1e-3)


@pytest.mark.parametrize("n_forms", [3, 8])
def test_labels_that_each_school_reuses_are_nested(n_forms):
    rng, room = np.random.default_rng(0), np.repeat(np.arange(600), 6)
    X = pd.DataFrame({"school": room // n_forms, "form": room % n_forms}).astype("category")
    y = rng.normal(size=600)[room // n_forms] + rng.normal(size=600)[room]
    y, is_new = y + rng.normal(0, 0.4, 3600), (rng.random(600) < 0.3)[room]
    is_later = np.arange(3600) % 6 == 0
    model = quick(sksva.PBPRegressor).fit(X[~is_new & ~is_later], y[~is_new & ~is_later])
    assert sksva.inspection.summary(model).pairs == [("school", "form")]
    assert rmse(model, X[~is_new & is_later], y[~is_new & is_later]) < 0.5
    assert 0.85 < coverage(model, X[is_new], y[is_new]) < 0.95


def test_a_number_of_two_values_is_read_by_its_side_and_a_stream_stores_no_cell():
    X = (rng := np.random.default_rng(0)).normal(size=(1000, 2))
    X[:, 0] = np.where(X[:, 0] > 0, 0.1, 0.3)
    y = 10 * X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 1000)
    model = quick(sksva.PBPRegressor).fit(X, y)
    assert sksva.inspection.summary(model).pairs == [(0, 1)]
    assert_allclose(model.predict(X + 1e-6), model.predict(X), atol=1e-3)
    cell = np.array([0.2345678])
    assert cell.tobytes() not in pickle.dumps(model.partial_fit([[*cell, 1]], [2.3]))


def test_a_stream_keeps_no_slope_of_a_group_with_too_few_rows():
    model = quick(sksva.PBPRegressor).fit(*subjects(np.repeat(np.arange(100), 10), 1))
    model.partial_fit(*subjects(np.repeat(np.arange(200, 203), [1, 2, 3]), 2))
    (slopes,) = (term for term in model._fitted.terms if term.pairs)
    assert np.isfinite(slopes.keys).sum() == 101


def test_hundreds_of_levels_each_point_to_one_of_many_classes():
    rng = np.random.default_rng(0)
    level = rng.integers(200, size=2200)
    y = np.where(rng.random(2200) < 0.9, level % 25, rng.integers(25, size=2200))
    X = pd.DataFrame({"level": pd.Categorical(level), "x": rng.normal(size=2200)})
    model = quick(sksva.PBPClassifier).fit(X[:1500], y[:1500])
    assert log_loss(y[1500:], model.predict_proba(X[1500:])) < 0.8  # the best possible is 0.63


@pytest.mark.parametrize("is_class", [False, True])
@pytest.mark.parametrize("in_subgroup", [0.3, 1.0])
def test_a_subgroup_s_effect_is_covered_about_as_narrowly_as_by_least_squares(
    is_class, in_subgroup
):
    covered, differs, widths = [], [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = np.c_[
            rng.random((2000, 6)) < [0.5, 0.25, 0.5, 0.3, 0.6, 0.4], rng.normal(size=(2000, 3))
        ]
        subgroup, size = X[:, 1] == 1, 2 if is_class else 1
        effect = size * np.where(subgroup, in_subgroup, 0.3)
        y = X[:, 6] + effect * X[:, 0] + (rng.logistic if is_class else rng.normal)(size=2000)
        y, link = (y > 0, stats.logistic.cdf) if is_class else (y, np.positive)
        model = (sksva.PBPClassifier if is_class else sksva.PBPRegressor)(random_state=0).fit(X, y)
        arms = [model.sample_functions(np.c_[np.full(2000, n), X[:, 1:]], 300, 0) for n in (1, 0)]
        draws = (arms[0] - arms[1])[:, 1] if is_class else arms[0] - arms[1]
        truth = link(X[:, 6] + effect) - link(X[:, 6])
        low, high = np.quantile(draws[subgroup].mean(axis=0), [0.05, 0.95])
        covered.append(low < truth[subgroup].mean() < high)
        gap = draws[subgroup].mean(axis=0) - draws[~subgroup].mean(axis=0)
        differs.append(np.prod(np.quantile(gap, [0.05, 0.95])) > 0)
        noise = np.std((y - link(X[:, 6] + effect * X[:, 0]))[subgroup])
        widths.append((high - low) / (3.29 * 2 * noise / subgroup.sum() ** 0.5))
    assert sum(covered) >= 8
    assert np.mean(widths) < 1.5
    assert sum(differs) <= 2 if in_subgroup == 0.3 else sum(differs) >= 8
