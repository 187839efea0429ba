"""Shows the user a training date that the forecast has ignored."""

from typing import Any

import numpy as np

from .._columns.clocks import clock_seconds
from .._fit.rows import Checked
from .._terms.base import Role


def stray_date(model: Any, given: Checked) -> str:
    """Describe the first of the rows just learned whose date is after the forecasts' origin."""
    for forecast in model._fitted.terms_of(Role.DRIFT):
        X, position = given.X, forecast.date_range.position
        origin, is_later = forecast.common.origins[0], forecast.date_range.is_later(X)
        if len(
            rows := np.flatnonzero(is_later & (forecast.dates(X) > origin) & (given.weight > 0))
        ):
            seconds = clock_seconds(np.array([X[rows[0], position], origin]), forecast.common.clock)
            shown, last = np.datetime_as_string(seconds.astype("M8[s]"), "auto")
            name = getattr(model, "feature_names_in_", range(X.shape[1]))[position]
            return (
                f"Column {name!r} has {shown} at row {rows[0]}, long after the other dates. "
                f"Forecasts ignore such rows, and start from {last}. If it is an error, correct "
                "it. If the series resumes there, forecasts follow once more dates confirm that."
            )
    return ""
