"""Shapley values, against enumeration and in shap's own plots."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import data_for, quick

import sksva
from sksva.inspection import attributions
from sksva.plotting import AttributionDisplay, ImportanceDisplay, PartialDependenceDisplay

pytestmark = pytest.mark.usefixtures("light")


def enumerated(predict, row, background):
    count = len(row)
    masks = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    worth = predict(np.where(masks[:, None], row, background).reshape(-1, count))
    worth, sizes = worth.reshape(len(masks), -1).mean(axis=1), masks.sum(axis=1)
    return [
        sum(
            (worth[n + 2**column] - worth[n]) / (count * math.comb(count - 1, sizes[n]))
            for n in np.flatnonzero(~masks[:, column])
        )
        for column in range(count)
    ]


@pytest.mark.parametrize("n_background", [1, 40])
def test_eight_columns_match_enumeration(n_background):
    X = (rng := np.random.default_rng(0)).normal(size=(500, 8))
    y = X[:, 0] * X[:, 1] + np.tanh(X[:, 2:5].sum(axis=1)) + X[:, 5:].max(axis=1)
    model = sksva.PBPRegressor(random_state=0, n_members=2).fit(X, y + 0.1 * rng.normal(size=500))
    found = attributions(model, X[-3:], X[:n_background])
    exact = [enumerated(model.predict, row, X[:n_background]) for row in X[-3:]]
    assert_allclose(found.attributions, exact, atol=0.02 * model.predict(X).std())


def test_a_line_s_intervals_are_those_of_its_slopes():
    X, y = data_for(None, n=400)
    found = attributions(
        quick(sksva.PBPRegressor).fit(X, y + X[::-1, 0] ** 3), 2 + 0 * X[:1], 0 * X[:1], n_draws=400
    )
    error = 2 * np.std(X[:, 0] ** 3) / 400**0.5
    assert (np.ptp(found.interval, axis=-1) > 0.7 * 3.29 * error).all()
    assert (np.abs(found.attributions - [2, 0, -1]) < np.ptp(found.interval, axis=-1)).all()


def mixed(n=150):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"$x$": rng.normal(size=n), "town": rng.choice(["Ayr", "Ely", None], n)}, rng.permutation(n)
    )
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(5, size=n), "D")
    return X, (X["$x$"] + 2 * (X.town == "Ely")).to_numpy() + 0.2 * rng.normal(size=n)


@pytest.mark.parametrize(
    "form", [lambda X: X, lambda X: X.astype({"town": "category"}), pl.from_pandas]
)
def test_frames_and_pipelines_add_up_by_the_user_s_columns(form):
    X, y = mixed()
    X, steps = (
        form(X),
        make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["$x$"])),
    )
    for model in (
        quick(sksva.PBPRegressor),
        make_pipeline(steps, quick(sksva.BackpropMLPRegressor)),
    ):
        found = attributions(model.fit(X, y), X[5:9], X)
        assert found.feature_names.tolist() == ["$x$", "town", "day"]
        assert_allclose(
            found.base_value + found.attributions.sum(axis=1), model.predict(X[5:9]), atol=1e-5
        )
        assert_allclose(attributions(model, X[6:7], X).interval, found.interval[1:2], atol=1e-4)
    assert_allclose(found.interval[:, 2], 0, atol=1e-9)  # the pipeline drops the day


def test_classes_get_a_last_axis_and_sparse_rows_work():
    X, y = data_for(sksva.PBPClassifier)
    model, rows = quick(sksva.PBPClassifier).fit(X, y), sparse.csr_array(X)
    found = attributions(model, rows[:2], rows)
    assert found.interval.shape == (2, 3, 3, 2)
    assert_allclose(
        found.base_value + found.attributions.sum(axis=1), model.predict_proba(X[:2]), atol=1e-5
    )


def test_displays_name_the_class_and_keep_their_legends_off_the_data():
    X, y = mixed()
    model = quick(sksva.PBPClassifier).fit(X, np.where(y > 1, "sold", "kept"))
    for display in (
        AttributionDisplay.from_estimator(model, X, row=3, max_features=2),
        ImportanceDisplay.from_estimator(model, X, max_rows=20),
        PartialDependenceDisplay.from_estimator(model, X, "town", max_rows=20),
    ):
        ax = display.ax_
        ax.figure.canvas.draw()
        assert "of class sold" in ax.get_xlabel() + ax.get_ylabel()
        assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())
    last = AttributionDisplay.from_estimator(model, X, row=3).ax_.patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(model.predict_proba(X)[3, 1], abs=1e-5)
    pyplot.close("all")


def test_shap_draws_them():
    import shap

    X, y = mixed()
    found = attributions(quick(sksva.PBPRegressor).fit(X, y), X[:12]).to_shap()
    for draw, own in (
        (shap.plots.waterfall, found[0]),
        (shap.plots.beeswarm, found),
        (shap.plots.bar, found),
    ):
        draw(own, show=False)
        assert any("town" in label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels())
        pyplot.close("all")


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr("sksva.inspection._attributions.N_STEPS", 0)  # the fewest walks
    X, y = data_for(None, n=400)
    model, peaks = quick(sksva.BackpropMLPRegressor, direct_layer=False).fit(X, y), []
    for count in (400, 1600):
        tracemalloc.start()
        attributions(model, np.resize(X, (count, 3)), X, n_draws=300)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_errors_name_the_cause():
    X, y = mixed()
    with pytest.raises(NotFittedError):
        attributions(model := quick(sksva.PBPRegressor), X)
    for rows, background, message in (
        (X, X[["town", "$x$", "day"]], "background must .* with its columns"),
        (X, X.to_numpy(), "background must be of the type of X"),
        (X, X[:0], "background is empty"),
        (X[:1], None, "One row cannot be its own background"),
    ):
        with pytest.raises(ValueError, match=message):
            attributions(model.fit(X, y), rows, background)


def test_a_typed_row_may_have_other_dtypes_than_the_background():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(
        {"a": rng.normal(size=60), "b": pl.Series(["u", "v"] * 30, dtype=pl.Categorical)}
    )
    model, row = quick(sksva.PBPRegressor).fit(X, X["a"]), pl.DataFrame({"a": [1], "b": ["v"]})
    found, same = (sksva.inspection.attributions(model, r, X) for r in (row, row.cast(X.schema)))
    assert_allclose(found.attributions, same.attributions)
    with pytest.raises(ValueError, match=r"polars DataFrame.*pandas DataFrame"):
        sksva.inspection.attributions(model, row, X.to_pandas())


@pytest.mark.parametrize("most_cells", [500_000, 2000])
def test_rare_flags_count_by_their_share_of_the_whole_background(most_cells, monkeypatch):
    monkeypatch.setattr("sksva.inspection._attributions.MAX_BACKGROUND_CELLS", most_cells)
    rng, slopes = np.random.default_rng(0), np.array([1, 20, -20, 10])
    X = np.c_[rng.normal(size=3000), rng.random((3000, 3)) < 0.01]
    model = quick(sksva.PBPRegressor, hidden_layer_sizes=()).fit(X, X @ slopes + X[::-1, 0] / 10)
    found = attributions(model, X[:5], X)
    assert found.base_value == pytest.approx(model.predict(X).mean())
    assert_allclose(found.attributions.sum(axis=1), model.predict(X[:5]) - found.base_value, 1e-4)
    assert_allclose(found.attributions, (X[:5] - X.mean(axis=0)) * slopes, atol=0.03)


def test_a_rare_event_s_values_match_enumeration_and_its_intervals_allow_for_sampling():
    X = (rng := np.random.default_rng(0)).normal(size=(3000, 4))
    y = rng.logistic(size=3000) < 2 * X[:, 0] + X[:, 1] + X[:, 2] - 7
    model, rows = quick(sksva.PBPClassifier).fit(X, y), X[np.argsort(X[:, 0])[149::150]]
    exact = np.array([enumerated(lambda x: model.predict_proba(x)[:, 1], row, X) for row in rows])
    # With one draw, the intervals have nothing of the model's own error.
    found = [attributions(model, rows, X, n_draws=1, random_state=seed) for seed in range(3)]
    values = np.array([own.attributions[..., 1] for own in found])
    assert np.abs(values - exact).mean() < 0.1 * np.abs(exact).mean()
    low, high = np.moveaxis([own.interval[:, :, 1] for own in found], -1, 0)
    assert ((low <= exact) & (exact <= high)).mean() > 0.75
