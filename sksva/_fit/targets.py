"""A regressor's targets: their units, and the likelihood's constants."""

from dataclasses import replace

import numpy as np

from .._data.moments import Moments
from .._data.targets import HORIZON, TargetScaler
from .._likelihoods import Likelihood
from .._likelihoods.shortlist import Candidate
from .._likelihoods.support import POSITIVE, REALS, Summary
from .rows import Checked


def target_moments(rows: Checked) -> Moments:
    """Return the moments of the targets, or with an exposure those of the rates."""
    if rows.exposure is None:
        return Moments.of(rows.typical, rows.weight)
    return Moments.of(rows.y / rows.exposure[:, None], rows.weight * rows.exposure)


def _recording_step(column: np.ndarray) -> float:
    """Return the smallest gap between a target's values, if they repeat a lot."""
    values = np.unique(column)
    return np.diff(values).min() if 1 < len(values) <= len(column) / 2 else 0.0


def in_units(
    candidate: Candidate,
    rows: Checked,
    moments: Moments,
    standard: TargetScaler,
    scaling: str,
    complete: bool,
) -> tuple[TargetScaler, Likelihood]:
    """Return the scaler and the likelihood. Unless ``complete``, the rows are a stream's batch."""
    (kind, origin, width), y, scaler = candidate, rows.typical, standard
    if not kind.scales_targets:
        scaler = TargetScaler(origin + np.zeros(y.shape[1]), width + np.zeros(y.shape[1]))
    elif scaling == "none":
        scaler = TargetScaler.identity(y.shape[1])
    elif kind.support is not REALS:  # an amount keeps its zero, and has a mean of 1
        size = moments.mean - origin
        scaler = TargetScaler(origin + 0 * size, np.where(size == 0, 1, size))
    step = np.array([_recording_step(column) if complete else 0 for column in y.T])
    high = scaler.transform(moments.low if scaler.falls else moments.high)
    summary = Summary(
        scaler.transform(moments.mean),
        moments.std / np.abs(scaler.scale),
        high + (0 if complete and rows.upper is None else np.inf),
        step / np.abs(scaler.scale),
        np.average(y == origin, axis=0, weights=rows.weight),
        np.average(y - origin == width, axis=0, weights=rows.weight),
        complete,
        (scaler.transform(y), rows.weight),
    )
    seen = np.stack([moments.low, moments.high]) if complete and rows.exposure is None else None
    horizon = None
    if kind.support is POSITIVE and rows.upper is not None and np.isinf(rows.upper).any():
        horizon = HORIZON * moments.high
    return replace(scaler, seen=seen, horizon=horizon), kind.for_targets(summary)


def fit_targets(
    candidate: Candidate, rows: Checked, scaling: str
) -> tuple[TargetScaler, Likelihood]:
    """Return the scaler and the likelihood for all of a fit's rows."""
    moments = target_moments(rows)
    # One or two equal targets do not show that the target is constant.
    standard = TargetScaler.from_moments(moments, constant_scale=1e-7 if len(rows.y) > 2 else 1)
    if candidate.kind.expects_outliers and scaling == "auto":
        standard = standard.robust(rows.y, rows.weight)
        moments = replace(moments, std=standard.scale)
    return in_units(candidate, rows, moments, standard, scaling, complete=True)


def outside(rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> np.ndarray:
    """Tell which targets a fitted likelihood cannot explain."""
    upper = None if rows.upper is None else targets.transform(rows.upper)
    return ~likelihood.support.reaches(targets.transform(rows.y), upper)


def moved_inside(rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> Checked:
    """Put the nearest value that the fit has seen in place of a target outside the support."""
    if targets.seen is None or not (beyond := outside(rows, targets, likelihood)).any():
        return rows
    y = np.where(beyond, rows.y.clip(*targets.seen), rows.y)
    return rows._replace(y=y, upper=None if rows.upper is None else np.where(beyond, y, rows.upper))
