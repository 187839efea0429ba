"""Function draws, few rows, novelty and explanations."""

import arviz
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.linear_model import BayesianRidge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import (
    CLASSES,
    CLASSIFIERS,
    HEADLINE,
    STREAMING,
    TILTS,
    coverage,
    data_for,
    in_support,
    quick,
    rmse,
)

import sksva
from sksva._likelihoods import REGRESSION
from sksva.inspection import importance, partial_dependence
from sksva.plotting import ImportanceDisplay, PartialDependenceDisplay


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", CLASSES)
def test_one_seed_gives_the_same_functions_on_any_rows_with_the_reported_spread(kind):
    X, y = data_for(kind)
    model, rows = quick(kind).fit(X, y > 0 if kind in CLASSIFIERS else y), X[:12] / 2
    rows[1, 0], rows[2, 1] = np.nan, 50
    draws, dist = model.sample_functions(rows, 2000, 0), model.predict_dist(rows)
    assert draws.shape == (*dist.mean().shape, 2000)
    assert_allclose(draws.std(axis=-1), dist.std("epistemic"), rtol=0.1, atol=0.005)
    assert (np.abs(draws.mean(axis=-1) - dist.mean()) < 0.1 * dist.std("epistemic") + 0.005).all()
    assert_allclose(model.sample_functions(rows[::-3], 2000, 0), draws[::-3], atol=1e-9)


@pytest.mark.parametrize("name", REGRESSION)
def test_joint_draws_keep_each_row_s_law_and_have_the_covariance(name):
    X, y = data_for(None, n=40)
    kind = sksva.PBPRegressor if name in TILTS else sksva.LangevinMLPRegressor
    model, rows = quick(kind, likelihood=name).fit(X, in_support(name, y)), X[[0, 0, 1, 2]]
    (mean, covariance), draws = (
        model.predict(rows, return_cov=True),
        model.sample_y(rows, 200_000, 0, True),  # a rare point mass makes a variance noisy
    )
    std = model.predict_std(rows)
    assert_allclose(covariance.diagonal(), std**2)
    assert covariance[0, 1] == pytest.approx(model.predict_std(rows, "epistemic")[0] ** 2)
    assert REGRESSION[name].support.contains(draws).all()
    assert (np.abs(draws.mean(axis=1) - mean) < 0.05 * std).all()
    assert_allclose(np.cov(draws) / np.outer(std, std), covariance / np.outer(std, std), atol=0.15)


def test_doubt_about_rates_is_the_same_at_any_exposure():
    X = (rng := np.random.default_rng(0)).normal(size=(100, 2))
    model = quick(sksva.PBPRegressor).fit(X, rng.poisson(20 * np.exp(X[:, 0])), exposure=1000)
    one, many = (model.sample_functions(X, 5, 0, exposure=e) / e for e in (1, 1e5))
    assert_allclose(one, many, rtol=1e-6)


def test_covariance_of_several_targets_and_its_limit():
    X, _ = data_for(None)
    model = quick(sksva.PBPRegressor).fit(X, X[:, :2])
    assert model.predict(X[:5], return_cov=True)[1].shape == (5, 5, 2)
    assert (
        model.sample_functions(X[:5], 3).shape
        == model.sample_y(X[:5], 3, joint=True).shape
        == (5, 2, 3)
    )
    with pytest.raises(ValueError, match="at most 10,000 rows"):
        model.predict(X.repeat(200, axis=0), return_cov=True)
    with pytest.raises(ValueError, match="At most one"):
        model.predict(X, return_std=True, return_cov=True)


@pytest.mark.parametrize("kind", HEADLINE)
def test_a_total_has_the_spread_that_its_mean_and_noise_give(kind):
    X, y = make_friedman1(1500, noise=2, random_state=0)
    short = {"max_iter": 2000} if "Langevin" in kind.__name__ else {}
    model = kind(random_state=0, **short).fit(X[:500], y[:500])
    totals, error = model.sample_y(X[500:], 500, 0, True).sum(axis=0), rmse(model, X[500:], y[500:])
    assert totals.std() == pytest.approx(error * 1000 * np.sqrt(1 / 500 + 1 / 1000), rel=0.25)


@pytest.mark.parametrize("kind", HEADLINE)
def test_few_rows_do_about_as_well_as_a_line_and_are_sure_where_exact(kind):
    X, y = load_diabetes(return_X_y=True)
    ours, line = (m.fit(X[:150], y[:150]) for m in (kind(random_state=0), BayesianRidge()))
    assert rmse(ours, X[150:], y[150:]) < 1.05 * rmse(line, X[150:], y[150:])
    x = np.array([0, 0.05, 0.12, 0.2, 0.26, 0.85, 0.93, 1])[:, None]
    doubt = kind(random_state=0).fit(x, np.sin(6 * x[:, 0])).predict_std([*x, [0.55]], "epistemic")
    assert doubt[:-1].mean() < 0.3 * doubt[-1]


def branin(X):
    a, b = 15 * X[:, 0] - 5, 15 * X[:, 1]
    return (b - 5.1 * (a / 2 / np.pi) ** 2 + 5 * a / np.pi - 6) ** 2 + 9.602 * np.cos(a) + 10


def test_a_sampler_fits_down_to_a_known_noise():
    rng = np.random.default_rng(0)
    y = branin(X := rng.random((540, 2))) + 0.6 * rng.normal(size=540)
    model = sksva.LangevinMLPRegressor(noise_std=0.6, random_state=0).fit(X[:40], y[:40])
    assert rmse(model, X[:40], y[:40]) < 0.9
    assert coverage(model, X[40:], y[40:]) > 0.8


def test_a_model_of_few_rows_goes_on_into_a_stream():
    X, y = data_for(None, n=600)
    model = sksva.PBPRegressor(random_state=0).fit(X[:20], y[:20])
    for rows in np.split(np.arange(20, 500), 4):
        assert model.partial_fit(X[rows], y[rows]).score(X[500:], y[500:]) > 0.97


@pytest.mark.parametrize("kind", CLASSES)
def test_novelty_sees_every_column(kind):
    (X, y), new = data_for(kind, n=300, d=25), data_for(kind, n=200, d=25, seed=1)[0]
    X[:, 5], new[:, 5] = np.exp(X[:, 5]), np.exp(new[:, 5])
    model, streams = quick(kind), kind in STREAMING and kind not in CLASSIFIERS
    for rows in np.split(np.arange(300), 6 if streams else 1):
        (model.partial_fit if streams else model.fit)(X[rows], y[rows])
    assert np.median(model.predict_novelty(X)) == pytest.approx(1, rel=0.15 if streams else 1e-9)
    for strange in (4 * new, *(new + 6 * X.std(axis=0) * np.eye(25)[k] for k in (0, 5, 9))):
        assert (
            roc_auc_score(np.repeat([0, 1], 200), model.predict_novelty(np.vstack([new, strange])))
            > 0.9
        )


@pytest.mark.filterwarnings("ignore:Column")
def test_novelty_of_levels_gaps_and_wide_sparse_rows():
    X, y = data_for(None)
    frame = pd.DataFrame({"x": X[:, 0], "c": ["a", "b"] * 40})
    model = quick(sksva.PBPRegressor).fit(frame, y)
    for strange in (frame.assign(c="z"), frame.assign(x=np.nan)):
        assert model.predict_novelty(strange).min() > model.predict_novelty(frame).max()
    wide = sparse.random_array((80, 900), density=0.05, format="csr", rng=0)
    assert np.median(model.fit(wide, y).predict_novelty(4 * wide)) == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("kind", HEADLINE)
def test_importance_ranks_the_real_columns_and_the_one_that_sets_the_noise(kind):
    X, y = make_friedman1(800, 8, random_state=0)
    y += np.exp(2 * X[:, 7] - 1) * np.random.default_rng(0).normal(size=800)
    short = {"max_iter": 3000} if "Langevin" in kind.__name__ else {}
    found = importance(kind(random_state=0, **short).fit(X, y), X, max_rows=200)
    assert sorted(found.prediction.argsort()[-5:]) == [0, 1, 2, 3, 4]
    assert found.noise.argmax() == 7
    assert found.prediction[3] == pytest.approx(10 / np.sqrt(12), rel=0.15)
    assert (found.prediction_interval[:, 0] <= found.prediction_interval[:, 1]).all()


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_explanations_go_by_the_user_s_columns_through_wrappers(library):
    X, _ = data_for(None, n=300)
    frame = library.DataFrame({"$_^$": X[:, 0], "c": ["$a_$", "b", "c"] * 100, "idle": X[:, 1]})
    y = 100 * X[:, 0] + np.tile([0, 300, 100], 100) + 10 * X[:, 2]
    columns = make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough")
    inner = TransformedTargetRegressor(quick(sksva.PBPRegressor), transformer=StandardScaler())
    model = make_pipeline(columns, inner).fit(frame, y)
    found = ImportanceDisplay.from_estimator(model, frame)
    assert found.result.feature_names[found.result.prediction.argsort()].tolist() == [
        "idle",
        "$_^$",
        "c",
    ]
    levels, line = (PartialDependenceDisplay.from_estimator(model, frame, n) for n in ("c", "$_^$"))
    assert_array_equal(levels.result.grid_values[0], ["$a_$", "b", "c"])
    assert_allclose(np.diff(levels.result.average[0]), [300, -200], atol=20)
    assert stats.linregress(
        line.result.grid_values[0], line.result.average[0]
    ).slope == pytest.approx(100, rel=0.1)
    both = partial_dependence(model, frame, [0, "c"], grid_resolution=4, n_draws=7)
    assert both.draws.shape == (1, 4, 3, 7)
    for display in (found, levels, line, PartialDependenceDisplay(both).plot()):
        display.figure_.canvas.draw()  # which would fail on the names, as mathematics
    with pytest.raises(ValueError, match="'other'"):
        partial_dependence(model, frame, "other")


@pytest.mark.usefixtures("light")
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("kind", [kind for kind in CLASSES if hasattr(kind, "to_arviz")])
def test_arviz_takes_the_draws(kind):
    X, y = data_for(kind)
    # Classes average over the direct layer by a few draws, which differ in the two.
    model = quick(kind, max_iter=30, max_draws=30, direct_layer=kind not in CLASSIFIERS).fit(X, y)
    data = model.to_arviz(X, y)
    logs = data.log_likelihood["y"].to_numpy()
    assert_allclose(
        np.log(np.exp(logs).mean(axis=(0, 1))), model.predict_dist(X).log_prob(y), atol=0.01
    )
    assert len(arviz.summary(data)) == model.predict_dist(X).mean().size
    assert np.isfinite(arviz.loo(data, pointwise=True).pareto_k).all()


def test_a_model_of_few_rows_takes_copies_censoring_and_an_outlier():
    X, y = data_for(None, n=1000)
    y += 0.5 * np.random.default_rng(1).normal(size=1000)

    def fitted(n=100, copies=1, **parameters):
        return sksva.PBPRegressor(**parameters).fit(
            np.tile(X[:n], (copies, 1)), np.tile(y[:n], copies)
        )

    assert coverage(fitted(60, 3), X[500:], y[500:]) > 0.83
    new = y[100:240]
    censored = fitted().partial_fit(
        X[100:240], np.minimum(new, 0), y_upper=np.where(new > 0, np.inf, new)
    )
    assert abs(np.mean(censored.predict(X[500:]) - y[500:])) < 0.15
    y[120] = 30
    for seed in range(8):
        assert fitted(250, likelihood="gaussian", random_state=seed).predict_std(X).mean() < 4
