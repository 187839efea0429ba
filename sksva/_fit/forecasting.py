"""From a fitted model's rows to its forecasts.

The *frozen* model sees every date as the last training date. What it leaves of the targets is their
*drift*, which a structural time series model follows.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._columns.base import Style
from .._columns.clocks import Clock
from .._columns.date_range import DateRange
from .._data.rows import Rows, chunks
from .._engines.devices import CPU
from .._likelihoods.support import REALS
from .._model.fitted import FOOTPRINT, Fitted
from .._model.functions import fixed_functions
from .._predictive.posterior import Outputs
from .._terms.cells import Cells
from .._terms.forecast import Ends, Forecast
from .._terms.keys import Key
from .._terms.loss import centre, is_bent
from .._time.drift import Drift, as_outputs, drift_of, rounded, sizes
from .._time.following import Followed, follow_all, follow_each, follow_series
from .timeline import MIN_DATES, date_ranges, first_stray, series_key

RECENT_ROWS, MAX_ROWS, MAX_CLOCKS = 100, 500_000, 3
N_TANGENTS = 2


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
    """Return the model that sees every date as the last. It has no cells, which recall the past."""
    at_last_date = replace(fitted.encoder, date_ranges=(replace(dates, first=dates.last),))
    terms = tuple(term for term in fitted.terms if not isinstance(term, Cells))
    return replace(fitted, encoder=at_last_date, terms=terms)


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

    def noise_factors(self, finest: Followed) -> tuple[float, float]:
        """Return the share of the calibrated noise that the states leave, and the tails' factor."""
        if (likelihood := self.model.likelihood).classifies:
            return 1.0, 1.0
        dist = self.model.scaled_distribution(self.X, self.frozen, None)
        noise = dist._variance("aleatoric")
        share = finest.states.share * likelihood.predictive(*self.frozen)._variance("total") / noise
        # A reading of many rows says nothing of how they differ.
        kept = 1 - (1 - np.median(share)) * len(finest.readings.times) / len(noise)
        if likelihood.support is not REALS:
            return float(kept), 1.0
        # The states' variances are of the usual errors. Heavy tails would spend them on rare ones.
        one = dist._take(np.arange(1))
        width = (one._quantile(0.95) - one._quantile(0.05)) / one._std("total")
        return float(kept), max(float(2 * special.ndtri(0.95) / width.mean()) ** 2, 1.0)


def _with_series(forecast: Forecast, key: Key, X: np.ndarray, series: Followed) -> Forecast:
    """Keep each series' states and last date, unless it has one row, whose target they tell."""
    (keys, labels), dates = key.groups(X), forecast.date_range
    kept, ends = np.flatnonzero(np.bincount(labels) > 1), np.full(len(keys), -np.inf)
    if not len(kept):
        return forecast
    np.maximum.at(ends, labels, X[:, dates.position])
    if len(ended := kept[series.states.origins[kept] < forecast.common.origins[0]]):
        dates = replace(dates, ends=Ends(key, keys[ended], np.append(ends[ended], dates.last)))
    states = series.states.take(kept).with_newcomer()
    forecast = replace(forecast, series=keys[kept], per_series=states)
    return replace(forecast, date_range=dates, correlation=series.correlation)


def _fit(fitted: Fitted, dates: DateRange, X: np.ndarray, data: Rows, style: Style) -> Forecast:
    """Return one time column's forecast, given the user's columns ``X`` of some scaled rows."""
    history, span = _History.of(fitted, dates, X, data), dates.last - dates.first
    times, clock = rounded(X[:, dates.position], span), style.clocks[dates.position]
    floors, drift, common = history.common_drift(times, clock)
    key = series_key(X, times, style)
    labels = key.groups(X)[1] if key else np.zeros(len(X), np.int64)
    if floors is not None or (is_bent(fitted.likelihood) and not fitted.likelihood.classifies):
        drift = history.at_better_tangent(floors, drift, common, labels)
        common = common.again(drift) if floors is not None else follow_all(drift, times, clock)
    common, series = follow_series(common, drift, labels) if labels.any() else (common, None)
    kept_noise, tails = history.noise_factors(series or common)
    forecast = Forecast(
        replace(dates, first=-np.inf),
        span,
        common.states,
        floors,
        key,
        unshared=_unshared(history.model, X, labels * bool(series), times),
        kept_noise=kept_noise,
        tails=tails,
    )
    return _with_series(forecast, key, X, series) if key and series else forecast


def with_forecasts(fitted: Fitted, X: np.ndarray, data: Rows, style: Style) -> Fitted:
    """Return a model that holds its dates at their last values, and forecasts the rest."""
    if not len(style.positions("time")):
        return fitted
    X, data, forecasts = X[data.distinct[0]], data.merged(), []
    for dates in islice(date_ranges(X, style), MAX_CLOCKS):
        times = X[:, dates.position]
        usual = np.flatnonzero((times >= dates.first) & (times <= dates.last))
        latest = np.sort(usual[np.argsort(-times[usual], kind="stable")[:MAX_ROWS]])
        if len(np.unique(rounded(times[latest], dates.last - dates.first))) < MIN_DATES:
            continue
        forecast = _fit(fitted, dates, X[latest], data.take(latest), style)
        is_early = (times > dates.last) & (times < min(first_stray(times, dates), dates.until))
        if len(early := np.flatnonzero(is_early)):  # they are taken in as a stream's rows are
            drift = _History.of(fitted, dates, X[early], data.take(early)).drift(forecast.floors)
            forecast = forecast.after(X[early], drift)[0]
        forecasts.append(forecast)
    ranges = tuple(forecast.date_range for forecast in forecasts)
    return replace(fitted, encoder=replace(fitted.encoder, date_ranges=ranges)).plus(*forecasts)
