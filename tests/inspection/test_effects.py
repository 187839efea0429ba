"""Differences between drawn functions, against least squares."""

import numpy as np
import pytest
from support import CLASSES, CLASSIFIERS, quick

import sksva


def effects(model, X):
    """Return draws of the average effect of the first column."""
    arms = np.r_[X, X]
    arms[:, 0] = np.repeat([1, 0], len(X))
    draws = model.sample_functions(arms, 400, 0)
    draws = draws if draws.ndim == 2 else draws[:, 1]
    return (draws[: len(X)] - draws[len(X) :]).mean(axis=0)


def least_squares(X, y):
    design = np.c_[X, np.ones(len(X))]
    slopes, (squares,), *_ = np.linalg.lstsq(design, 1.0 * y)
    return slopes[0], np.sqrt(squares / len(X) * np.linalg.inv(design.T @ design)[0, 0])


@pytest.mark.parametrize("kind", [kind for kind in CLASSES if "CNN" not in kind.__name__])
@pytest.mark.parametrize("size", [0, 0.5])
def test_a_treatment_s_effect_has_about_the_mean_and_the_error_of_least_squares(kind, size):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=400), rng.normal(size=(400, 6))]
    y = size * X[:, 0] + X[:, 1] / 2 + rng.normal(size=400)
    y = y > 0.5 if kind in CLASSIFIERS else y
    drawn, (slope, error) = effects(quick(kind).fit(X, y), X), least_squares(X, y)
    assert 0.8 * error < drawn.std() < 1.6 * error
    assert abs(drawn.mean() - slope) < 1.6 * error


def test_a_screened_out_column_s_effect_is_as_unsure_as_least_squares_says():
    X = (rng := np.random.default_rng(0)).normal(size=(500, 40))
    y = np.sin(2 * X[:, 1]) + X[:, 2] ** 2 + 0.2 * rng.normal(size=500)
    model = sksva.PBPRegressor(random_state=0).fit(X, y)
    assert model.feature_relevance_[0] == 0
    assert effects(model, X).std() == pytest.approx(0.2 / 500**0.5, rel=0.6)
    assert np.ptp(sksva.inspection.partial_dependence(model, X, 0).draws[0, :, 0]) > 0.005
