from unittest import mock

import numpy as np
import pytest

from sksva._data.rows import Rows
from sksva._data.selector import Selector
from sksva._likelihoods.gaussian import Gaussian
from sksva._prepare.trials import best_screening
from sksva._problem import Problem


@pytest.mark.parametrize("n_rows", [60, 120])
def test_screening_is_judged_against_a_network_that_has_learned(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 30)).astype(np.float32)
    problem = Problem(Rows(X, X[:, :1], np.ones(n_rows, np.float32)), Gaussian(np.zeros(1)), rng)
    with mock.patch.object(Selector, "best") as best:
        best_screening(problem, np.arange(30) > 0)
    errors, blank = best.call_args.args[1](1.0), np.abs(X[problem.selector.held, 0])
    assert errors.mean() < 0.5 * blank.mean()
