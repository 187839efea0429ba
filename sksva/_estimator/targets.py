"""A regressor's targets: their units, and the likelihood's constants."""

from dataclasses import replace

import numpy as np

from .._data.moments import Moments
from .._data.targets import TargetScaler
from .._likelihoods import Likelihood
from .._likelihoods.support import REALS, Summary
from .rows import Checked


def check_support(kind: type[Likelihood], rows: Checked, name: str = "y") -> None:
    """Raise ValueError at the first target that a likelihood cannot explain."""
    support = kind.support
    outside = ~support.contains(rows.y) & (rows.weight > 0)[:, None]
    if outside.any():
        row, column = np.argwhere(outside)[0]
        raise ValueError(
            f"likelihood={kind.name!r} needs {support.text}, but {name} is "
            f"{rows.y[row, column]:g} at row {row}. {support.remedy}"
        )


def _recording_step(column: np.ndarray) -> float:
    """Return the smallest gap between a target's values, if they repeat a lot."""
    values = np.unique(column)
    return np.diff(values).min() if 1 < len(values) <= len(column) / 2 else 0.0


def in_units(
    kind: type[Likelihood],
    rows: Checked,
    moments: Moments,
    standard: TargetScaler,
    scaling: str,
    complete: bool,
) -> tuple[TargetScaler, Likelihood]:
    """Return the scaler and the likelihood. Unless ``complete``, the rows are a stream's batch."""
    y, scaler = rows.y, standard
    if scaling == "none" or not kind.scales_targets:
        scaler = TargetScaler.identity(y.shape[1])
    elif kind.support is not REALS:  # an amount keeps its zero
        scaler = TargetScaler(0 * moments.mean, np.where(moments.mean > 0, moments.mean, 1))
    step = np.array([_recording_step(column) if complete else 0 for column in y.T])
    summary = Summary(
        scaler.transform(moments.mean),
        moments.std / scaler.scale,
        scaler.transform(moments.high + (0 if complete else np.inf)),
        step / scaler.scale,
        np.average(y == 0, axis=0, weights=rows.weight),
        np.average(y == 1, axis=0, weights=rows.weight),
        complete,
    )
    return scaler, kind.for_targets(summary)


def fit_targets(
    kind: type[Likelihood], rows: Checked, scaling: str
) -> tuple[TargetScaler, Likelihood]:
    """Return the scaler and the likelihood for all of a fit's rows."""
    moments = Moments.of(rows.y, rows.weight)
    # One or two equal targets do not show that the target is constant.
    standard = TargetScaler.from_moments(moments, doubt=1e-7 if len(rows.y) > 2 else 1)
    if kind.expects_outliers and scaling == "auto":
        standard = standard.robust(rows.y, rows.weight)
        moments = replace(moments, std=standard.scale)
    return in_units(kind, rows, moments, standard, scaling, complete=True)
