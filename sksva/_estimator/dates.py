"""Shows the user a training date that the forecast has ignored."""

from typing import Any

import numpy as np

from .._columns.clocks import clock_seconds
from .._fit.timeline import first_stray


def stray_date(model: Any, X: np.ndarray) -> str:
    """Describe the first date that lies long after all others in a fitted model's rows, if any."""
    for dates in model._fitted.encoder.date_ranges:
        times, position = X[:, dates.position], dates.position
        if np.isfinite(stray := first_stray(times, dates)):
            seconds = clock_seconds(np.array([stray, dates.last]), model._schema.clocks[position])
            shown, last = np.datetime_as_string(seconds.astype("M8[s]"), "auto")
            name = getattr(model, "feature_names_in_", range(X.shape[1]))[position]
            return (
                f"Column {name!r} has {shown} at row {np.argmax(times == stray)}, long after the "
                f"other dates. Forecasts ignore such rows, and start from {last}. If it is an "
                "error, correct it. If the series goes on there, give its rows to partial_fit."
            )
    return ""
