"""CRPS against its definition, and the memory that draws take."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import data_for, quick

import sksva
from sksva._likelihoods.counts import CountMixture
from sksva._likelihoods.gamma import GammaMixture
from sksva._predictive.inflated import Chance, Inflated


@pytest.mark.parametrize("mean", [0.001, 0.01, 3, 5000])
def test_a_count_s_crps_is_the_sum_over_the_integers(mean):
    means = np.full((1, 4, 1), float(mean))
    y, counts = np.round([[0], [1], [mean], [2 * mean + 9]]), np.arange(20_000)
    exact = ((stats.poisson(mean).cdf(counts) - (counts >= y)) ** 2).sum(axis=1)
    assert_allclose(CountMixture(means, 0 * means, means)._crps(y)[:, 0], exact, rtol=2e-3)


def test_the_crps_of_a_rare_claim_is_its_integral():
    one, y, amounts = np.ones((1, 2, 1)), np.array([[0.0], [2.0]]), np.arange(0.0005, 40, 0.001)
    dist = Inflated.of(GammaMixture(one, 0 * one, one), Chance(0.999 * one, 0 * one))
    exact = ((1 - 0.001 * np.exp(-amounts) - (amounts >= y)) ** 2).sum(axis=1) / 1000
    assert_allclose(dist._crps(y)[:, 0], exact, rtol=2e-3)


def test_many_draws_take_little_more_room_than_they_fill():
    X, y = data_for(None)
    model = quick(sksva.PBPRegressor).fit(X, y)
    for rows, n_samples, joint in ((X, 100_000, False), (X.repeat(50, 0), 2000, True)):
        tracemalloc.start()
        size = model.sample_y(rows, n_samples, 0, joint).nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2 * size
