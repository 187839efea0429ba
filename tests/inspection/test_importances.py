"""``feature_importances_``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from support import CLASSES, data_for, quick

import sksva

pytestmark = pytest.mark.usefixtures("light")


@pytest.mark.parametrize("kind", CLASSES)
def test_they_add_up_to_one_and_rank_the_strongest_column_first(kind):
    importances = quick(kind).fit(*data_for(kind, n=200)).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances.argmax() == 0


def test_they_are_the_shares_of_variance_of_a_number_a_rare_flag_levels_and_text():
    rng = np.random.default_rng(0)
    words = rng.choice(
        ["late", "parcel", "box", "came", "was", "broken", "fine", "today"], (3000, 4)
    )
    X = pd.DataFrame({"x": rng.normal(size=3000), "flag": rng.random(3000) < 0.01})
    X = X.assign(
        town=rng.choice(list("abcd"), 3000), note=list(map(" ".join, words)), idle=X.x[::-1].array
    )
    parts = X.x, 10 * X.flag, 2 * (X.town < "c"), 2 * (words == "late").any(axis=1), 0 * X.x
    model = quick(sksva.PBPRegressor).fit(X, sum(parts) + rng.normal(0, 0.2, 3000))
    variances = np.var(parts, axis=1)
    assert_allclose(model.feature_importances_, variances / variances.sum(), atol=0.08)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [10, 900])
def test_select_from_model_keeps_the_columns_that_matter(form, n_columns):
    X = 1.0 * ((rng := np.random.default_rng(0)).random((1000, n_columns)) < 0.1)
    y = X[:, 2] - X[:, 7] + rng.normal(0, 0.1, 1000)
    selector = SelectFromModel(quick(sksva.PBPRegressor), max_features=2).fit(form(X), y)
    assert selector.get_support(indices=True).tolist() == [2, 7]


def test_a_model_that_fit_has_not_measured_has_none():
    with pytest.raises(NotFittedError):
        _ = sksva.PBPRegressor().feature_importances_
    with pytest.raises(AttributeError, match="measured by fit"):
        _ = quick(sksva.PBPRegressor).partial_fit(*data_for(None)).feature_importances_


def test_a_column_that_sets_only_the_chance_of_zero_counts():
    X = (rng := np.random.default_rng(0)).normal(size=(1000, 3))
    y = (rng.logistic(size=1000) < 3 * X[:, 0]) * rng.gamma(20, np.exp(0.15 * X[:, 1]))
    assert quick(sksva.PBPRegressor, likelihood="hurdle").fit(X, y).feature_importances_[0] > 0.7


def test_rows_count_by_their_weights():
    X = np.random.default_rng(0).normal(size=(600, 2))
    X[:300, 0], X[300:, 1] = 0, 0
    model = quick(sksva.PBPRegressor).fit(X, X.sum(axis=1), np.repeat([9, 1], 300))
    assert model.feature_importances_[1] == pytest.approx(0.9, abs=0.07)
