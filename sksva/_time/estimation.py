"""The variances of a structural time series model, by the evidence of its latest readings."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from .._columns.clocks import Clock
from .._columns.cycles import DAY, YEAR
from .months import N_MONTHLY
from .states import Readings, States

# Each cycle's period and its harmonics. The first two of each are smooth, and the others sharp.
CYCLES, SMOOTH = ((YEAR, 6), (7 * DAY, 3), (DAY, 3)), 2
MAX_READINGS, LEAST_SERIES, MAX_TARGETS = 3200, 4, 5  # that the evidence rests on
BEND, DAMPED, SEASON = 10.0, 0.01, 0.1  # see ``_medians``
LOG_STD, CYCLE_LOG_STD, SHARE_LOG_STD, LIFE_LOG_STD = 2.0, 3.0, 1.5, 1.0  # of the log-normal priors


def _harmonics(step: float, span: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the periods that readings so far apart can show, and the band of each."""
    found = [
        (period / k, 2 * number + (k > SMOOTH and period == YEAR))
        for number, (period, count) in enumerate(CYCLES)
        for k in range(1, min(count, most) + 1)
        if period / k > 1.9 * step and span > period / 4
    ]
    periods, bands = np.reshape(found, (-1, 2)).T
    return periods, np.unique(bands, return_inverse=True)[1]


def _latest(readings: Readings) -> Readings:
    """Return the latest readings of a few series, which are numbered anew."""
    n_dates = MAX_READINGS // min(readings.series.max() + 1, LEAST_SERIES)
    readings = readings.take(readings.times >= np.unique(readings.times)[-n_dates:][0])
    series = np.unique(readings.series, return_inverse=True)[1]
    every = -(-len(series) // MAX_READINGS)
    chosen = readings._replace(series=series // every).take(series % every == 0)
    return chosen._replace(values=chosen.values[:, :MAX_TARGETS])


def _medians(readings: Readings, unit: float, step: float, n_bands: int) -> list[float]:
    """Return the priors' medians, in the order that ``estimate`` unpacks them.

    What passes quickly is sized by the variance of one step, the ``unit``. What lasts is sized by
    the rest of the readings' variance, so that a noisy but steady series has little of it.
    """
    count = np.ptp(readings.times) / step + 1
    lasting = max(readings.values.var(axis=0).mean() - unit, 10 * unit / count)
    slow = lasting / count, 10 * lasting / count**2, BEND * lasting / count**3
    cycles = [unit / 10, unit / 50 / count] * n_bands
    cycles[:1] = [size + SEASON * lasting for size in cycles[:1]]  # the slowest may be what lasts
    return [unit / 10, *slow, DAMPED * unit, unit / 10, 0.5, 5.0, *cycles]


def estimate(readings: Readings, n_series: int, step: float, clock: Clock | None) -> States:
    """Return the prior of so many series, at the time of the first reading."""
    periods, bands = _harmonics(step, np.ptp(readings.times), SMOOTH if n_series > 1 else 6)
    bands = np.tile(bands, 2)
    if monthly := bool(n_series == 1 and step < 2 * DAY and np.ptp(readings.times) > YEAR / 4):
        bands = np.append(bands, np.full(N_MONTHLY, bands.max() + 1))
    some, n_bands = _latest(readings), bands.max(initial=-1) + 1
    unit = np.mean(np.diff(some.values, axis=0)[np.diff(some.series) == 0] ** 2) / 2
    unit, size = unit + 1e-6 * some.noises.mean(), np.mean(readings.values**2)
    centre = np.log(_medians(some, unit, step, n_bands))
    stds = np.array([*[LOG_STD] * 6, SHARE_LOG_STD, LIFE_LOG_STD, *[CYCLE_LOG_STD] * 2 * n_bands])

    def prior(logs: np.ndarray, given: Readings, count: int) -> States:
        nugget, walk, slope, bend, damped, autoregressive, share, life, *rest = np.exp(logs)
        sizes, walks = (values[bands] for values in np.reshape(rest, (-1, 2)).T)
        first = np.array([unit + size, slope, damped, autoregressive, *sizes])
        return States(
            *(step, periods, monthly, clock, float(given.times.min())),
            *(np.array([walk, bend, damped, autoregressive, *walks]), life, nugget, min(share, 1)),
            np.zeros((count, len(first), given.values.shape[1])),
            np.tile(np.diag(first), (count, 1, 1)),
        )

    count = some.series.max() + 1
    gaps, loadings = (
        some.gaps(some.times.min()),
        prior(centre, some, count).loadings(some.times, 0 * some.times),
    )

    def loss(logs: np.ndarray) -> float:
        errors, variances, _ = prior(logs, some, count).filter(some, gaps, loadings)[1]
        surprise = (errors**2 / variances[:, None] + np.log(variances / unit)[:, None]).sum()
        return float(surprise + (((logs - centre) / stds) ** 2).sum()) / 2

    bounds, options = np.c_[centre - 4 * stds, centre + 4 * stds], {"maxiter": 25, "eps": 1e-4}
    best = optimize.minimize(
        loss, centre, method="L-BFGS-B", bounds=bounds, tol=1e-4, options=options
    )
    found = prior(best.x, readings, n_series)
    return replace(
        found, life=float(found.life), nugget=float(found.nugget), share=float(found.share)
    )
