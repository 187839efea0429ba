"""Distributions and scorers through scikit-learn's wrappers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler
from support import CLASSES, REGRESSORS, data_for, quick

import sksva
from sksva import metrics

SCORERS = [
    metrics.log_likelihood_scorer,
    metrics.neg_crps_scorer,
    metrics.neg_interval_score_scorer,
]


def logged(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_log_transformed_target(kind):
    X, z = data_for(kind)
    y, model = np.exp(z), logged(quick(kind)).fit(X, np.exp(z))
    outer, inner = sksva.predict_dist(model, X), model.regressor_.predict_dist(X)
    assert_allclose(outer.quantile([0.1, 0.5, 0.9]), np.exp(inner.quantile([0.1, 0.5, 0.9])))
    assert_allclose(outer.log_prob(y), inner.log_prob(z) - z, atol=1e-6)
    assert_allclose(outer.cdf(y), inner.cdf(z))
    assert_allclose(outer[:2].sample(3, 0), np.exp(inner[:2].sample(3, 0)))
    assert (outer.log_prob(-1) == -np.inf).all()
    assert (outer.cdf(-1) == 0).all()


def test_transformed_moments_are_the_log_normal_s():
    X, z = data_for(None)
    model = logged(sksva.PBPRegressor(n_members=1, forgetting=0, max_iter=40, random_state=0)).fit(
        X, np.exp(z)
    )
    outer, (mean, std) = (
        sksva.predict_dist(model, X),
        model.regressor_.predict(X, return_std=True),
    )
    assert_allclose(outer.mean(), np.exp(mean + std**2 / 2), rtol=0.005)
    assert_allclose(outer.std(), outer.mean() * np.sqrt(np.expm1(std**2)), rtol=0.05)


def test_a_falling_linear_map_of_two_targets_is_exact():
    X, _ = data_for(None)
    flip = FunctionTransformer(lambda y: y * [-2, 3], lambda z: z / [-2, 3])
    model = TransformedTargetRegressor(quick(sksva.GrowingMLPRegressor), transformer=flip).fit(
        X, X[:, :2]
    )
    outer, inner = sksva.predict_dist(model, X), model.regressor_.predict_dist(X)
    assert_allclose(outer.mean(), model.predict(X), atol=1e-8)
    assert_allclose(outer.std("epistemic"), inner.std("epistemic") / [2, 3])
    assert_allclose(outer.cdf(outer.quantile(0.2)), 0.2)
    assert (np.diff(outer.interval()) > 0).all()


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", CLASSES)
def test_a_search_over_a_pipeline_equals_transforming_by_hand(kind):
    X, y = data_for(kind)
    pipeline = Pipeline([("skip", "passthrough"), ("pca", PCA()), ("model", quick(kind))])
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 3]}, cv=2, scoring=SCORERS[0]).fit(
        X, y
    )
    search = pickle.loads(pickle.dumps(search))
    best = search.best_estimator_
    assert search.scoring is SCORERS[0]
    assert search.best_params_ == {"pca__n_components": 3}
    assert_array_equal(
        sksva.predict_dist(search, X).log_prob(y),
        best[2].predict_dist(best[1].transform(X)).log_prob(y),
    )


@pytest.mark.usefixtures("light")
def test_wrappers_nest_in_any_order():
    X, z = data_for(None)
    search = GridSearchCV(
        make_pipeline(PCA(), quick(sksva.PBPRegressor)), {"pca__whiten": [True]}, cv=2
    )
    fitted = make_pipeline(StandardScaler(), logged(search)).fit(X, np.exp(z))
    inner = fitted[1].regressor_.best_estimator_
    expected = np.exp(inner[1].predict_interval(inner[0].transform(fitted[0].transform(X))))
    dist = sksva.predict_dist(make_pipeline(FrozenEstimator(fitted)), X)
    assert_allclose(pickle.loads(pickle.dumps(dist)).interval(), expected)


def test_models_without_a_distribution():
    X, y = data_for(None)
    with pytest.raises(TypeError, match="Ridge has no predictive"):
        sksva.predict_dist(make_pipeline(Ridge()).fit(X, y), X)
    with pytest.raises(ValueError, match="refit=True"):
        sksva.predict_dist(GridSearchCV(Ridge(), {}, refit=False).fit(X, y), X)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("in_dict", [False, True])
def test_the_scorer_in_a_two_job_search_equals_the_hand_calculation(routing, weighted, in_dict):
    X, y = data_for(None)
    weight = np.arange(80) % 4 if weighted else np.ones(80)
    model, expected = quick(sksva.PBPRegressor), []
    for train, test in KFold(2).split(X):
        dist = clone(model).fit(X[train], y[train], weight[train]).predict_dist(X[test])
        expected.append(np.average(dist.log_prob(y[test]), weights=weight[test]))
    with sklearn.config_context(enable_metadata_routing=routing):
        model = model.set_fit_request(sample_weight=True) if routing else model
        scoring = {"score": SCORERS[0], "crps": SCORERS[1]} if in_dict else SCORERS[0]
        search = GridSearchCV(
            model, {"forgetting": [0.3]}, scoring=scoring, cv=KFold(2), refit=False, n_jobs=2
        )
        search.fit(X, y, **{"sample_weight": weight} if weighted else {})
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(np.mean(expected))


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_passes_return_std(kind, routing):
    X, y = data_for(kind)
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), quick(kind)).fit(X, y)
        _, std = pipeline.predict(X, return_std=True)
    assert_array_equal(std, sksva.predict_dist(pipeline, X).std())


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("scorer", SCORERS, ids=repr)
def test_nested_cross_validation(scorer):
    X, y = data_for(None)
    search = GridSearchCV(quick(sksva.PBPRegressor), {"max_iter": [1, 20]}, scoring=scorer, cv=2)
    result = cross_validate(search, X, y, scoring=scorer, cv=2, return_estimator=True)
    assert result["test_score"][0] == scorer(result["estimator"][0].best_estimator_, X[:40], y[:40])


@pytest.mark.parametrize("likelihood", ["heteroscedastic", "poisson"])
def test_crps_and_interval_score_match_their_definitions(likelihood):
    X, y = data_for(None)
    y = np.round(3 * y + 9)
    model = quick(sksva.PBPRegressor, likelihood=likelihood).fit(X, y)
    X, y = X[:6], y[:6] + np.array([0, 0, 1, -2, 3, 8])
    dist, grid = model.predict_dist(X), np.arange(-20, 50, 0.02) + 0.01
    crps = integrate.trapezoid([(dist.cdf(t) - (t >= y)) ** 2 for t in grid], grid, axis=0)
    assert SCORERS[1](model, X, y) == pytest.approx(-crps.mean(), rel=0.005)
    low, high = dist.interval(0.9).T
    score = high - low + 20 * (np.maximum(low - y, 0) + np.maximum(y - high, 0))
    assert SCORERS[2](model, X, y, np.arange(6)) == pytest.approx(
        -np.average(score, weights=np.arange(6))
    )


def test_interval_coverage():
    intervals = [[0, 1], [0, 1], [0, 1]]
    assert metrics.interval_coverage([1, 2, 0.5], intervals) == pytest.approx(2 / 3)
    assert metrics.interval_coverage([1, 2, 0.5], intervals, sample_weight=[1, 3, 0]) == 0.25
    with pytest.raises(ValueError, match=r"shape \(2, 2\)"):
        metrics.interval_coverage([1, 2], intervals)


@pytest.mark.parametrize(
    "kind", [sksva.PBPRegressor, sksva.LangevinMLPRegressor, sksva.GrowingMLPClassifier]
)
@pytest.mark.parametrize(
    "cv", [KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(3)], ids=["kfold", "time"]
)
@pytest.mark.usefixtures("light")
def test_out_of_fold_distribution_equals_fitting_by_hand(kind, cv):
    X, y = data_for(kind)
    weight, expected = 1 + np.arange(80) % 2, np.full(80, np.nan)
    for train, test in cv.split(X):
        expected[test] = (
            quick(kind)
            .fit(X[train], y[train], weight[train])
            .predict_dist(X[test])
            .log_prob(y[test])
        )
    dist = sksva.cross_val_predict_dist(
        quick(kind), pd.DataFrame(X), pd.Series(y), cv=cv, params={"sample_weight": weight}
    )
    assert_array_equal(dist.rows, np.flatnonzero(np.isfinite(expected)))
    for part in (dist, dist[::-3], dist[[5, 5, 1]], dist[dist.rows % 2 == 0], dist[-1]):
        assert_allclose(part.log_prob(y[part.rows]), expected[part.rows])


@pytest.mark.usefixtures("light")
def test_out_of_fold_classes_that_a_fold_never_saw():
    X, y = data_for(sksva.PBPClassifier)
    y[0] = 7
    dist = sksva.cross_val_predict_dist(quick(sksva.PBPClassifier), X, y, cv=KFold(2))
    assert dist.classes.tolist() == [0, 1, 2, 7]
    assert_allclose(dist.mean().sum(axis=1), 1)
    assert dist.log_prob(y)[0] == -np.inf


@pytest.mark.usefixtures("light")
def test_out_of_fold_groups_with_routing_and_overlapping_folds():
    X, y = data_for(None)
    model, groups = quick(sksva.LangevinMLPRegressor), np.arange(80) % 5
    plain = sksva.cross_val_predict_dist(model, X, y, cv=GroupKFold(2), groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = sksva.cross_val_predict_dist(
            model, X, y, cv=GroupKFold(2), params={"groups": groups}
        )
    assert_array_equal(plain.mean(), routed.mean())
    with pytest.raises(ValueError, match="more than once"):
        sksva.cross_val_predict_dist(model, X, y, cv=ShuffleSplit(5, test_size=0.5))


@pytest.mark.parametrize(
    "transformer",
    [PowerTransformer(), PowerTransformer("box-cox"), FunctionTransformer(np.sqrt, np.square)],
    ids=["yeo-johnson", "box-cox", "root"],
)
def test_tails_beyond_a_map_s_range(transformer):
    X, z = data_for(None)
    y = 1 / (0.05 + (z - z.min()) ** 2)
    model = TransformedTargetRegressor(quick(sksva.PBPRegressor), transformer=transformer).fit(X, y)
    dist = sksva.predict_dist(model, X)
    quantiles = dist.quantile([1e-4, 0.01, 0.2, 0.5, 0.95, 0.9999])
    assert np.isfinite([dist.mean(), dist.std(), *quantiles.T]).all()
    assert (np.diff(quantiles) >= 0).all()
    assert np.median(dist.mean()) == pytest.approx(np.median(y), rel=1)
