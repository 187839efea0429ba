"""Seeds, warm starts, streams and validation rows at their edges."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import CLASSES, HEADLINE, HOLDING_OUT, answers, data_for, quick, rmse

import sksva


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
@pytest.mark.usefixtures("light")
def test_generators_in_equal_states_give_equal_models(kind, make):
    X, y = data_for(kind)
    first, second = (quick(kind, random_state=np.random.Generator(make())) for _ in range(2))
    assert_array_equal(answers(first.fit(X, y), X), answers(second.fit(X, y), X))


def test_a_seed_that_is_too_large_names_its_range():
    with pytest.raises(ValueError, match=r"'random_state'.*2\*\*32 - 1"):
        sksva.PBPRegressor(random_state=2**32).fit(*data_for(None))


@pytest.mark.usefixtures("light")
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


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.BackpropMLPRegressor])
@pytest.mark.parametrize(("size", "column"), [(100, 0), (7, 0), (100, 3)])
def test_a_stream_recovers_from_an_early_placeholder(kind, size, column):
    X, y = data_for(None, n=4000)
    rows, model = np.column_stack([X, y]), kind(random_state=0)
    rows[[3, 70], column] = 9999
    for batch in np.array_split(rows, range(size, 4000, 100 if size > 10 else 40)):
        model.partial_fit(batch[:, :3], batch[:, 3])
    assert model.score(X, y) > 0.9


def test_drift_is_followed_alike_however_the_stream_began():
    X, y = data_for(None, n=2400)
    y[2000:] += X[2000:, 1]
    errors = []
    for begin in ("fit", "partial_fit"):
        model = getattr(sksva.PBPRegressor(half_life=100, random_state=0), begin)(
            X[:2000], y[:2000]
        )
        errors.append(rmse(model.partial_fit(X[2000:2300], y[2000:2300]), X[2300:], y[2300:]))
    assert errors[0] < 1.3 * errors[1] < 0.5


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", HOLDING_OUT)
def test_validation_rows_that_skipped_a_step_are_noticed(kind):
    (X, y), (X_val, y_val) = data_for(kind), data_for(kind, seed=1)
    for skipped in (50 * X_val + 9, X_val / 100):
        with pytest.warns(UserWarning, match="X_val.*transform_input"):
            quick(kind).fit(X, y, X_val=skipped, y_val=y_val)
    if y.dtype.kind == "f":
        with pytest.warns(UserWarning, match="y_val.*TransformedTargetRegressor"):
            quick(kind).fit(X, y, X_val=X_val, y_val=np.exp(y_val + 5))
    with warnings.catch_warnings(action="error"):
        quick(kind).fit(X, y, X_val=X_val, y_val=y_val)


def test_many_classes_are_no_sign_of_regression():
    with warnings.catch_warnings(action="error"):
        quick(sksva.PBPClassifier).partial_fit(*data_for(sksva.PBPClassifier), np.arange(26))
