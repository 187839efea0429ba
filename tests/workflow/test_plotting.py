import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from support import data_for, quick

import sksva
from sksva import plotting

pytestmark = pytest.mark.usefixtures("light")

X, y = data_for(None)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("feature", [None, 2, "c"])
def test_prediction_band(feature):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = make_pipeline(quick(sksva.PBPRegressor)).fit(frame, y)
    display = plotting.PredictionBandDisplay.from_estimator(model, frame, y, feature=feature)
    order = np.argsort(model.predict(frame) if feature is None else X[:, 2])
    assert_allclose(display.ax_.lines[0].get_ydata(), model.predict(frame)[order])
    assert_allclose(display.intervals[0.9], model[0].predict_interval(frame))
    assert (display.ax_.get_xlabel() == "c") == (feature is not None)
    assert display.plot(ax := pyplot.subplots()[1]).ax_ is ax


@pytest.mark.parametrize("likelihood", ["gaussian", "poisson"])
def test_calibration_is_ideal_on_the_model_s_own_draws(likelihood):
    model = quick(sksva.PBPRegressor, likelihood=likelihood).fit(X, np.round(np.abs(y)))
    many = np.tile(X, (50, 1))
    display = plotting.IntervalCalibrationDisplay.from_estimator(
        model, many, model.sample_y(many, random_state=1)
    )
    assert_allclose(display.ax_.lines[1].get_ydata(), display.nominal, atol=0.03)


def test_growth_history_and_chain_traces():
    grown, sampled = (
        make_pipeline(quick(k)).fit(X, y)
        for k in (sksva.GrowingMLPRegressor, sksva.LangevinMLPRegressor)
    )
    (line,) = plotting.GrowthHistoryDisplay.from_estimator(grown).ax_.lines
    assert line.get_ydata()[[0, -1]].tolist() == [6, *grown[0].hidden_layer_sizes_]
    lines = plotting.ChainTraceDisplay.from_estimator(sampled).ax_.lines
    assert_array_equal([line.get_ydata() for line in lines], sampled[0].history_["loss"])
    with pytest.raises(TypeError, match="needs a growing estimator"):
        plotting.GrowthHistoryDisplay.from_estimator(sampled)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_user_s_text_stays_text(library):
    rng = np.random.default_rng(0)
    bands = ["$10-$20", "$5_$9", None] * 20
    X, y = library({"$a_$": bands, "_g": ["_u", "$v^$"] * 30}), rng.normal(size=60)
    model = quick(sksva.PBPRegressor).fit(X, y)

    def shown(display):
        display.figure_.canvas.draw()
        ax = display.ax_
        texts = [*ax.get_xticklabels(), *ax.get_yticklabels(), *ax.get_legend().get_texts()]
        return {text.get_text() for text in [*texts, ax.xaxis.label]}

    levels = {r"\$10-\$20", r"\$5_\$9", r"\$a_\$"}
    band = plotting.PredictionBandDisplay.from_estimator(model, X, y, feature="$a_$")
    assert shown(band) >= levels | {"(missing)"}
    curves = plotting.PartialDependenceDisplay.from_estimator(model, X, ["$a_$", "_g"], n_draws=5)
    assert shown(curves) >= levels | {"_g = _u", r"_g = \$v^\$"}
    assert shown(plotting.ImportanceDisplay.from_estimator(model, X, n_draws=5)) >= {"_g"}
    assert "_m" in shown(plotting.IntervalCalibrationDisplay.from_estimator(model, X, y, name="_m"))
