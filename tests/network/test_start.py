"""The optimiser that starts chains."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from support import COMPILED

from sksva._data.rows import Rows
from sksva._likelihoods import REGRESSION
from sksva._network.architecture import Architecture
from sksva._network.objective import Objective
from sksva._network.start import optimised_start


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_precise_fit_survives_the_freeing_of_its_noise(seed):
    X, y = make_friedman1(50_000, 5, random_state=0)
    x, y = ((values - values.mean(axis=0)) / values.std(axis=0) for values in (X, y[:, None]))
    rows = Rows(x.astype(np.float32), y.astype(np.float32), np.ones(len(y), np.float32))
    likelihood = REGRESSION["heteroscedastic"](np.array([1e-6]))
    objective = Objective(Architecture((5, 60, 60, 60, 2), "silu"), likelihood, rows, COMPILED)
    (weights,) = optimised_start(objective, 1, 30_000, 128, np.random.default_rng(seed))
    assert objective.evaluate(weights)[1] < 0.005**2
