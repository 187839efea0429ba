"""Several labels a row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.metrics import log_loss
from sklearn.multioutput import MultiOutputClassifier
from support import CLASSIFIERS, STREAMING, quick

import sksva

pytestmark = pytest.mark.usefixtures("light")


def labelled(n):
    X = (rng := np.random.default_rng(0)).normal(size=(n, 4))
    return X, (rng.random((n, 3)) < special.expit(4 * X[:, :3] - [0, 1, 3])).astype(int)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_every_classifier_takes_them(kind):
    X, Y = labelled(400)
    model, rows = quick(kind).fit(X[:200], Y[:200]), X[200:]
    chances, dist = model.predict_proba(rows), model.predict_dist(rows)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.predict(rows), 1 * (chances > 0.5), strict=True)
    assert (model.predict(rows) == Y[200:]).mean() > 0.78
    assert_allclose(np.exp(model.predict_log_proba(rows)), chances)
    logs = np.log(np.where(Y[200:], chances, 1 - chances)).sum(axis=1)
    assert sksva.metrics.log_likelihood_scorer(model, rows, Y[200:]) == pytest.approx(logs.mean())
    assert_allclose(dist.entropy(), (special.entr(chances) + special.entr(1 - chances)).sum(axis=1))
    assert_allclose(dist[:5].sample(4000, 0).mean(axis=-1), chances[:5], atol=0.03)
    draws = model.sample_functions(rows[:20], 1280, 0)
    assert_allclose(draws.mean(axis=-1), chances[:20], atol=0.005)
    assert_allclose(draws.std(axis=-1), model.predict_std(rows[:20]), rtol=0.1, atol=0.005)


def test_one_fit_is_as_accurate_as_one_for_each_label():
    X, Y = labelled(2500)
    one = sksva.PBPClassifier(random_state=0)
    each = np.stack(MultiOutputClassifier(one).fit(X[:500], Y[:500]).predict_proba(X[500:]), 1)
    ours = one.fit(X[:500], Y[:500]).predict_proba(X[500:])
    assert log_loss(Y[500:].ravel(), ours.ravel()) < 1.02 * log_loss(
        Y[500:].ravel(), each[..., 1].ravel()
    )


@pytest.mark.parametrize(
    "form", [sparse.csr_array, np.ndarray.tolist, lambda Y: pd.DataFrame(Y).astype("boolean")]
)
def test_their_form_changes_nothing(form):
    X, Y = labelled(60)
    Y[:, 2] = 0  # a label that never occurs
    expected, found = (
        quick(sksva.PBPClassifier).fit(X, own).predict_proba(X) for own in (Y, form(Y))
    )
    assert_array_equal(found, expected)
    assert expected[:, 2].max() < 0.2


@pytest.mark.parametrize("kind", [kind for kind in STREAMING if kind in CLASSIFIERS])
def test_streams_costs_and_cross_validation(kind):
    X, Y = labelled(600)
    model = quick(kind).fit(X[:100], Y[:100]).partial_fit(X[100:], Y[100:])
    assert (model.predict(X) == Y).mean() > 0.8
    assert quick(kind).partial_fit(X, Y).predict(X).shape == Y.shape
    balanced = sksva.cross_val_predict_dist(quick(kind, class_weight="balanced"), X, Y, cv=2)
    assert balanced.mean()[:, 2].mean() > Y[:, 2].mean() + 0.03


@pytest.mark.parametrize("odd", [2, -1, np.nan, "yes", None])
def test_other_values_are_named(odd):
    X, Y = labelled(30)
    Y = Y.astype(object)
    Y[7, 1] = odd
    with pytest.raises(ValueError, match=f"0 or 1, but row 7 of column 1 is {odd!r}"):
        quick(sksva.PBPClassifier).fit(X, Y)


def test_score_takes_the_frames_that_fit_does():
    X = np.random.default_rng(0).normal(size=(80, 2))
    Y = pd.DataFrame(X > 0).astype({0: "boolean", 1: int})
    model = quick(sksva.PBPClassifier).fit(X, Y)
    assert model.score(X, Y) == model.score(X, X > 0)
