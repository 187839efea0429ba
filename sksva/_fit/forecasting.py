"""From a fitted model's rows to its forecasts.

The *frozen* model sees every date as the last training date. What it leaves of the targets is their
*drift*, which a structural time series model follows.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._columns.base import Style
from .._columns.clocks import Clock
from .._columns.date_range import DateRange
from .._data.rows import Rows, chunks
from .._engines.devices import CPU
from .._likelihoods.support import REALS
from .._model.fitted import FOOTPRINT, Fitted
from .._model.functions import fixed_functions
from .._predictive.posterior import Outputs
from .._terms.forecast import Forecast
from .._terms.keys import Key
from .._terms.loss import centre, is_bent
from .._terms.series import Ends, Series
from .._time.drift import (
    Drift,
    as_outputs,
    drift_of,
    first_stray,
    readings_of,
    resolution,
    rounded,
    sizes,
)
from .._time.following import Followed, follow_all, follow_each, follow_series
from .timeline import MIN_DATES, date_ranges, series_key

RECENT_ROWS, MAX_ROWS, MAX_CLOCKS = 100, 500_000, 3
N_TANGENTS = 2  # times that a link is linearised again


def _outputs(fitted: Fitted, X: np.ndarray, data: Rows) -> Outputs:
    parts = chunks(X, fitted.posterior.footprint + fitted.encoder.width + FOOTPRINT)
    return Outputs.stack([fitted.outputs(X[part], CPU, True) for part in parts]).plus(data.offset)


def _drift_kinds(fitted: Fitted, data: Rows) -> Iterator[np.ndarray | None]:
    """Yield None for a drift that adds, and for amounts the floors of one that multiplies."""
    yield None
    if not fitted.likelihood.classifies and fitted.likelihood.support is REALS:
        zero = -fitted.targets.center / fitted.targets.scale
        if (data.y > zero + 1e-6 * np.abs(zero)).all():  # beyond float32's rounding
            yield np.stack([zero, np.quantile(data.y - zero, 0.01, axis=0, method="lower")])


def _unshared(fitted: Fitted, X: np.ndarray, labels: np.ndarray, times: np.ndarray) -> float:
    """Return the share of the epistemic variance that a series' latest rows do not all share."""
    few = np.flatnonzero(labels < max(RECENT_ROWS * (labels.max() + 1) / len(labels), 4))
    few = np.sort(few[np.argsort(times[few], kind="stable")[-RECENT_ROWS:]])
    drawn = fixed_functions(fitted, X[few]).mean[..., : fitted.likelihood.n_targets]
    is_mate = labels[few, None] == labels[few]
    shared = (is_mate / is_mate.sum(axis=1, keepdims=True)) @ drawn
    return float(max(1 - shared.var(axis=0).mean() / drawn.var(axis=0).mean(), 0))


def _frozen(fitted: Fitted, dates: DateRange) -> Fitted:
    """Return the model that sees every date as the last."""
    at_last_date = replace(fitted.encoder, date_ranges=(replace(dates, first=dates.last),))
    return replace(fitted, encoder=at_last_date)


class _History(NamedTuple):
    """Some rows, and what the model and the frozen one make of them."""

    model: Fitted  # the frozen one
    X: np.ndarray
    data: Rows
    frozen: Outputs
    near: Outputs  # the whole model's, which are near the targets

    @classmethod
    def of(cls, fitted: Fitted, dates: DateRange, X: np.ndarray, data: Rows) -> "_History":
        model = _frozen(fitted, dates)
        return cls(model, X, data, _outputs(model, X, data), _outputs(fitted, X, data))

    def drift(self, floors: np.ndarray | None, estimate: np.ndarray | None = None) -> Drift:
        """Return the rows' drift, by a tangent at the model's outputs or at an estimate of it."""
        likelihood, near = self.model.likelihood, self.near
        if estimate is not None:
            there = centre(likelihood, self.frozen)
            near = near.plus(
                there + as_outputs(floors, there, estimate)[0] - centre(likelihood, near)
            )
        return drift_of(floors, likelihood, near, self.frozen, self.data)

    def common_drift(self, times: np.ndarray, clock: Clock | None) -> tuple[Any, Drift, Followed]:
        """Return the floors, the rows' drift and its states, for the kind with most evidence."""
        found = {}
        for floors in _drift_kinds(self.model, self.data):
            common = follow_all(drift := self.drift(floors), times, clock)
            cost = common.surprise(drift)
            if floors is not None:  # the Jacobian of a relative drift
                size = sizes(centre(self.model.likelihood, self.near), floors)
                cost += 2 * np.log(size).mean(axis=1).sum()
            found[cost] = floors, drift, common
        return found[min(found)]

    def at_better_tangent(
        self, floors: np.ndarray | None, drift: Drift, common: Followed, labels: np.ndarray
    ) -> Drift:
        """Return the drift by a link's tangent at the states, which follow changes best."""
        series = follow_each(common, labels, n_rounds=1) if labels.any() else None
        for _ in range(N_TANGENTS):
            drift = self.drift(floors, drift.values - (series or common).left.values)
            common = common.again(drift)
            series = series and series.again(common.left)
        return drift

    def noise_factors(self, finest: Followed) -> dict[str, Any]:
        """Return what becomes of the calibrated noise in the future, as ``Forecast`` names it."""
        if (likelihood := self.model.likelihood).classifies:
            return {}
        dist = self.model.scaled_distribution(self.X, self.frozen, None)
        noise = dist._variance("aleatoric")
        share = finest.states.share * likelihood.predictive(*self.frozen)._variance("total") / noise
        per_row = len(finest.readings.times) / len(noise)
        between = float(np.median(share)) * per_row
        return {"within": 1 - per_row, "between": between, "tails": dist._tails_factor()}


def _with_series(
    forecast: Forecast, key: Key, keys: np.ndarray, followed: Followed, drifts: bool
) -> Forecast:
    """Keep each series' states and last date. If none ``drifts``, keep only a new one's prior.

    A series of one reading counts as new too, since its states would tell that reading.
    """
    kept, dates = np.flatnonzero(np.bincount(followed.readings.series) > 1), forecast.date_range
    states = followed.states.take(kept).with_newcomer()
    kept = kept if drifts else kept[:0]
    states = states.take(np.append(np.arange(len(kept)), -1))
    has_ended = states.origins[:-1] < forecast.common.origins[0]
    if has_ended.any():
        ends = states.origins[:-1][has_ended] + 0.999 * resolution(forecast.span)
        dates = replace(dates, ends=Ends(key, keys[kept][has_ended], np.append(ends, dates.last)))
    series = Series(key, keys[kept], states, followed.correlation)
    return replace(forecast, date_range=dates, series=series)


def _fit(fitted: Fitted, dates: DateRange, X: np.ndarray, data: Rows, style: Style) -> Forecast:
    """Return one time column's forecast, given the user's columns ``X`` of some scaled rows."""
    history, span = _History.of(fitted, dates, X, data), dates.last - dates.first
    times = rounded(X[:, dates.position], span, clock := style.clocks[dates.position])
    floors, drift, common = history.common_drift(times, clock)
    key = series_key(X, dates, style, common)
    keys, labels = key.groups(X) if key else (np.zeros(1), np.zeros(len(X), np.int64))
    if len(readings_of(labels, times, *drift)[0].times) == len(keys):  # no series recurs
        key, labels = None, 0 * labels
    if floors is not None or (is_bent(fitted.likelihood) and not fitted.likelihood.classifies):
        drift = history.at_better_tangent(floors, drift, common, labels)
        common = common.again(drift) if floors is not None else follow_all(drift, times, clock)
    finest, drifts = common, False
    if key:
        common, finest, drifts = follow_series(common, drift, labels)
    else:
        common = common.at_latest_scale()
    forecast = Forecast(
        replace(dates, first=-np.inf),
        span,
        common.states,
        floors,
        unshared=_unshared(history.model, X, labels * drifts, times),
    )
    forecast = replace(forecast, **history.noise_factors(finest))
    return _with_series(forecast, key, keys, finest, drifts) if key else forecast


def with_forecasts(fitted: Fitted, X: np.ndarray, data: Rows, style: Style) -> Fitted:
    """Return a model that holds its dates at their last values, and forecasts the rest."""
    if not len(style.positions("time")):
        return fitted
    X, data, forecasts = X[data.distinct[0]], data.merged(), []
    for dates in islice(date_ranges(X, style), MAX_CLOCKS):
        times = X[:, dates.position]
        coarse = rounded(times, dates.last - dates.first, style.clocks[dates.position])
        usual = np.flatnonzero((times >= dates.first) & (times <= dates.last))
        latest = np.sort(usual[np.argsort(-times[usual], kind="stable")[:MAX_ROWS]])
        if len(np.unique(coarse[latest])) < MIN_DATES:
            continue
        forecast = _fit(fitted, dates, X[latest], data.take(latest), style)
        stray = first_stray(np.unique(coarse[(times >= dates.first) & (times < dates.until)]))
        if len(early := np.flatnonzero(dates.is_later(X) & (coarse < stray))):
            # Early reports are taken in as a stream's rows are.
            drift = _History.of(fitted, dates, X[early], data.take(early)).drift(forecast.floors)
            forecast = forecast.after(X[early], drift)[0]
        forecasts.append(forecast)
    ranges = tuple(forecast.date_range for forecast in forecasts)
    return replace(fitted, encoder=replace(fitted.encoder, date_ranges=ranges)).plus(*forecasts)
