"""Columns that had only gaps in training, and single rows that Arrow holds."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import answers, data_for, quick

import sksva

pytestmark = pytest.mark.usefixtures("light")


@pytest.mark.parametrize("dtype", ["str", object, float, "category", "Int64"])
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("later", ["Y", 7.0, pd.Timestamp("2024")])
def test_a_later_cell_of_any_kind_changes_nothing(dtype, form, later):
    X, y = data_for(None)
    frame = pd.DataFrame({"a": X[:, 0], "flag": pd.Series([None] * 80, dtype=dtype)})
    model = quick(sksva.PBPRegressor).fit(form(frame), y)
    for count in (1, 5):
        found = model.predict(form(frame[:count].assign(flag=later)))
        assert_allclose(found, model.predict(form(frame))[:count], rtol=1e-5)


def test_a_later_number_changes_nothing_in_an_array_an_export_or_sparse_rows():
    X, y = data_for(None)
    X[:, 2], later = np.nan, X.copy()
    model = quick(sksva.PBPRegressor).fit(X, y)
    assert_allclose(answers(model, later), answers(model, X), rtol=1e-5)
    served = model.to_torch(return_std=True)(model.to_tensor(later))[1]
    assert_allclose(served.detach(), model.predict_std(X), rtol=1e-3)
    model.fit(pd.DataFrame(X), y)
    assert_allclose(answers(model, sparse.csr_array(later)), answers(model, X), rtol=1e-5)


@pytest.mark.parametrize(("dtype", "values"), [("str", ["N", "Y"]), (float, [0.0, 1.0])])
def test_a_stream_learns_such_a_column_once_it_has_cells(dtype, values):
    X, y = data_for(None, n=900)
    frame = pd.DataFrame({"a": X[:, 0], "flag": pd.Series(values * 450, dtype=dtype)})
    frame.loc[:99, "flag"], y = None, y + 3 * (np.arange(900) % 2)
    model = quick(sksva.PBPRegressor)
    for rows in np.split(np.arange(800), 8):
        model.partial_fit(frame.iloc[rows], y[rows])
    assert model.score(frame[800:], y[800:]) > 0.8


def test_one_arrow_row_gets_the_answer_that_it_gets_among_two():
    X, y = data_for(None)
    numbers = pa.table({"x": X[:, 0], "long": 2**60 + 2**40 * np.arange(80) + 1})
    views = numbers.append_column("town", pa.array(["Ayr", "Ely"] * 40, pa.string_view()))
    for table in (numbers, views, numbers.to_pandas(types_mapper=pd.ArrowDtype)):
        model = quick(sksva.PBPRegressor).fit(table, y)
        assert_allclose(model.predict(table[:1]), model.predict(table[:2])[:1], 1e-5)
