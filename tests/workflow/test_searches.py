"""Threshold wrappers, and saving a search."""

import pickle

import numpy as np
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from support import data_for, quick

import sksva

pytestmark = pytest.mark.usefixtures("light")


@pytest.mark.parametrize("wrapper", [FixedThresholdClassifier, TunedThresholdClassifierCV])
def test_a_threshold_wrapper_gives_its_model_s_distribution(wrapper):
    X, y = data_for(None)
    model = wrapper(quick(sksva.PBPClassifier)).fit(X, y > 0)
    assert_allclose(sksva.predict_dist(model, X).mean(), model.predict_proba(X))


def test_a_scorer_takes_an_alias_and_a_search_loads_by_the_manual_s_advice():
    (X, y), weight = data_for(None), np.arange(80.0)
    scorer = sksva.metrics.log_likelihood_scorer
    aliased = pickle.loads(pickle.dumps(scorer.set_score_request(sample_weight="cost")))
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick(sksva.PBPRegressor).set_fit_request(sample_weight=False)
        plain, other = (
            cross_val_score(model, X, y, cv=2, scoring=own, params={name: weight})
            for own, name in ((scorer, "sample_weight"), (aliased, "cost"))
        )
    assert_array_equal(plain, other)
    search = GridSearchCV(quick(sksva.PBPRegressor), {"max_iter": [3]}, cv=2, scoring=scorer)
    saved = skops.io.dumps(search.fit(X, y).best_estimator_)
    assert skops.io.get_untrusted_types(data=saved) == ["sksva.PBPRegressor"]
    assert_array_equal(skops.io.loads(saved, ["sksva.PBPRegressor"]).predict(X), search.predict(X))
