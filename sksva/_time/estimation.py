"""The variances of a structural time series model, by the evidence of its latest readings."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from .._columns.clocks import Clock
from .._columns.cycles import DAY, YEAR
from .._kernels.kalman import DECIDED
from .states import Readings, States

# Each cycle's period and its harmonics. The first two of each are smooth, and the others sharp.
CYCLES, SMOOTH = ((YEAR, 6), (7 * DAY, 3), (DAY, 3)), 2
MAX_READINGS, LEAST_SERIES, MAX_TARGETS = 3200, 4, 5  # that the evidence rests on
FEW_STEPS = 2  # at which a series' first scales count half
TILTS, TILT_STD = np.linspace(-3, 3, 5), 1.5  # see ``tilted``
BEND, DAMPED_SHARE, SEASON = 10.0, 0.01, 0.1  # see ``_medians``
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


def _latest(readings: Readings, n_series: int) -> Readings:
    """Return the latest readings of a few of the series."""
    n_dates = MAX_READINGS // min(n_series, LEAST_SERIES)
    readings = readings.take(readings.times >= np.unique(readings.times)[-n_dates:][0])
    every = -(-len(readings.series) // MAX_READINGS)
    chosen = readings.take(np.unique(readings.series, return_inverse=True)[1] % every == 0)
    return chosen._replace(values=chosen.values[:, :MAX_TARGETS])


def first_scales(readings: Readings) -> np.ndarray:
    """Return each series' three scales, from its mean squared step. Few steps say little.

    The first two are that over a typical series'. The third keeps its noise within its steps, since
    a network may have taken a recent change for noise.
    """
    squares = (np.diff(readings.values, axis=0) ** 2).mean(axis=1)
    is_step, series = np.diff(readings.series) == 0, readings.series[1:]
    parts = 1, squares, 2 * readings.noises[1:]
    counts, sums, noises = (np.bincount(series, part * is_step) for part in parts)
    logs = np.log(sums / counts.clip(min=1) + 1e-6 * readings.noises.mean())
    sizes = logs - np.average(logs, weights=counts + 1e-9)
    quieter = np.log((sums / (noises + 1e-300)).clip(1e-6, 1))
    return np.exp(
        np.column_stack([sizes, sizes, quieter]) * (counts / (counts + FEW_STEPS))[:, None]
    )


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
    return [unit / 10, *slow, DAMPED_SHARE * unit, unit / 10, 0.5, 5.0, *cycles]


def estimate(readings: Readings, scales: np.ndarray, step: float, clock: Clock | None) -> States:
    """Return the prior of some series with these scales, each at the time of its first reading."""
    is_many = len(scales) > 1 and step < 2 * DAY  # days are many enough without sharp seasons
    periods, bands = _harmonics(step, np.ptp(readings.times), SMOOTH if is_many else 6)
    bands, n_bands = np.tile(bands, 2), bands.max(initial=-1) + 1
    some = _latest(readings, len(scales))
    alike = some._replace(values=some.values / np.sqrt(scales[some.series, :1]))
    unit = np.mean(np.diff(alike.values, axis=0)[np.diff(some.series) == 0] ** 2) / 2
    unit, size = unit + 1e-6 * some.noises.mean(), np.mean(alike.values**2)
    centre = np.log(_medians(alike, unit, step, n_bands))
    stds = np.array([*[LOG_STD] * 6, SHARE_LOG_STD, LIFE_LOG_STD, *[CYCLE_LOG_STD] * 2 * n_bands])

    def prior(logs: np.ndarray, origins: np.ndarray, scales: np.ndarray, n_targets: int) -> States:
        nugget, walk, slope, bend, damped, autoregressive, share, life, *rest = np.exp(
            logs
        ).tolist()
        sizes, walks = (values[bands] for values in np.reshape(rest, (-1, 2)).T)
        first = np.diag([unit + size, slope, damped, autoregressive, *sizes])
        return States(
            step,
            periods,
            clock,
            np.array([walk, bend, damped, autoregressive, *walks]),
            life,
            nugget,
            min(share, 1),
            origins,
            scales,
            np.zeros((len(scales), 2, len(first), n_targets)),
            scales[:, 0, None, None, None] * np.stack([first, first]),
            np.full(len(scales), -DECIDED),
            np.zeros(len(scales), bool),
        )

    chosen, firsts, places = np.unique(some.series, return_index=True, return_inverse=True)
    some = some._replace(series=places)
    given = some.times[firsts], scales[chosen], some.values.shape[1]
    gaps, loadings = some.gaps(given[0]), prior(centre, *given).loadings(some.times, 0 * some.times)

    def loss(logs: np.ndarray) -> float:
        errors, variances, _ = prior(logs, *given).filter(some, gaps, loadings)[1]
        surprise = (errors**2 / variances[:, None] + np.log(variances / unit)[:, None]).sum()
        return float(surprise + (((logs - centre) / stds) ** 2).sum()) / 2

    bounds, options = np.c_[centre - 4 * stds, centre + 4 * stds], {"maxiter": 25, "eps": 1e-4}
    best = optimize.minimize(
        loss, centre, method="L-BFGS-B", bounds=bounds, tol=1e-4, options=options
    )
    origins = readings.times[np.unique(readings.series, return_index=True)[1]]
    return prior(best.x, origins, scales, readings.values.shape[1])


def tilted(prior: States, readings: Readings) -> States:
    """Let each series' own evidence tell how much of its variation lasts, and how much passes.

    A tilt is the logarithm of its two scales' ratio. Its posterior mean is taken over a few values.
    """
    series, weight, count = readings.series, readings.recency, len(prior.scales)

    def with_tilts(tilts: np.ndarray) -> States:
        return replace(prior, scales=prior.scales * np.exp(np.outer(tilts, [0.5, -0.5, -0.5])))

    def log_posterior(tilt: float) -> np.ndarray:
        errors, variances, _ = with_tilts(np.full(count, tilt)).after(readings)[1]
        parts = 1, (errors**2).mean(axis=1) / variances, np.log(variances)
        counts, squares, logs = (np.bincount(series, weight * part, count) for part in parts)
        return -(counts * np.log((squares + 1) / (counts + 1)) + logs + (tilt / TILT_STD) ** 2) / 2

    return with_tilts(TILTS @ special.softmax(list(map(log_posterior, TILTS)), axis=0))
