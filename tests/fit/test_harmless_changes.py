"""Changes that would not move a careful analyst's answer must not harm a fit."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import sksva
from sksva.metrics import neg_crps_scorer

N = 480  # training rows, before as many test rows


def visits():
    """Return 60 clinics' rows, and the signal in them."""
    rng, clinic = np.random.default_rng(0), np.arange(2 * N) % 60
    X = pd.DataFrame({"clinic": [f"c{n}" for n in clinic], "arm": rng.choice(["a", "b"], 2 * N)})
    X["load"], X["hours"] = rng.uniform(-1, 1, (2, 2 * N))
    return X, rng.normal(0, 0.5, 60)[clinic] + np.sin(2 * X.load) + X.hours * (X.arm == "a")


def noisy(target, signal):
    rng = np.random.default_rng(1)
    if target == "count":
        return rng.poisson(3 * np.exp(signal / 2))
    return signal > rng.logistic(0, 0.6, 2 * N) if target == "class" else rng.normal(signal, 0.5)


def changed(change, X):
    """Return the table, and the positions of the training rows, after a change."""
    rng, X, train = np.random.default_rng(2), X.copy(), np.arange(N)
    match change:
        case "another order":
            X, train = X.iloc[:, ::-1], rng.permutation(N)
        case "a repeated row":
            train = np.append(train, 3)
        case "every row repeated":
            train = np.tile(train, 2)
        case "a mistyped cell":
            X.loc[100, "load"] = 5000.0
        case "some gaps":
            X.loc[rng.choice(N, 8), "hours"] = np.nan
        case "an idle identifier":
            X["batch"] = [f"b{n}" for n in rng.integers(90, size=2 * N)]
    return X, train


@cache
def outcome(target, change):
    """Return the test rows' loss, and the coverage of any 90% intervals."""
    X, signal = visits()
    y, (X, train) = noisy(target, signal.to_numpy()), changed(change, X)
    kind = sksva.PBPClassifier if target == "class" else sksva.PBPRegressor
    model = kind(n_members=4, max_iter=15, random_state=0).fit(X.iloc[train], y[train])
    if target == "class":
        return log_loss(y[N:], model.predict_proba(X[N:])), None
    covered = sksva.metrics.interval_coverage(y[N:], model.predict_interval(X[N:], 0.9))
    return -neg_crps_scorer(model, X[N:], y[N:]), covered


@pytest.mark.filterwarnings("ignore:Column 'batch'")
@pytest.mark.parametrize("target", ["real", "count", "class"])
@pytest.mark.parametrize(
    "change",
    [
        "another order",
        "a repeated row",
        "every row repeated",
        "a mistyped cell",
        "some gaps",
        "an idle identifier",
    ],
)
def test_the_loss_and_the_coverage_hold(target, change):
    (usual, _), (loss, covered) = outcome(target, "none"), outcome(target, change)
    assert loss < 1.1 * usual
    assert target == "class" or 0.83 < covered < 0.98
