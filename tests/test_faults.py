"""The caller's settings, and columns or parameters that could mislead a fit in silence."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support import CLASSES, HEADLINE, answers, data_for, quick

import sksva


@pytest.mark.parametrize("kind", CLASSES)
def test_floating_point_modes_and_autocast_do_not_reach_a_model(kind):
    X, y = data_for(kind)
    expected = answers(quick(kind).fit(X, y), 50 * X)
    with np.errstate(all="raise"), torch.autocast("cpu"):
        assert_array_equal(answers(quick(kind).fit(X, y), 50 * X), expected)


@pytest.mark.parametrize("kind", HEADLINE)
@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.Philox(key=3),
        lambda: np.random.PCG64(1).jumped(),
        lambda: np.random.RandomState(0)._bit_generator,
    ],
    ids=["philox", "jumped", "legacy"],
)
def test_generators_in_equal_states_give_equal_models(kind, make):
    X, y = data_for(kind)
    first, second = (quick(kind, random_state=np.random.Generator(make())) for _ in range(2))
    assert_array_equal(answers(first.fit(X, y), X), answers(second.fit(X, y), X))


def test_a_seed_that_is_too_large_names_its_range():
    with pytest.raises(ValueError, match=r"'random_state'.*2\*\*32 - 1"):
        sksva.PBPRegressor(random_state=2**32).fit(*data_for(None))


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_that_varies_only_by_rounding_is_constant(kind, dtype):
    X, y = data_for(kind)
    X = X.astype(dtype)
    X[:, 1] = np.diff(np.arange(81) * 0.1) if dtype is np.float64 else X[:, 0] * 0.1 / X[:, 0]
    assert np.ptp(X[:, 1]) > 0
    assert quick(kind).fit(X, y).feature_relevance_.tolist() == [1, 0, 1]


@pytest.mark.parametrize(("first", "then"), [("sgd", "adam"), ("adam", "sgd")])
def test_a_warm_start_with_another_solver_begins_its_moments_anew(first, then):
    X, y = data_for(None, n=500)
    model = sksva.BackpropMLPRegressor(
        solver=first, warm_start=True, max_iter=100, error_bars=False
    )
    model.set_params(random_state=0).fit(X, y)
    assert model.set_params(solver=then, max_iter=3).fit(X, y).score(X, y) > 0.97
