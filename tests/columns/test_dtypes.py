"""The dtype decides how a column is read, in every frame library."""

import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import HEADLINE, quick

import sksva
from sksva._columns.clocks import clock_seconds
from sksva._columns.schema import Schema, as_table

pytestmark = [pytest.mark.filterwarnings("error::UserWarning"), pytest.mark.usefixtures("light")]
WHICH = np.arange(60) % 3


def schema(X, wanted="from_dtype"):
    return Schema.of(as_table(X), wanted)


def read(X, fitted=None, wanted="from_dtype"):
    return schema(X if fitted is None else fitted, wanted).read(as_table(X), warns=True)[:, 0]


def frame(cells, dtype=None):
    return pd.DataFrame({"c": pd.Series(cells, dtype=dtype)})


@pytest.mark.parametrize(
    "X",
    [
        frame(np.array(["1", "2", "3"])[WHICH], "category"),
        frame(np.array(["1", "2", "5+"])[WHICH], "category"),
        frame(pd.cut(WHICH, [-1, 0, 1, 2])),
        frame(pd.cut(WHICH, [-1, 0, 1, 2]), "interval"),
        frame(pd.period_range("2020-01", periods=3, freq="M")[WHICH], "category"),
        frame(pd.date_range("2020", periods=3, tz="Asia/Tokyo")[WHICH], "category"),
        frame(np.array(["007", "10", "20"])[WHICH]),
        pl.DataFrame({"c": np.array(["1", "2", "3"])[WHICH]}).cast(pl.Categorical),
        pa.table({"c": pa.array(WHICH).dictionary_encode()}),
    ],
)
def test_categories_and_codes_are_levels(X):
    assert schema(X).fields[0].kind == "level"
    assert_array_equal(read(X), WHICH)


LONG = [617700169958293503 + k for k in range(3)]


@pytest.mark.parametrize(
    ("make", "cells"),
    [
        (lambda cells: frame(cells, "Int64"), LONG),
        (lambda cells: frame(cells, "int64[pyarrow]"), LONG),
        (lambda cells: frame(cells, pd.CategoricalDtype(LONG)), LONG),
        (lambda cells: frame(cells, "boolean"), [False, True]),
        (lambda cells: frame(cells, "category"), list(pd.interval_range(0, 3))),
        (lambda cells: pl.DataFrame({"c": cells}), LONG),
        (lambda cells: pl.DataFrame({"c": cells}, {"c": pl.Int128}), [10**30, 10**30 + 1]),
        (lambda cells: pa.table({"c": cells}), LONG),
        (lambda cells: pa.table({"c": pa.array(cells).dictionary_encode()}), ["a", "b"]),
    ],
)
def test_a_null_changes_no_other_cell(make, cells):
    found = read(make([None, *cells]), make(cells * 9), ["c"])
    assert_array_equal(found, [np.nan, *range(len(cells))])


def test_periods_times_of_day_wide_integers_and_short_durations_keep_their_values():
    months = pd.period_range("2020-01", periods=5, freq="M")
    assert_array_equal(read(frame(months)), read(frame(months.to_timestamp())))
    for make in (pl.DataFrame, pd.DataFrame, pa.table):
        times = make({"c": [datetime.time(1, 30), None, datetime.time(0, 0, 2)]})
        assert_array_equal(read(times), [5400, np.nan, 2])
    for dtype in ("m8[ns]", object):
        assert_allclose(read(frame(pd.to_timedelta([5, 1500], "ns"), dtype)), [5e-9, 1.5e-6])
    X = pl.DataFrame({"c": WHICH})
    wide, narrow = (quick(sksva.PBPRegressor).fit(x, WHICH) for x in (X.cast(pl.Int128), X))
    assert_array_equal(wide.predict(X.cast(pl.Int128)), narrow.predict(X))
    with pytest.raises(TypeError, match=r"lazy.*collect"):
        narrow.predict(X.lazy())


@pytest.mark.parametrize("kind", "Mm")
def test_times_as_levels_are_the_same_in_every_unit(kind):
    cells = (86_400 * WHICH).astype(f"{kind}8[s]")
    fitted = frame(cells, f"{kind}8[ns]")
    forms = [frame(cells, f"{kind}8[{unit}]") for unit in ("s", "ms", "us")]
    for X in (*forms, fitted.astype(object), pl.DataFrame({"c": cells.astype(f"{kind}8[us]")})):
        assert_array_equal(read(X, fitted, ["c"]), read(fitted, fitted, ["c"]))


AUTUMN = pd.date_range("2021-10-30 22:30", periods=6, freq="h", tz="UTC")
PARIS = AUTUMN.tz_convert("Europe/Paris")


@pytest.mark.parametrize(
    "X",
    [
        frame(PARIS),
        frame(PARIS, object),
        frame(PARIS.to_pydatetime(), object),
        frame(PARIS, pd.ArrowDtype(pa.timestamp("us", "Europe/Paris"))),
        frame(AUTUMN.tz_convert(tz.gettz("Europe/Paris"))),
        pl.from_pandas(frame(PARIS)),
        pa.table(frame(PARIS)),
    ],
)
def test_a_zoned_time_is_an_instant_with_a_clock(X):
    instants = read(X)
    assert_array_equal(instants, [time.timestamp() for time in AUTUMN])
    shown = clock_seconds(instants, schema(X).clocks[0])
    assert_array_equal(shown, read(frame(PARIS.tz_localize(None))))


def test_a_fixed_offset_passes_between_libraries():
    X = frame(AUTUMN.tz_convert("+02:00"))
    other = pl.from_pandas(frame(AUTUMN.tz_convert("Etc/GMT-2")))
    assert_array_equal(read(other, X), read(X))
    assert_array_equal(clock_seconds(read(X), schema(X).clocks[0]), read(X) + 7200)


def test_differences_follow_the_instant_and_cycles_the_clock():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2021-06", tz="UTC") + pd.to_timedelta(rng.uniform(0, 300, 1000), "D")
    start, hours = start.tz_convert("Europe/Paris"), rng.uniform(0.2, 3, 1000)
    X = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(hours, "h")})
    model = sksva.PBPRegressor(random_state=0).fit(X, hours + rng.normal(0, 0.02, 1000))
    trip = pd.DataFrame({"start": PARIS[1:2], "end": PARIS[3:4]})
    assert model.predict(trip)[0] == pytest.approx(2, abs=0.1)
    noons = pd.DataFrame({"start": pd.to_datetime(["2021-07-01 12:00", "2021-12-01 12:00"])})
    noons = noons.assign(start=noons.start.dt.tz_localize("Europe/Paris"))
    cycles = model._fitted.encoder.columns[1]
    waves = cycles.transform(model.to_tensor(noons.assign(end=noons.start)).numpy())
    assert_allclose(*waves[:, cycles.periods <= 86_400], atol=1e-9)


def test_an_unlearned_level_has_a_negative_code_of_its_own():
    with pytest.warns(UserWarning, match="not learned"):
        codes = read(frame(["new", "a", "other", "new"]), frame(["a", "b"] * 9))
    assert codes[1] == 0
    assert codes[0] == codes[3] != codes[2]
    assert (codes[[0, 2]] < 0).all()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", HEADLINE)
def test_names_are_kept_and_checked(library, kind):
    a, b = np.random.default_rng(0).normal(size=(2, 60))
    model = quick(kind).fit(library({"a": a, "b": b}), a)
    assert pickle.loads(pickle.dumps(model)).feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(library({"b": b, "a": a}))
    with pytest.raises(ValueError, match=r"unseen at fit time:\n- c\n.*missing:\n- b"):
        model.predict(library({"a": a, "c": b}))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(np.column_stack([a, b]))
    assert not hasattr(model.fit(np.column_stack([a, b]), a), "feature_names_in_")


@pytest.mark.parametrize("n_dense", [0, 2])
def test_a_wide_sparse_frame_stays_sparse(n_dense):
    matrix = sparse.random(3000, 3000, 0.002, "csr", random_state=0)
    X = pd.DataFrame.sparse.from_spmatrix(matrix).add_prefix("w")
    X = X.astype(dict.fromkeys(X.columns[5 : 5 + n_dense], float))
    X[X.columns[5 : 5 + n_dense]] = matrix[:, 5 : 5 + n_dense].toarray()
    y = matrix @ np.random.default_rng(0).normal(size=3000)
    expected = quick(sksva.PBPRegressor, max_iter=2).fit(matrix, y).predict(matrix)
    tracemalloc.start()
    found = quick(sksva.PBPRegressor, max_iter=2).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, expected)
    assert peak < 8 * 3000**2 / 2
