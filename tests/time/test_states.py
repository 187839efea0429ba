"""The Kalman filter, against the Gaussian process that it stands for."""

from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sksva._time.months import day_of_month
from sksva._time.states import Readings, States

RATES, FIRST = np.array([0.3, 0.02, 0.2, 0.5, 0.04, 0.04]), np.array([2, 0.1, 0.2, 0.5, 1, 1])
LIFE, PERIOD, NUGGET = 3.0, 7.0, 0.1


def kernel(s, t):
    low, high = np.minimum.outer(s, t), np.maximum.outer(s, t)
    line = FIRST[0] + FIRST[1] * np.outer(s, t)
    walks = RATES[0] * low + RATES[1] * low**2 * (3 * high - low) / 6
    cycle = (FIRST[4] + RATES[4] * low) * np.cos(2 * np.pi * (high - low) / PERIOD)
    near, far, apart = (np.exp(-own / LIFE) for own in (low, high, high - low))
    # The integral of a stationary Ornstein-Uhlenbeck process.
    surge = RATES[2] * LIFE**2 * (2 * low / LIFE - 1 + near + far - apart)
    return line + walks + surge + RATES[3] * apart + cycle


@mock.patch("sksva._time.states.OUTLYING", np.inf)
@given(st.integers(0, 10_000))
def test_forecasts_of_uneven_series_in_two_batches_are_the_process_s(seed):
    rng, periods = np.random.default_rng(seed), np.array([PERIOD])
    beliefs = np.zeros((3, 6, 1)), np.tile(np.diag(FIRST), (3, 1, 1))
    states = States(1.0, periods, False, None, 0.0, RATES, LIFE, NUGGET, 1.0, *beliefs)
    series, times = np.repeat([0, 1], 12), np.sort(rng.uniform(0, 30, (2, 12))).ravel()
    readings = Readings(series, times, rng.normal(size=(24, 1)), rng.uniform(0.1, 1, 24))
    for is_early in (True, False):
        states = states.after(readings.take((times < np.median(times)) == is_early))[0]
    later = np.array([30.5, 34, 60])
    for number in range(3):  # the last has no readings
        own = readings.take(series == number)
        known = kernel(own.times, own.times) + np.diag(own.noises + NUGGET)
        weights = np.linalg.solve(known, kernel(own.times, later)).T
        left = np.diag(kernel(later, later) - weights @ kernel(own.times, later))
        mean, variance = states.ahead(np.full(3, number), later, later - states.origin)
        assert_allclose(mean, weights @ own.values, atol=1e-8)
        assert_allclose(variance, left + NUGGET, rtol=1e-8)


def test_the_day_of_the_month_is_numpy_s():
    dates = np.arange("1599", "2402", dtype="M8[D]")
    assert_allclose(day_of_month(dates.astype(float)), (dates - dates.astype("M8[M]")).astype(int))
