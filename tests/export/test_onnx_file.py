"""``to_onnx``, against Python's answers."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from support import CLASSES, CLASSIFIERS, HEADLINE, TILTS, answers, data_for, in_support, quick

import sksva
from sksva._likelihoods import REGRESSION

pytestmark = [pytest.mark.filterwarnings("ignore:Column"), pytest.mark.usefixtures("light")]


def frame(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size (m²)": rng.normal(size=n),
            "town": rng.choice(["Ayr", "Århus", "京都", None], n),
            "day": pd.Timestamp("2022", tz="Asia/Tokyo")
            + pd.to_timedelta(np.arange(n) + seed * n, "D"),
            "shop": [f"shop{number}" for number in rng.integers(40 + 10 * seed, size=n)],
            "grade": pd.Categorical(rng.choice([1.0, 2.0, 2.5], n)),
        }
    )
    y = X["size (m²)"] + (X.town == "京都") + np.arange(n) / n + rng.normal(0, 0.2, n)
    if seed:
        X.loc[0, "size (m²)"], X.loc[1, "town"], X.loc[2, "day"] = np.nan, "Ely", pd.NaT
    return X, y.to_numpy()


def feed(X):
    days = (X.day - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    texts = {
        k: X[k].astype(object).fillna("").map(str).to_numpy(object)
        for k in ("town", "shop", "grade")
    }
    return {"size (m²)": X["size (m²)"].to_numpy(), "day": days.to_numpy(), **texts}


def assert_served(model, X, inputs, path):
    model.to_onnx(path)
    session = onnxruntime.InferenceSession(path)
    found = session.run(["probabilities" if is_classifier(model) else "mean", "std"], inputs)
    assert_allclose(np.column_stack(found), answers(model, X), rtol=1e-3, atol=1e-5)
    return session


@pytest.mark.parametrize("kind", [kind for kind in CLASSES if "CNN" not in kind.__name__])
def test_a_frame_s_model_takes_columns_by_name(kind, tmp_path):
    (X, y), (new, _) = frame(120), frame(12, 1)
    model = quick(kind).fit(X, np.where(y > 1, "high", "low") if kind in CLASSIFIERS else y)
    session = assert_served(model, new, feed(new), path := tmp_path / "model.onnx")
    assert_allclose(session.run(["std"], feed(X[:1]))[0], model.predict_std(X[:1]), rtol=1e-3)
    assert [len(own) for own in session.run(None, feed(X[:0]))] == [0, 0]
    onnx.checker.check_model(path)
    assert not any(word.encode() in path.read_bytes() for word in ("Århus", "shop1"))
    if kind in CLASSIFIERS:
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["high", "low"]


@pytest.mark.parametrize("name", REGRESSION)
def test_every_likelihood(name, tmp_path):
    X, y = data_for(None)
    kind = (
        HEADLINE[list(REGRESSION).index(name) % 3] if name in TILTS else sksva.LangevinMLPRegressor
    )
    model, rows = quick(kind, likelihood=name).fit(X, in_support(name, y)), np.r_[X[:5], 30 * X[:2]]
    assert_served(model, rows, {"X": rows}, tmp_path / "model.onnx")


def test_rounding_puts_no_hour_in_another_cell(tmp_path):
    rng = np.random.default_rng(1)
    hours = rng.integers(900 * 24, size=600)
    X = pd.DataFrame({"t": pd.to_datetime(hours, unit="h")})
    y = hours // 3 % 8 % 3 + rng.normal(0, 0.1, 600)
    model = quick(sksva.PBPRegressor, direct_layer=True).fit(X, y)
    assert_served(model, X, {"t": hours * 3600.0}, tmp_path / "model.onnx")


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.EBPClassifier])
def test_a_huge_cell_gets_one_answer_under_standard_scaling(kind, tmp_path):
    X, y = data_for(kind)
    model, rows = quick(kind, scaling="standard").fit(X, y), X[:3].copy()
    rows[:, 0] = 1e15, -1e20, 3e38
    assert np.isfinite(answers(model, rows)).all()
    assert_served(model, rows, {"X": rows}, tmp_path / "model.onnx")


def test_images_several_labels_and_constraints(tmp_path):
    X, y = data_for(None, d=4)
    for model, target in (
        (quick(sksva.GrowingCNNClassifier, image_shape=(2, 2)), np.digitize(y, [-0.5, 0.5])),
        (quick(sksva.PBPClassifier), X[:, :3] > 0),
        (quick(sksva.BackpropMLPRegressor, monotonic_cst=[1, 0, 0, -1]), np.c_[y, 2 * y]),
    ):
        assert_served(model.fit(X, target), X, {"X": X}, tmp_path / "model.onnx")


def test_it_runs_with_only_onnx_runtime_and_numpy(tmp_path):
    X, y = frame(120)
    (model := quick(sksva.PBPRegressor).fit(X[["town"]], y)).to_onnx(
        path := tmp_path / "model.onnx"
    )
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["sksva", "torch", "onnx", "pandas", "sklearn", "scipy"]))
import numpy, onnxruntime
session = onnxruntime.InferenceSession({str(path)!r})
print(*session.run(["mean"], {{"town": numpy.array(["Ayr", "", "Ely"])}})[0])
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    expected = model.predict(pd.DataFrame({"town": ["Ayr", None, "Ely"]}))
    assert_allclose(np.array(printed.split(), float), expected, rtol=1e-4)


def test_a_column_that_cannot_be_an_input_is_named(tmp_path):
    X, y = frame(60)
    for model, rows, message in (
        (quick(sksva.PBPRegressor, text_features=["town"]), X, "'town' is free text"),
        (quick(sksva.PBPRegressor), X.rename(columns={"town": "std"}), "input 'std'. Rename"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(rows, y).to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_levels_that_are_floats_or_intervals_are_spelled_as_str_does(tmp_path):
    rng = np.random.default_rng(0)
    codes, ages = rng.choice([90210, 10001, 123456789, np.nan], 200), rng.integers(1, 30, 200)
    X = pd.DataFrame({"code": pd.Categorical(codes), "age": pd.cut(ages, [0, 9, 18, 30])})
    y = (codes == 90210) + 2.0 * (ages > 9) + rng.normal(0, 0.1, 200)
    inputs = {name: np.array(list(map(str, X[name].astype(object))), object) for name in X}
    assert_served(quick(sksva.PBPRegressor).fit(X, y), X, inputs, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    "levels",
    [
        ["09:00:00", "12:30:00", "18:00:00"],
        ["2024-01-01 00:00:00", "2024-01-01 12:30:00", "1 day, 2:00:00"],
        pd.to_datetime(["2024-01-01 09:00", "2024-01-01 12:30", "2024-01-02 00:00"]),
    ],
)
def test_levels_that_are_times_are_spelled_as_str_does(levels, tmp_path):
    which = np.arange(90) % 3
    X = pd.DataFrame({"sksva/1": pd.Categorical(pd.Series(levels)[which])})
    model = quick(sksva.PBPRegressor).fit(X, which + np.random.default_rng(0).normal(0, 0.1, 90))
    inputs = {"sksva/1": np.array(list(map(str, X["sksva/1"])), object)}
    assert_served(model, X, inputs, tmp_path / "model.onnx")


@pytest.mark.parametrize("n_rows", [255, 256, 257, 1031])
def test_any_number_of_rows_fills_the_blocks(n_rows, tmp_path):
    rows = data_for(None, n=n_rows, seed=1)[0]
    rows[-1, 0] = np.nan
    model = quick(sksva.PBPClassifier).fit(*data_for(sksva.PBPClassifier))
    assert_served(model, rows, {"X": rows}, tmp_path / "model.onnx")
