"""The estimators inside other packages' tools."""

import joblib
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from mapie.regression import SplitConformalRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from support import CLASSES, CLASSIFIERS, HEADLINE, REGRESSORS, answers, data_for, quick
from threadpoolctl import threadpool_info

import sksva
from sksva.metrics import interval_coverage, log_likelihood_scorer

PARALLEL = [kind for kind in CLASSES if "n_jobs" in kind().get_params()]


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", CLASSES)
def test_bagging_stacking_and_calibration(kind):
    X, y = data_for(kind, n=200)
    if kind in CLASSIFIERS:
        wrappers = [
            BaggingClassifier(quick(kind), 2, random_state=0),
            StackingClassifier([("model", quick(kind))], cv=2),
            CalibratedClassifierCV(quick(kind), cv=2),
        ]
    else:
        wrappers = [
            BaggingRegressor(quick(kind), 2, random_state=0),
            StackingRegressor([("model", quick(kind))], cv=2),
        ]
    for wrapper in wrappers:
        assert wrapper.fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.65


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", CLASSES)
def test_permutation_importance(kind):
    X, y = data_for(kind, n=200)
    result = permutation_importance(
        quick(kind).fit(X, y), X, y, scoring=log_likelihood_scorer, random_state=0
    )
    assert result.importances_mean.argsort().tolist() == [1, 2, 0]


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", REGRESSORS)
def test_mapie_s_conformal_intervals(kind):
    X, y = data_for(kind, n=1000)
    conformal = SplitConformalRegressor(quick(kind), confidence_level=0.9, prefit=False)
    conformal.fit(X[:100], y[:100]).conformalize(X[100:500], y[100:500])
    _, intervals = conformal.predict_interval(X[500:])
    assert interval_coverage(y[500:], intervals[..., 0]) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("kind", PARALLEL)
@pytest.mark.parametrize("backend", [None, "loky"])
def test_n_jobs_changes_nothing(kind, backend):
    X, y = data_for(kind)
    # The filters' softmax rounds differently when loaded from the cache than when just compiled.
    y = y > 0 if backend and kind in (sksva.PBPClassifier, sksva.EBPClassifier) else y
    with joblib.parallel_config(**{"backend": backend} if backend else {}):
        model = quick(kind, n_jobs=2).fit(X, y)
    assert_array_equal(answers(model, X), answers(quick(kind).fit(X, y), X))


def test_chains_members_and_searches_run_on_dask():
    X, y = data_for(None)
    models = [quick(kind, n_jobs=2) for kind in HEADLINE[1:]]
    models += [
        GridSearchCV(
            quick(HEADLINE[0]), {"gamma": [1, 9]}, scoring=log_likelihood_scorer, cv=2, n_jobs=2
        )
    ]
    with joblib.parallel_config(backend="sequential"):
        expected = [sksva.predict_dist(model.fit(X, y), X).log_prob(y) for model in models]
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        for model, serial in zip(models, expected, strict=True):
            before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
            assert_allclose(sksva.predict_dist(model.fit(X, y), X).log_prob(y), serial, rtol=1e-9)
            assert (
                sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
                > before
            )
        threads = client.run(
            lambda: [torch.get_num_threads(), *(p["num_threads"] for p in threadpool_info())]
        )
    assert np.concatenate(list(threads.values())).max() == 1
