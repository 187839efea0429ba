"""What ``summary`` and ``verbose`` tell."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import CLASSES, HEADLINE, coverage, data_for, quick

import sksva
from sksva.inspection import summary


def test_it_tells_how_columns_were_read_and_used_and_what_held_out_rows_showed():
    rng, n = np.random.default_rng(0), 1200
    shop, x = rng.integers(50, size=n), rng.normal(size=n)
    X = pd.DataFrame(
        {"<b>x</b>": x, "id": rng.permutation(n), "shop": [f"s{k}" for k in shop], "one": 1}
    )
    y = np.exp(x / 2 + rng.normal(0, 0.3, 50)[shop] + rng.normal(0, 0.3, n))
    model = quick(sksva.PBPRegressor).fit(X[:600], y[:600])
    report = summary(make_pipeline("passthrough", model))
    assert report.read_as[1].startswith("number (600 different integers)")
    assert report.read_as[2:] == ["50 levels, random effect", "number, not used"]
    assert report.use[0] > report.use[2] > 5 * report.use[1] >= report.use[3] == 0
    assert report.likelihoods[report.likelihood] > report.likelihoods["heteroscedastic"]
    assert sum(report.blocks.values()) == pytest.approx(1)
    assert 0.1 < report.blocks["levels"] < 0.5
    errors = np.abs(model.predict(X[600:]) - y[600:])
    assert report.held_out["mean absolute error"] == pytest.approx(errors.mean(), rel=0.2)
    covered = report.held_out["coverage of 90% intervals"]
    assert covered == pytest.approx(coverage(model, X[600:], y[600:]), abs=0.05)
    assert "<b>x</b>" in str(report)
    assert "&lt;b&gt;x" in report._repr_html_()


@pytest.mark.parametrize("kind", CLASSES)
def test_every_estimator_has_one(kind):
    with pytest.raises(NotFittedError):
        summary(model := quick(kind))
    report = summary(model.fit(*data_for(kind, n=40)))
    assert (report.n_samples, len(report.settings["hidden layers"])) == (40, 1)
    assert str(report).startswith(kind.__name__)


def test_a_stream_has_one_without_figures():
    report = summary(quick(sksva.PBPRegressor).partial_fit(*data_for(None)))
    assert np.isnan(report.use).all()
    assert "Held-out" not in str(report)


@pytest.mark.parametrize("kind", HEADLINE)
def test_verbose_shows_the_stages_and_the_loss(kind, capsys):
    quick(kind, verbose=1).fit(*data_for(kind))
    shown = capsys.readouterr().err
    assert shown.index("encoding 80 rows") < shown.index("loss=") < shown.index("calibrating")


def test_a_pipeline_s_columns_have_the_names_that_its_steps_give():
    X, y = data_for(sksva.PBPRegressor)
    X = pd.DataFrame(X[:, :2], columns=["a", "b"])
    steps = make_column_transformer((StandardScaler(), ["b"]), remainder="passthrough")
    model = make_pipeline(steps, quick(sksva.PBPRegressor)).fit(X, y)
    assert summary(model).feature_names.tolist() == ["standardscaler__b", "remainder__a"]


def test_a_forecast_has_no_held_out_scores_since_those_rows_are_not_its_future():
    X = pd.DataFrame({"day": pd.date_range("2024", periods=200)})
    report = summary(quick(sksva.PBPRegressor).fit(X, data_for(None, n=200)[1].cumsum()))
    assert "forecast" in report.read_as[0]
    assert not report.held_out
