"""The Kalman filter, against the Gaussian process that it stands for."""

from unittest import mock

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sksva._columns.calendar import civil, day_names
from sksva._predictive.continuous import ContinuousMixture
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
    scales = np.array([1, 3, 0.5])
    beliefs = np.zeros((3, 2, 6, 1)), scales[:, None, None, None] * np.stack([np.diag(FIRST)] * 2)
    model = 1.0, periods, None, RATES, LIFE, NUGGET, 1.0
    changes = np.full(3, -np.inf), np.zeros(3, bool)
    states = States(*model, np.zeros(3), np.c_[scales, scales, np.ones(3)], *beliefs, *changes)
    series, times = np.repeat([0, 1], 12), np.sort(rng.uniform(0, 30, (2, 12))).ravel()
    readings = Readings(series, times, rng.normal(size=(24, 1)), rng.uniform(0.1, 1, 24))
    for is_early in (True, False):
        states = states.after(readings.take((times < np.median(times)) == is_early))[0]
    later = np.array([30.5, 34, 60])
    for number, scale in enumerate(scales):  # the last has no readings
        own = readings.take(series == number)
        known = kernel(own.times, own.times) + np.diag(own.noises / scale + NUGGET)
        weights = np.linalg.solve(known, kernel(own.times, later)).T
        left = np.diag(kernel(later, later) - weights @ kernel(own.times, later))
        ahead = states.ahead(np.full(3, number), later, np.inf)
        assert_allclose(ahead.mean, weights @ own.values, atol=1e-8)
        assert_allclose(ahead.variance + ahead.nugget, scale * (left + NUGGET), rtol=1e-8)


def test_the_month_and_its_day_are_numpy_s():
    dates = np.arange("1599", "2402", dtype="M8[D]")
    months, (month, day) = dates.astype("M8[M]"), civil(dates.astype(float))
    assert_allclose(day, (dates - months).astype(int))
    assert_allclose(month, (months.astype(int) - 2) % 12)


def test_days_share_a_name_if_the_calendar_says_so():
    dates = pd.date_range("2018", "2027")
    names, left = day_names(dates.to_numpy("M8[D]").astype(float)), dates.days_in_month - dates.day
    weekday = 7 * dates.month + dates.day_of_week
    expected = (
        dates.day,
        left,
        31 * dates.month + dates.day,
        5 * weekday + (dates.day - 1) // 7,
        weekday,
    )
    for way, labels in enumerate(expected):
        labels = np.where((left < 7) | (way not in (1, 4)), labels, -1)
        assert (pd.factorize(names[:, way])[0] == pd.factorize(labels)[0]).all()


@given(st.floats(3, 300))
def test_the_tails_factor_gives_student_s_t_a_gaussian_s_interval(dof):
    ones = np.ones((1, 1, 1))
    law = ContinuousMixture(0 * ones, 0 * ones, ones, np.array([dof]))
    assert_allclose(law._with_noise(law._tails_factor())._quantile(0.95), 1.6449, atol=1e-3)
