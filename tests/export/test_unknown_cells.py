"""A module gives Python's answer on any row that ``to_tensor`` reads, and so does ONNX Runtime."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from support import CLASSES, CLASSIFIERS, data_for, quick

import sksva
from sksva._columns.contrasts import Contrasts
from sksva._columns.field import Field
from sksva._engines.recorded import pseudo_inverse
from sksva._export.onnx_file import write

pytestmark = [
    pytest.mark.filterwarnings("ignore:Column 'shop' has levels", "ignore::FutureWarning"),
    pytest.mark.usefixtures("light"),
]


def table(n=300):
    """Return rows, their target, and later rows with new levels and new gaps."""
    rng = np.random.default_rng(0)
    shop, (x, margin) = rng.integers(70, size=n), rng.normal(size=(2, n))
    at = pd.Timestamp("2021", tz="Europe/Paris") + pd.to_timedelta(rng.uniform(0, 600, n), "D")
    X = pd.DataFrame({"shop": [f"s{k}" for k in shop], "x": x, "near": x + margin / 30, "at": at})
    later = X[:12].copy()
    later.loc[[1, 2], "shop"], later.loc[[2, 5], "x"], later.loc[7, "at"] = "new", np.nan, pd.NaT
    later.loc[5, "near"] = np.nan
    return X, shop % 2 + 2 * margin + np.cos(np.pi * at.hour.to_numpy() / 12), later


def assert_same(model, run, X, tolerance=1e-4):
    mean, std = (torch.as_tensor(part).detach().numpy() for part in run(model.to_tensor(X)))
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    assert_allclose(mean, expected, rtol=tolerance, atol=tolerance, strict=True)
    assert_allclose(std, model.predict_std(X), rtol=tolerance, atol=tolerance, strict=True)


def in_onnx(model, path):
    """Return the module as a function, in ONNX Runtime."""
    fields = (Field("number"),) * model.n_features_in_
    write(path / "model.onnx", model._fitted, None, fields, getattr(model, "classes_", None))
    session = onnxruntime.InferenceSession(path / "model.onnx")
    return lambda x: session.run(None, {"X": x.numpy()})


@pytest.mark.parametrize("kind", CLASSES)
def test_new_levels_and_gaps_add_their_variance(kind):
    X, y, later = table()
    model = quick(kind).fit(X, y > 0.5 if kind in CLASSIFIERS else y)
    module = pickle.loads(pickle.dumps(model.to_torch(return_std=True)))
    for rows in (later, later[2:3], X[:3]):
        assert_same(model, module, rows)


def test_a_frame_s_model_runs_in_onnx(tmp_path):
    X, y, later = table()
    model = quick(sksva.PBPRegressor).fit(X, y)
    assert model._fitted.encoder.of_kind(Contrasts).any()
    run = in_onnx(model, tmp_path)
    for rows in (later, later[2:3], X[:3]):
        assert_same(model, run, rows)


def test_several_targets_and_a_wild_cell_are_precise_in_onnx(tmp_path):
    X, y = data_for(None, n=200)
    X[0, 0] = 1e4
    model = quick(sksva.GrowingMLPRegressor).fit(X, np.column_stack([y, X[:, 1]]))
    assert model._fitted.encoder.columns[0].warp.softness.max() > 1e9
    assert_same(model, in_onnx(model, tmp_path), X, 1e-7)


def test_a_convolutional_network_runs_in_onnx(tmp_path):
    images = np.random.default_rng(0).normal(size=(60, 2, 5, 6))
    model = quick(sksva.GrowingCNNClassifier, initial_layer_sizes=(3, 2), max_iter=5)
    model.fit(images, images[:, 0, 0, 0] > 0)
    assert_same(model, in_onnx(model, tmp_path), images, 1e-6)


def test_a_skewed_fit_is_served():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = X[:, 0] + np.exp(0.8 * X[:, 1]) * (rng.exponential(size=1000) - 1)
    model = sksva.GrowingMLPRegressor(random_state=0).fit(X, y)
    assert_allclose(model.to_torch()(model.to_tensor(X)).detach(), model.predict(X), atol=1e-9)


def test_the_recorded_pseudo_inverse_is_numpy_s():
    rng = np.random.default_rng(0)
    matrices = rng.normal(size=(50, 3, 5)) * (rng.random((50, 1, 5)) < 0.4)
    assert_allclose(pseudo_inverse(torch.tensor(matrices), 3), np.linalg.pinv(matrices), atol=1e-8)
