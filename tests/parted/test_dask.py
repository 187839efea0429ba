"""Fits to Dask frames, with the sample and the blocks made small."""

import pickle
from contextlib import ExitStack
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray
from distributed import Client, WorkerPlugin
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import CLASSES, coverage, data_for, quick, rmse

import sksva
from sksva._parted import frames, rest


@pytest.fixture(autouse=True)
def small(monkeypatch):
    for module, name, value in (
        (frames, "SAMPLE_ROWS", 300),
        (frames, "HELD_ROWS", 400),
        (rest, "BLOCK_CELLS", 10_000),
        (rest, "MAX_PASSES", 2),
    ):
        monkeypatch.setattr(module, name, value)
    with dask.config.set(scheduler="sync"):
        yield


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    shop, effects = rng.integers(200, size=n), np.random.default_rng(9).normal(0, 0.5, 200)
    X = pd.DataFrame(
        {"a": rng.normal(size=n), "b": rng.normal(size=n), "shop": [f"s{k}" for k in shop]}
    )
    return X.assign(y=np.sin(2 * X.a) * X.b + effects[shop] + rng.normal(0, 0.3, n))


def fitted(frame, kind=sksva.PBPRegressor):
    return kind(n_members=2, random_state=0).fit(frame.drop(columns="y"), frame["y"])


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize("order", ["y", "shop"])
def test_sorted_and_empty_partitions_give_about_the_fit_in_memory(order, monkeypatch):
    monkeypatch.setattr(rest, "MAX_PASSES", 4)  # as by default
    rows, new = table(10_000).sort_values(order, ignore_index=True), table(2000, 1)
    parts = [rows[:0], *(rows[n : n + 2000] for n in range(0, 10_000, 2000)), rows[:0]]
    model, y = pickle.loads(pickle.dumps(fitted(dd.from_map(lambda own: own, parts)))), new.pop("y")
    assert rmse(model, new, y) < 0.35  # the noise is 0.3, and the sample alone gives over 0.55
    assert 0.86 < coverage(model, new, y) < 0.94


def test_columns_of_parquet_files_keep_their_partitions(tmp_path):
    rows = table(2000).drop(columns="shop").assign(**{f"idle{n}": 0.0 for n in range(8)})
    (whole := dd.from_pandas(rows, npartitions=4)).to_parquet(tmp_path)
    frame, X = dd.read_parquet(tmp_path), rows.drop(columns="y")
    assert_array_equal((model := fitted(frame)).predict(X), fitted(whole).predict(X))
    assert model.score(frame.drop(columns="y"), frame.y) == pytest.approx(model.score(X, rows.y))


def test_predictions_are_lazy_and_the_same():
    frame = dd.from_pandas(rows := table(90), npartitions=3)
    frame = frame.query("index >= 30")
    model, X = quick(sksva.PBPRegressor).fit(rows[["a", "b"]], rows.y), frame[["a", "b"]]
    with mock.patch("sksva._estimator.features.is_numeric", side_effect=AssertionError):
        lazy = model.predict(X), *model.predict(X, return_std=True)[1:], model.predict_interval(X)
    assert all(isinstance(own, da.Array) for own in lazy)
    assert_allclose(lazy[2].compute(), model.predict_interval(X.compute()), rtol=1e-5)
    assert model.score(X, frame.y) == pytest.approx(model.score(X.compute(), frame.y.compute()))
    means = dd.from_dask_array(lazy[0], columns="mean").to_frame()
    assert_allclose(means.compute()["mean"], model.predict(X.compute()), rtol=1e-5)
    with pytest.raises(TypeError, match="lazy frame"):
        model.sample_y(X)


def test_arrays_weights_and_a_class_that_the_sample_would_miss():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    y = np.where(X[:, 0] > 0, "up", "down")
    y[-1] = "rare"
    weight, rows = da.from_array(1.0 + (y == "up"), 1500), da.from_array(X, (1500, 1))
    model = quick(sksva.PBPClassifier).fit(rows, da.from_array(y, 1500), weight)
    assert model.classes_.tolist() == ["down", "rare", "up"]
    assert (model.predict(rows).compute() == y).mean() > 0.97


class Quitter(WorkerPlugin):
    """Closes one worker without warning, as it starts on a block."""

    def setup(self, worker):
        self.worker = worker

    def transition(self, key, start, finish, **_):
        if self.worker.name == 0 and finish == "executing" and "_learned" in str(key):
            self.worker.loop.add_callback(self.worker.close, executor_wait=False)


def test_a_lost_worker_changes_nothing():
    frame, new = (
        dd.from_pandas(table(4000).drop(columns="shop"), npartitions=4),
        table(20)[["a", "b"]],
    )
    expected = fitted(frame).predict(new)
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "processes": False,
        "dashboard_address": None,
    }
    with Client(**settings) as client:
        client.register_plugin(Quitter())
        assert_array_equal(fitted(frame).predict(new), expected)
        assert len(client.nthreads()) == 1


def test_partitions_that_do_not_match_are_refused():
    frame, model = dd.from_pandas(rows := table(90), npartitions=3), quick(sksva.PBPRegressor)
    for y, kind, message in (
        (frame.y.repartition(npartitions=2), ValueError, "X has 3, and y has 2"),
        (
            frame.query("index != 40").y,
            ValueError,
            "partition 1 has 30 rows in X, and 29 rows in y",
        ),
        (dd.from_pandas(rows.y[::-1], npartitions=3, sort=False), ValueError, "30 other rows in y"),
        (rows.y, TypeError, "y must be one too"),
    ):
        with pytest.raises(kind, match=message):
            model.fit(frame[["a"]], y)


@pytest.mark.parametrize("kind", [kind for kind in CLASSES if "PBP" not in kind.__name__])
def test_other_families_name_pbp(kind):
    frame = dd.from_pandas(table(30), npartitions=2)
    with pytest.raises(TypeError, match="PBPRegressor and PBPClassifier fit a Dask frame"):
        quick(kind).fit(frame[["a"]], frame.y > 0)
    with pytest.raises(TypeError, match="y is a Dask collection, but X is in memory"):
        quick(kind).fit(frame[["a"]].compute(), frame.y > 0)


def test_the_sample_keeps_rare_ratings_and_categories_and_the_summary_counts_all_rows():
    rows = table(2000).assign(y=lambda own: own.y.round().clip(-1, 1), shop=np.arange(2000) // 100)
    rows.loc[[5, 900, 1700], "y"] = -0.5, 0.25, 0.5
    frame = dd.from_pandas(rows, npartitions=4).astype({"shop": "category"})
    model = sksva.PBPRegressor(n_members=2, likelihood="ordinal", random_state=0)
    model.fit(frame.drop(columns="y"), frame["y"])
    assert np.isfinite(model.predict_dist(rows.drop(columns="y")).log_prob(rows.y)).all()
    report = sksva.inspection.summary(model)
    assert (report.n_samples, report.read_as[2][:9]) == (2000, "20 levels")


def shuffled(how):
    rows = table(3000).assign(y=lambda own: 3 * own.a, day=np.arange(3000) * 7 % 30)
    frame = dd.from_pandas(rows[["a", "day", "y"]], npartitions=6)
    days = dd.from_pandas(pd.DataFrame({"day": range(30), "rain": 0.0}), npartitions=6)
    return rows, frame.set_index("day") if how == "set_index" else frame.merge(days, on="day")


@pytest.mark.parametrize("how", ["set_index", "merge"])
@pytest.mark.parametrize("scheduler", ["default", "distributed"])
def test_x_and_y_of_a_shuffled_frame_stay_paired(how, scheduler):
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(scheduler=None, num_workers=2))
        if scheduler == "distributed":
            stack.enter_context(Client(n_workers=2, processes=False, dashboard_address=None))
        rows, frame = shuffled(how)
        first, second = (quick(sksva.PBPRegressor).fit(frame[["a"]], frame.y) for _ in range(2))
        assert first.score(rows[["a"]], rows.y) > 0.99
        assert first.score(frame[["a"]], frame.y, frame.y.abs()) > 0.99
        assert_array_equal(first.predict(rows[["a"]]), second.predict(rows[["a"]]))
        with pytest.raises(ValueError, match="separate shuffles"):
            second.fit(frame[["a"]].to_dask_array(), frame.y.to_dask_array())


@pytest.mark.parametrize("row", [3, 702, 1203, 1999])
@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [("y", np.nan, "y contains NaN"), ("a", np.inf, "X contains inf"), ("w", -1, "sample_weight")],
)
@pytest.mark.usefixtures("light")
def test_a_bad_cell_is_named_by_its_partition_and_row(row, column, value, cause):
    rows = table(2000).assign(w=1.0)
    rows.loc[row, column] = value
    frame = dd.from_pandas(rows, npartitions=4)
    with pytest.raises(ValueError, match=f"{cause}.* row {row % 500} of partition {row // 500}"):
        quick(sksva.PBPRegressor).fit(frame[["a", "b"]], frame.y, frame.w)


def test_an_xarray_in_memory_is_an_array():
    X, y = data_for(None)
    model = quick(sksva.PBPRegressor).fit(xarray.DataArray(X), xarray.DataArray(y))
    assert_array_equal(model.predict(xarray.DataArray(X)), clone(model).fit(X, y).predict(X))
