"""Monotone constraints hold on any rows: in means, drawn functions, streams and exports."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from support import CLASSES, CLASSIFIERS, coverage, data_for, in_support, quick

import sksva
from sksva._likelihoods import REGRESSION

REFUSING = [k for k in CLASSES if k.__name__.startswith(("PBP", "EBP", "GrowingCNN"))]
SIGNS = [1, -1, 0]


def wavy(n=200):
    """The target breaks both constraints, here and there."""
    X = (rng := np.random.default_rng(0)).normal(size=(n, 3))
    y = X[:, 0] / 2 + np.sin(3 * X[:, 0]) * X[:, 2] - np.cos(2 * X[:, 1]) + 0.2 * rng.normal(size=n)
    return X, y


def assert_monotone(model, form=np.asarray):
    rng = np.random.default_rng(1)
    low = rng.normal(size=(150, 3)) * 10.0 ** rng.choice([0, 0, 0, 1, 6], (150, 3))
    low[:10, 2] = np.nan if form is np.asarray else 0
    high = low + SIGNS * rng.exponential(size=(150, 3)) * rng.choice([0, 0.1, 1, 30], (150, 3))

    def answers(X):
        mean = model.predict_proba(X) if is_classifier(model) else model.predict(X)
        served, drawn = (
            model.to_torch()(model.to_tensor(X)).detach(),
            model.sample_functions(X, 40, 0),
        )
        every = np.concatenate([np.stack([mean, served], -1), drawn], -1)
        return every[:, 1] if is_classifier(model) else every

    before, after = answers(form(low)), answers(form(high))
    assert (after - before >= -1e-9 * (1 + np.abs(before))).all()
    assert (after > before).any()


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", [kind for kind in CLASSES if kind not in REFUSING])
def test_every_family_that_takes_them_keeps_them(kind):
    X, y = wavy()
    assert_monotone(quick(kind, monotonic_cst=SIGNS).fit(X, y > 0 if kind in CLASSIFIERS else y))


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("name", REGRESSION)
def test_every_likelihood_keeps_them(name):
    X, y = wavy()
    model = quick(sksva.BackpropMLPRegressor, monotonic_cst=SIGNS, likelihood=name)
    assert_monotone(model.fit(X, in_support(name, y)))


@pytest.mark.filterwarnings("ignore:Some predictions")
@pytest.mark.parametrize(
    "parameters", [{}, {"direct_layer": False}, {"hidden_layer_sizes": ()}, {"scaling": "standard"}]
)
@pytest.mark.usefixtures("light")
def test_mirrored_amounts_copies_sparse_rows_and_streams_keep_them(parameters):
    X, y = wavy()
    model = quick(sksva.BackpropMLPRegressor, monotonic_cst=SIGNS, **parameters)
    assert_monotone(model.fit(np.tile(X, (2, 1)), np.tile(-np.exp(-2 * y), 2)))
    assert_monotone(model.fit(sparse.csr_array(X), y), sparse.csr_array)
    assert_monotone(model.fit(X[:100], y[:100]).partial_fit(X[100:], y[100:]))
    model = quick(sksva.BackpropMLPRegressor, monotonic_cst=SIGNS, **parameters)
    assert_monotone(model.partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:]))


def test_steps_and_interactions_are_learned_and_intervals_cover():
    X = (rng := np.random.default_rng(0)).random((2500, 3))
    truth = 3 * X[:, 0] * X[:, 2] - 2 * np.maximum(X[:, 1] > 0.5, X[:, 0] < 0.25)
    y = truth + 0.3 * rng.normal(size=2500)
    model = quick(sksva.GrowingMLPRegressor, monotonic_cst=SIGNS).fit(X[:1500], y[:1500])
    assert np.std(model.predict(X[1500:]) - truth[1500:]) < 0.3  # without interactions it is 0.5
    assert 0.86 < coverage(model, X[1500:], y[1500:]) < 0.95


def test_a_date_rises_through_its_seasons_and_into_the_future():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=300, freq="5D")})
    y = np.arange(300) / 100 + np.sin(np.arange(300) * 2 * np.pi / 73)
    model = quick(sksva.GrowingMLPRegressor, monotonic_cst={"day": 1}).fit(X[:220], y[:220])
    assert np.diff(model.predict(X)).min() > -1e-9
    assert model.feature_relevance_[0] == 1


@pytest.mark.parametrize("kind", REFUSING)
def test_the_others_name_those_that_do(kind):
    X, y = data_for(kind)
    with pytest.raises(
        ValueError, match=r"cannot keep monotonic_cst\. The GrowingMLP, BackpropMLP, Lang"
    ):
        quick(kind, monotonic_cst=SIGNS).fit(X, y > 0)


@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ({"town": 1}, "column 'town', but it holds levels"),
        ({"note": -1}, "column 'note', but it holds free text"),
        ({"size": 1}, "names 'size', which is no column"),
        ([1, 0], "2 entries for 3 columns"),
        ([2, 0, 0], "has 2 for 'x'"),
        ({"x": 1}, "needs two classes; y has 3"),
    ],
)
def test_errors_name_the_cause(signs, message):
    X = pd.DataFrame({"x": np.arange(30.0), "town": ["Ayr", "Ely"] * 15, "note": ["a b", "c"] * 15})
    model = quick(sksva.BackpropMLPClassifier, monotonic_cst=signs, text_features=["note"])
    with pytest.raises(ValueError, match=message):
        model.fit(X, np.arange(30) % 3)
