"""Kernels of 8 and of 16 lanes agree, and share pickles. LLVM runs either on any processor."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import data_for, quick

import sksva
from sksva._adf import layout, method
from sksva._kernels.lanes import WIDTH

SCRIPT = """
import pickle, sys
from unittest import mock
from numba.core.registry import cpu_target

cpu_target.target_context  # so that code is still generated for this processor
features = "+avx512f" if sys.argv[1] == "16" else ""
with mock.patch("numba.core.codegen.get_host_cpu_features", lambda: features):
    from sksva._kernels.lanes import WIDTH
X, y, models = pickle.load(sys.stdin.buffer)
theirs = [model.predict(X) for model in models]
fitted = [model.fit(X, y) for model in models]
pickle.dump((WIDTH, theirs, fitted, [model.predict(X) for model in fitted]), sys.stdout.buffer)
"""


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.EBPRegressor])
def test_what_a_worker_returns_does_not_depend_on_its_width(kind, monkeypatch):
    X, y = data_for(kind)
    model, train = quick(kind, hidden_layer_sizes=(18, 5)), method.train_team
    expected = clone(model).fit(X, y).predict(X)

    def on_a_worker(*arguments):
        with monkeypatch.context() as worker:
            worker.setattr(layout, "padded", own)
            return train(*arguments)

    own = layout.padded
    monkeypatch.setattr(layout, "padded", lambda size: own(size) + 8)
    monkeypatch.setattr(method, "train_team", on_a_worker)
    assert_allclose(model.fit(X, y).predict(X), expected, rtol=0)


def test_the_other_width_fits_and_predicts_alike(tmp_path):
    X = np.random.default_rng(0).normal(size=(101, 7))
    y = np.sin(X[:, 0]) + X[:, 1]
    shared = {"hidden_layer_sizes": (18, 5), "likelihood": "gaussian", "random_state": 0}
    models = [
        sksva.PBPRegressor(n_members=2, max_iter=3, **shared),
        sksva.BackpropMLPRegressor(max_iter=5, batch_size=40, error_bars=False, **shared),
    ]
    models = [clone(model).fit(X, y) for model in models]
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CPU_FEATURES"}
    answer = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, str(24 - WIDTH)],
        input=pickle.dumps((X, y, models)),
        env=environment | {"NUMBA_CACHE_DIR": str(tmp_path)},
    )
    width, loaded_there, fitted_there, predicted_there = pickle.loads(answer)
    assert width == 24 - WIDTH
    for number, model in enumerate(models):
        assert_allclose(loaded_there[number], model.predict(X), atol=1e-5)
        assert_allclose(predicted_there[number], model.predict(X), atol=1e-3)
        assert_allclose(fitted_there[number].predict(X), predicted_there[number], atol=1e-5)
