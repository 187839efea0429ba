"""No column of text is lost without a word, and good levels pass in silence."""

import unicodedata
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import ConvergenceWarning
from support import HEADLINE, quick

import sksva

pytestmark = [pytest.mark.filterwarnings("error::UserWarning"), pytest.mark.usefixtures("light")]
DAYS = pd.date_range("2023-01-31", periods=120)
Y = np.random.default_rng(0).normal(size=120)


def fit(cells, kind=sksva.PBPRegressor, library=pd, **parameters):
    X = library.DataFrame({"cargo": list(cells), "x": Y[::-1]})
    return quick(kind, **parameters).fit(X, Y), X


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "cells",
    [
        DAYS.strftime("%d-%b-%y"),
        DAYS.strftime("%A %d %B"),
        [f"{n / 4} kg" for n in range(120)],
        [f"USD {n}" for n in range(120)],
        [f"{n:06}" for n in range(120)],
        [f"#{n}" for n in range(120)],
    ],
    ids=lambda cells: cells[0],
)
def test_cells_that_hardly_repeat_are_named_with_the_remedy(cells, library):
    with pytest.warns(UserWarning, match=f"'cargo'.*hardly repeat.*'{cells[0]}'.*convert.*drop"):
        model, X = fit(cells, library=library)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("kind", [*HEADLINE, sksva.EBPRegressor])
def test_every_family_says_so_on_few_rows_too(kind):
    with pytest.warns(UserWarning, match="'cargo'.*hardly repeat"):  # noqa: PT031
        warnings.simplefilter("ignore", ConvergenceWarning)  # the chains are very short
        quick(kind).fit(pd.DataFrame({"cargo": DAYS[:20].strftime("%d%b%Y")}), Y[:20])


@pytest.mark.parametrize(
    "cells",
    [DAYS.strftime("%Y-%m-%d"), DAYS.strftime("%B %d, %Y"), [f"${n},200" for n in range(20)]],
    ids=lambda cells: cells[0],
)
def test_dates_and_amounts_that_repeat_are_named_unless_they_are_declared_levels(cells):
    with pytest.warns(UserWarning, match="'cargo'.*figures.*to_datetime.*category"):
        fit(list(cells[:20]) * 6)
    assert fit(list(cells[:20]) * 6, categorical_features=["cargo"])[0].n_features_in_ == 2


def test_a_stray_cell_among_dates_is_the_one_that_is_named():
    with pytest.warns(UserWarning, match="'cargo'.*'Total' at row 119"):
        fit([*DAYS[1:].strftime("%Y-%m-%d"), "Total"])
    with pytest.warns(UserWarning, match="'cargo'.*figures.*'none' at row 40"):
        fit([f"{n} kg" for n in range(40)] + ["none"] * 80)
    with pytest.raises(ValueError, match=r"'cargo'.*times.*'Total' at row 119"):
        fit([*DAYS[1:], "Total"])


@pytest.mark.parametrize(
    "levels",
    [["18-24", "25-34", "35+"], [f"shop {n}" for n in range(40)], [f"0{n}" for n in range(40)]],
    ids=lambda levels: levels[0],
)
def test_good_levels_are_learned_in_silence(levels):
    model, X = fit(np.resize(levels, 120))
    assert len(model.to_tensor(X)[:, 0].unique()) == len(levels)


def test_rare_levels_of_the_training_rows_are_no_news_but_new_ones_are():
    model, X = fit([f"shop {n % 40 if n < 100 else n}" for n in range(120)])
    assert (model.to_tensor(X)[100:, 0] < 0).all()
    assert np.isfinite(model.predict(X[-1:])).all()
    with pytest.warns(UserWarning, match="not learned, such as 'elsewhere'"):
        model.predict(pd.concat([X, X[:1].assign(cargo="elsewhere")]))


def test_accents_that_are_encoded_in_two_ways_are_pointed_out():
    composed, decomposed = (unicodedata.normalize(form, "Orléans") for form in ("NFC", "NFD"))
    with pytest.warns(UserWarning, match=r"'cargo'.*u0301.*xe9.*accents"):
        fit([composed, decomposed, "Lyon"] * 40)
    model, X = fit([composed, "Lyon"] * 60)
    with pytest.warns(UserWarning, match="'cargo'.*differs from.*accents"):
        model.predict(X.assign(cargo=decomposed))


def stream(cells, batch, **parameters):
    X, model = pd.DataFrame({"cargo": cells}), quick(sksva.PBPRegressor, **parameters)
    for start in range(0, len(X), batch):
        model.partial_fit(X[start : start + batch], Y[start : start + batch])
    return model


def test_a_stream_of_one_date_a_batch_is_told_once_unless_they_are_declared_levels():
    dates = DAYS[:20].strftime("%Y-%m-%d").repeat(6)
    with pytest.warns(UserWarning, match="'cargo'.*figures.*'2023-02-12'.*to_datetime") as caught:
        stream(dates, 6)
    assert len(caught) == 1
    stream(dates, 6, categorical_features=["cargo"])
    stream(pd.Categorical(dates), 6)


def test_a_stream_of_small_batches_is_told_once_of_cells_that_it_cannot_learn():
    with pytest.warns(UserWarning, match="'cargo'.*hardly repeat.*'USD 60'.*convert.*drop") as seen:
        stream([f"USD {n}" for n in range(120)], 6)
    assert len(seen) == 1


def test_a_stream_of_common_levels_and_some_rare_ones_is_silent():
    stream([f"shop {n % 3 if n % 5 < 3 else n}" for n in range(120)], 40)


@pytest.mark.parametrize("spelling", ["USD {}", "week {}"])
def test_cells_that_repeat_only_by_chance_are_named(spelling):
    amounts = [*range(50), *range(50, 85), *range(50, 85)]
    with pytest.warns(UserWarning, match="'cargo'.*hardly repeat"):
        fit(map(spelling.format, amounts))


def test_arrow_views_of_text_may_have_nulls():
    cells = ["north", None, "south"] * 40
    model, X = fit(cells)
    views = pa.table({"cargo": pa.array(cells, pa.string_view()), "x": X["x"]})
    np.testing.assert_array_equal(model.predict(views), model.predict(X))


def test_digits_that_are_joined_by_underscores_are_no_number():
    model, X = fit(["1_12", "11_2", "2_1"] * 40)
    assert sorted(model.to_tensor(X)[:3, 0].tolist()) == [0, 1, 2]
