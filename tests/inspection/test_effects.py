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
    y = np.sin(2 * X[:, 1]) + X[:, 2] ** 2 + (noise := 0.2 * rng.normal(size=500))
    model = sksva.PBPRegressor(random_state=0).fit(X, y)
    assert model.feature_relevance_[0] == 0
    # The model reports no slope, so least squares' own is part of its error.
    assert effects(model, X).std() == pytest.approx(np.hypot(*least_squares(X, noise)), rel=0.6)
    curves = sksva.inspection.partial_dependence(model, X, 0).draws[0]
    assert np.median(np.ptp(curves, axis=0)) > 0.005


def test_an_effect_that_screening_drops_still_lies_in_its_interval():
    covered = []
    for seed in range(8):
        X = (rng := np.random.default_rng(seed)).normal(size=(600, 20))
        effect = 3 / 600**0.5  # three standard errors
        y = effect * X[:, 0] + 2 * np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(size=600)
        model = quick(sksva.PBPRegressor).fit(X, y)
        if model.feature_relevance_[0] == 0:
            covered.append(np.quantile(effects(model, X), 0.95) > effect)
    assert len(covered) >= 3
    assert np.mean(covered) > 0.6
