"""Frames with text, dates and gaps."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import partial_dependence, permutation_importance
from support import CLASSES, CLASSIFIERS, HEADLINE, STREAMING, answers, coverage, quick, rmse

import sksva
from sksva._columns import encoder

pytestmark = pytest.mark.usefixtures("light")

COLOURS = {"red": -1.0, "green": 0.0, "blue": 1.5}


def shop(kind=None, n=400, seed=0):
    """Return a frame in which a level, a gap, a flag and the weekend each matter."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "colour": rng.choice(list(COLOURS), n).astype(object),
            "stock": np.where(rng.random(n) < 0.2, np.nan, rng.integers(9, size=n)),
            "sale": rng.random(n) < 0.5,
            "day": pd.Timestamp("2021") + pd.to_timedelta(rng.integers(200, size=n), "D"),
            "wait": pd.to_timedelta(rng.integers(5000, size=n), "s"),
        }
    )
    y = frame["size"] + frame.colour.map(COLOURS).astype(float) + frame.stock.isna() + frame.sale
    y = (y + 2 * (frame.day.dt.day_of_week >= 5) + 0.1 * rng.normal(size=n)).to_numpy(float)
    frame.loc[::50, "colour"], frame.loc[::70, "day"] = None, pd.NaT
    return frame, y > 1.5 if kind in CLASSIFIERS else y


def as_polars(frame):
    columns = {name: frame[name].to_numpy() for name in frame}
    columns["colour"] = [None if pd.isna(cell) else cell for cell in frame.colour]
    return pl.DataFrame(columns).fill_nan(None)


def forms(frame):
    polars = as_polars(frame)
    return [
        frame.astype({"colour": "string", "stock": "Int64", "sale": "boolean"}),
        frame.astype({"colour": pd.CategoricalDtype(["red", "pink", "blue", "green"])}),
        frame.astype({"day": "M8[s]", "wait": "m8[ns]", "sale": object, "size": object}),
        frame.assign(day=frame.day.dt.date, size=frame["size"].map(repr)),
        polars,
        polars.cast({"colour": pl.Categorical, "stock": pl.Int32, "day": pl.Date}),
        polars.cast({"colour": pl.Enum(["red", "green", "blue"]), "wait": pl.Duration("ms")}),
    ]


@pytest.mark.parametrize("kind", CLASSES)
def test_one_table_gives_one_answer(kind):
    frame, y = shop(kind, 100)
    model = pickle.loads(pickle.dumps(quick(kind).fit(frame, y)))
    expected = answers(model, frame)
    assert model.feature_relevance_.shape == (6,)
    for form in forms(frame):
        assert_array_equal(answers(model, form), expected)
    for form in forms(frame)[1::4]:
        assert_array_equal(answers(quick(kind).fit(form, y), form), expected)
    # Alone, a row of gaps has other dtypes.
    alone = pd.DataFrame([frame.iloc[0].to_dict() | {"colour": np.nan, "day": None}])
    assert_allclose(answers(model, alone), expected[:1], atol=1e-12)


@pytest.mark.parametrize("kind", HEADLINE)
def test_levels_gaps_and_the_weekend_are_learned_from_400_rows(kind):
    (frame, y), (new, y_new) = shop(), shop(n=500, seed=1)
    short = {"n_chains": 2, "max_iter": 3000} if "Langevin" in kind.__name__ else {}
    whole = new.colour.notna() & new.day.notna()
    assert rmse(kind(random_state=0, **short).fit(frame, y), new[whole], y_new[whole]) < 0.35


def test_a_zoned_time_is_the_same_instant_in_any_zone():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2022", tz="Europe/Paris") + pd.to_timedelta(rng.uniform(0, 300, 400), "D")
    frame, y = pd.DataFrame({"at": times}), np.cos(np.pi * times.hour.to_numpy() / 12)
    model = quick(sksva.PBPRegressor).fit(frame, y)
    assert model.score(frame, y) > 0.9
    assert_array_equal(
        model.predict(pd.DataFrame({"at": times.tz_convert("Asia/Tokyo")})), model.predict(frame)
    )
    with pytest.raises(ValueError, match=r"'at'.*Europe/Paris"):
        model.predict(pd.DataFrame({"at": times.tz_localize(None)}))


@pytest.mark.parametrize("kind", [*HEADLINE, sksva.PBPClassifier, sksva.GrowingMLPClassifier])
def test_a_new_level_or_gap_raises_doubt_in_its_own_row_alone(kind):
    frame, y = shop(kind)
    model, rows = quick(kind).fit(frame, y), frame[1:41]
    usual = model.predict_dist(rows).std("epistemic")
    with pytest.warns(UserWarning, match="'colour'.*'Red'.*differs from 'red'") as caught:
        new_level = model.predict_dist(pd.concat([rows.assign(colour="Red"), rows]))
    assert len(caught) == 1
    new_gap = model.predict_dist(pd.concat([rows.assign(size=np.nan), rows]))
    for dist in (new_level, new_gap):
        assert dist[:40].std("epistemic").mean() > 1.5 * usual.mean()
        assert_allclose(dist[40:].std("epistemic"), usual)


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.GrowingMLPRegressor])
def test_a_thousand_levels_help_and_identifiers_do_no_harm(kind):
    rng = np.random.default_rng(0)
    shops, x = rng.integers(1000, size=7000), rng.normal(size=7000)
    y = rng.normal(size=1000)[shops] + x + 0.3 * rng.normal(size=7000)
    frame = pd.DataFrame(
        {"shop": [f"s{n}" for n in shops], "x": x, "id": [f"r{n}" for n in range(7000)]}
    )
    model = quick(kind).fit(frame[:6000], y[:6000])
    assert model._fitted.encoder.width < 40
    with pytest.warns(UserWarning, match="'shop'") as caught:
        assert rmse(model, frame[6000:], y[6000:]) < 0.4
    assert len(caught) == 1
    with warnings.catch_warnings(action="ignore"):
        assert 0.87 < coverage(model, frame[6000:], y[6000:]) < 0.96


def test_copies_of_a_row_do_not_leak_its_target_through_its_level():
    rng = np.random.default_rng(0)
    frame, y = (
        pd.DataFrame({"id": [f"r{n}" for n in range(300)] * 3}),
        np.tile(rng.normal(size=300), 3),
    )
    assert quick(sksva.PBPRegressor).fit(frame, y).predict_std(frame).min() > 0.8


@pytest.mark.parametrize("kind", STREAMING)
@pytest.mark.parametrize("begins_with_fit", [False, True])
def test_a_stream_learns_levels_and_gaps_that_come_later(kind, begins_with_fit):
    frame, y = shop(kind, 4000)
    early = ((frame.colour != "blue") & frame.stock.notna()).to_numpy() & (np.arange(4000) < 500)
    model, classes = quick(kind), {"classes": [False, True]} if kind in CLASSIFIERS else {}
    if begins_with_fit:
        model.fit(frame[early], y[early])
    with warnings.catch_warnings(action="error"):
        for rows in (early, *np.split(np.arange(4000), 10) * 2):
            model.partial_fit(frame.iloc[rows], y[rows], **classes)
        late = ((frame.colour == "blue") & frame.stock.isna()).to_numpy()
        errors = np.asarray(model.predict(frame[late]), float) - y[late]
    assert abs(errors.mean()) < 0.25


def test_export_validation_rows_and_scikit_learn_s_inspection():
    frame, y = shop()
    frame["shop"] = [f"s{n % 60}" for n in range(400)]
    model = quick(sksva.BackpropMLPRegressor).fit(frame, y, X_val=frame[:50], y_val=y[:50])
    saved = pickle.dumps(model.to_torch())
    assert b"sksva" not in saved
    module = pickle.loads(saved)
    assert_allclose(module(model.to_tensor(frame)).detach(), model.predict(frame), atol=1e-8)
    found = permutation_importance(model, frame, y, random_state=0).importances_mean
    assert found[[0, 1, 4]].min() > 5 * found[[5, 6]].max()
    whole = frame.dropna()
    curve = partial_dependence(model, whole, ["colour"], categorical_features=["colour"])
    assert_allclose(np.diff(curve.average[0]), [-1.5, -1], atol=0.3)


@pytest.mark.parametrize("wanted", [["code"], [1], [False, True], np.array([1])], ids=str)
def test_categorical_features_takes_names_positions_and_masks(wanted):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=80), "code": rng.integers(4, size=80)})
    y = frame.x + frame.code % 2
    expected = quick(sksva.PBPRegressor).fit(frame.astype({"code": "category"}), y).predict(frame)
    model = quick(sksva.PBPRegressor, categorical_features=wanted)
    assert_array_equal(model.fit(frame, y).predict(frame.astype(float)), expected)
    if wanted[0] != "code":
        assert_array_equal(model.fit(frame.to_numpy(), y).predict(frame.to_numpy()), expected)


def test_every_kind_of_gap_in_an_array_means_the_same():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 2)), rng.normal(size=80)
    X[::5, 0] = np.nan
    expected = quick(sksva.PBPRegressor).fit(X, y).predict(X)
    for gap in (None, pd.NA, pd.NaT):
        form = X.astype(object)
        form[::5, 0] = gap
        assert_array_equal(quick(sksva.PBPRegressor).fit(form, y).predict(form.tolist()), expected)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_what_is_ambiguous_names_the_column_and_a_cell(library):
    y, numbers = np.arange(20.0) % 7 - 3, [str(n) for n in range(19)]

    def fit(cells, **parameters):
        return quick(sksva.PBPRegressor, **parameters).fit(library.DataFrame({"odd": cells}), y)

    for cells, message in [
        ([*numbers, "n/a"], "'odd'.*numbers.*'n/a' at row 19"),
        ([*numbers, "12,5"], "'odd'.*numbers.*'12,5' at row 19"),
        ([[1, 2], [3]] * 10, r"'odd'.*\[1, 2\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(cells)
    with pytest.warns(UserWarning, match="'odd'.*'Paris' and 'paris '"):
        fit(["Paris", "paris ", "Rome", "Rome"] * 5)
    assert fit([*numbers, "n/a"], categorical_features=["odd"]).n_features_in_ == 1
    for wanted, message in [(None, "'odd'.*text"), (["other"], "'other'"), ([True] * 2, "2 flags")]:
        with pytest.raises(ValueError, match=message):
            fit(["a", "b"] * 10, categorical_features=wanted)
    with pytest.raises(ValueError, match=r"'odd'.*'soon' at row 0"):
        fit(np.arange(20).astype("M8[D]").astype("M8[ms]")).predict(
            library.DataFrame({"odd": ["soon"]})
        )


def test_too_many_inputs_are_refused(monkeypatch):
    monkeypatch.setattr(encoder, "MAX_ADDED", 5)
    with pytest.raises(ValueError, match=r"6 columns would become \d+ inputs"):
        quick(sksva.PBPRegressor).fit(*shop())


@pytest.mark.parametrize("kind", [sksva.PBPClassifier, sksva.GrowingMLPClassifier])
def test_a_rule_of_thresholds_is_learned_sharply(kind):
    X = np.random.default_rng(0).normal(size=(4000, 6))
    y = ((X[:, 0] > 0.5) & (X[:, 1] < 0.2)) | (X[:, 2] < -1.2)
    model = kind(random_state=0).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.99
    ramps = model._fitted.encoder.columns[-1]
    assert set(ramps.positions) <= {0, 1, 2}
    assert abs(ramps.starts[ramps.lengths.argmin()] - np.array([0.5, 0.2, -1.2])).min() < 0.05


def test_a_lone_row_is_read_as_it_is_among_others():
    frame, y = shop()
    model = quick(sksva.PBPRegressor).fit(frame, y)
    for form in forms(frame[:30]):
        alone = [model._check_features(form[n : n + 1], False) for n in range(30)]
        assert_array_equal(np.vstack(alone), model._check_features(form, False))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_lone_row_gets_the_same_complaints(library):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = quick(sksva.PBPRegressor).fit(library.DataFrame({"a": X[:, 0], "b": X[:, 1]}), X[:, 0])
    for cells, complaint in (
        ({"a": [1.0], "b": ["n/a"]}, "'b' must be numbers"),
        ({"a": [1.0], "b": np.array(["2020-01-01"], "M8[us]")}, "'b' was fitted as a number"),
        ({"a": [1.0], "b": [np.inf]}, "infinity"),
        ({"b": [1.0], "a": [1.0]}, "same order"),
    ):
        with pytest.raises(ValueError, match=complaint):
            model.predict(library.DataFrame(cells))
