import warnings
from unittest import mock

import numpy as np
import pytest

import sksva
from sksva._data.rows import Rows
from sksva._data.selector import Selector
from sksva._fit.problem import Problem
from sksva._fit.trials import best_screening
from sksva._likelihoods.gaussian import Gaussian


@pytest.mark.parametrize("n_rows", [60, 120])
def test_screening_is_judged_against_a_network_that_has_learned(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 30)).astype(np.float32)
    problem = Problem(Rows(X, X[:, :1], np.ones(n_rows, np.float32)), Gaussian(np.zeros(1)), rng)
    with mock.patch.object(Selector, "best") as best:
        best_screening(problem, np.arange(30) > 0)
    errors, blank = best.call_args.args[1](1.0), np.abs(X[problem.selector.held, 0])
    assert errors.mean() < 0.5 * blank.mean()


def test_one_huge_held_out_amount_does_not_choose_the_likelihood():
    X = (rng := np.random.default_rng(0)).normal(size=(1200, 2))
    y = np.exp(X[:, 0] / 2) * rng.gamma(2, 0.5, 1200) * (rng.random(1200) < 0.7)
    chosen = set()
    for row in range(0, 1200, 150):  # of which about a quarter are held out
        model = sksva.PBPRegressor(max_iter=2, n_members=1, direct_layer=False, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            chosen.add(model.fit(X, np.where(np.arange(1200) == row, 300, y)).likelihood_)
    assert chosen == {"hurdle"}
