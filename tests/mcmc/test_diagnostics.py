"""Diagnostics, against ArviZ's."""

import arviz
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from sksva._mcmc import diagnostics


@pytest.mark.parametrize("shape", [(4, 32), (2, 101), (1, 500)])
def test_diagnostics_are_arviz_s(shape):
    rng = np.random.default_rng(0)
    draws = signal.lfilter([1], [1, -0.6], rng.standard_t(3, (*shape, 6)), axis=1)
    draws[0] = draws[0] * [1, 1, 5, 5, 1, 1] + [0, 0, 0, 0, 2, 2]
    columns = np.moveaxis(draws, -1, 0)
    assert_allclose(diagnostics.effective_sample_size(draws), [arviz.ess(c) for c in columns], 0.02)
    if shape[0] > 1:
        assert_allclose(diagnostics.r_hat(draws), [arviz.rhat(c) for c in columns], 1e-3)
