"""Input of any type gives the same result, and bad input a clear error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support import CLASSES, CLASSIFIERS, HOLDING_OUT, REGRESSORS, answers, data_for, quick

import sksva

pytestmark = pytest.mark.usefixtures("light")


def memory_map(X, path):
    np.save(path / "X.npy", X)
    return np.load(path / "X.npy", mmap_mode="r")


@pytest.mark.parametrize("kind", CLASSES)
def test_any_container_type_and_layout(kind, tmp_path):
    X, y = data_for(kind)
    X = np.round(3 * X)
    expected = answers(quick(kind).fit(X, y), X)
    forms = [X.tolist(), np.asfortranarray(X), X[::-1].copy()[::-1], X.repeat(2, axis=1)[:, ::2]]
    forms += [
        X.astype(dtype) for dtype in (np.int8, np.int64, np.float16, np.float32, ">f8", object)
    ]
    forms += [memory_map(X, tmp_path), pd.DataFrame(X).astype("Int64")]
    for form in forms:
        assert_array_equal(answers(quick(kind).fit(form, y.tolist()), form), expected)
    flags = X > 0
    assert_array_equal(
        answers(quick(kind).fit(flags, y), flags),
        answers(quick(kind).fit(flags * 1.0, y), flags * 1.0),
    )


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_any_type_of_label(kind):
    X, y = data_for(kind)
    y = y > 0
    expected = quick(kind).fit(X, y * 1)
    words = pd.Series(np.where(y, "yes", "no"))
    forms = [y, y * 1.0, pd.Series(y, dtype="boolean"), pd.Series(y * 1, dtype="Int64")]
    for labels in (
        *forms,
        words,
        words.astype("string"),
        words.astype("category"),
        pd.Categorical(y * 5),
    ):
        model = quick(kind).fit(X, labels)
        assert_array_equal(answers(model, X), answers(expected, X))
        assert model.classes_.tolist() == sorted(set(labels))
        assert model.score(X, labels) == expected.score(X, y)


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("scaling", ["auto", "standard"])
def test_extreme_scales_and_offsets(kind, scaling):
    X, y = data_for(kind, n=64)
    X[:, 1] = np.exp(2 * X[:, 1])
    X = np.round(X * 64) / 64  # these and their mean are exact beside the offset
    moved = X * [1e-200, 1e200, 1] + [0, 0, 2.0**30]
    model = quick(kind, scaling=scaling)
    assert_allclose(answers(model.fit(moved, y), moved), answers(model.fit(X, y), X), atol=2e-3)


@pytest.mark.parametrize("kind", CLASSES)
def test_sparse_formats_agree_with_each_other_and_with_dense(kind):
    X, y = data_for(kind)
    X[np.abs(X) < 0.5] = 0
    entries = sparse.coo_array(X)
    doubled = sparse.coo_array(
        (np.tile(entries.data / 2, 2), np.tile(entries.coords, 2)), shape=X.shape
    )
    forms = [
        sparse.csr_matrix(X),
        doubled,
        *(entries.asformat(f) for f in ("csc", "lil", "dok", "bsr")),
    ]
    first, *others = (answers(quick(kind).fit(form, y), form) for form in forms)
    for other in others:
        assert_array_equal(other, first)
    model = quick(kind, scaling="none")
    assert_allclose(
        answers(model.fit(forms[0], y), forms[0]), answers(model.fit(X, y), X), atol=1e-7
    )
    for fitted_on in (X, forms[0]):
        model = quick(kind).fit(fitted_on, y)
        assert_allclose(answers(model, forms[0]), answers(model, X), atol=1e-9)


def with_cell(array, value):
    array = array.astype(object if isinstance(value, str) else float)
    array.flat[4] = value
    return array


@pytest.mark.parametrize("kind", CLASSES)
def test_bad_data_names_the_cause_and_loses_nothing(kind):
    X, y = data_for(kind)
    model = quick(kind).fit(X, y)
    before = answers(model, X)
    cases = [
        ((with_cell(X, np.inf), y), "infinity.*row 1, column 1"),
        ((sparse.csr_array(with_cell(X, np.nan)), y), "NaN.*row 1, column 1.*fill"),
        ((sparse.csr_array(with_cell(X, np.inf)), y), "infinity.*row 1, column 1"),
        ((with_cell(X, "red"), y), "Column 1.*text: 'red' at row 1.*categorical_features"),
        ((with_cell(X, "red").astype(str), y), "Column 1.*text.*categorical_features"),
        ((X[:0], y[:0]), "0 sample.*minimum of 1"),
        ((X[:, :2], with_cell(y, np.nan)), "y contains NaN.*Drop"),
        ((X, with_cell(y, np.inf)), "y contains infinity.*Drop"),
        ((X, y[:-1]), "79 values for 80 rows"),
        ((X, y, -np.ones(80)), "Negative values in sample_weight.*use 0"),
        ((X, y, np.zeros(80)), "sample_weight is zero.*positive"),
        ((X, y, np.full(80, np.nan)), "sample_weight contains NaN"),
    ]
    if kind in CLASSIFIERS:
        cases += [
            ((X, np.ones(80)), "one class.*at least two"),
            ((X, y, y == 0), "one class.*at least two"),
            ((X, pd.Series(["a", "b", None, "a"] * 20, dtype="string")), "missing label.*Drop"),
            ((X, X[:, 0]), "Unknown label type"),
        ]
    else:
        cases.append(((X, ["a", "b"] * 40), "text.*classifier"))
    for arguments, message in cases:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    for rows, message in (
        (X[:, :2], "2 features.*3 features.*Pass the columns"),
        (with_cell(X, np.inf), "infinity"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict_std(rows)
    assert_array_equal(answers(model, X), before)


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("likelihood", ["poisson", "negative_binomial"])
def test_negative_counts(kind, likelihood):
    model = quick(kind, likelihood=likelihood)
    with pytest.raises(ValueError, match=r"negative values.*gaussian"):
        model.fit(*data_for(kind))
    with pytest.raises(NotFittedError):
        model.predict([[0, 0, 0]])


@pytest.mark.parametrize("kind", CLASSES)
def test_every_parameter_is_checked(kind):
    X, y = data_for(kind)
    for name in kind().get_params():
        for value in ("nonsense", float("nan"), object()):
            with pytest.raises(ValueError, match=f"{name}.*(must be|not available)"):
                kind(**{name: value}).fit(X, y)


@pytest.mark.parametrize("kind", CLASSES)
def test_an_absent_device(kind):
    with pytest.raises(ValueError, match=r"'cuda:99' is not available.*device='cpu'"):
        kind(device="cuda:99").fit(*data_for(kind))


@pytest.mark.parametrize("kind", CLASSES)
def test_a_network_too_large_for_memory_is_refused(kind):
    name = "initial_layer_sizes" if "Growing" in kind.__name__ else "hidden_layer_sizes"
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB"):
        kind(**{name: (10**7, 10**7)}, **{"max_units": 10**7} if "initial" in name else {}).fit(
            *data_for(kind)
        )


def test_a_sample_store_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match=r"GB.*max_draws"):
        sksva.LangevinMLPRegressor(max_iter=10**10, max_draws=10**10).fit(*data_for(None))


@pytest.mark.parametrize("kind", HOLDING_OUT)
def test_bad_validation_rows_and_groups(kind):
    X, y = data_for(kind)
    cases = [
        ({"X_val": X}, "requires y_val"),
        ({"y_val": y}, "without X_val"),
        ({"X_val": X[:, :2], "y_val": y}, "2 features"),
        ({"X_val": with_cell(X, np.inf), "y_val": y}, "X_val contains infinity"),
        ({"groups": [1, 2]}, "groups has 2 values"),
        ({"X_val": X, "y_val": y + 1}, "not among the classes")
        if kind in CLASSIFIERS
        else ({"X_val": X, "y_val": X}, "3 targets"),
    ]
    for keywords, message in cases:
        with pytest.raises(ValueError, match=message):
            quick(kind).fit(X, y, **keywords)


def test_bad_prediction_arguments():
    X, y = data_for(None)
    model = quick(sksva.PBPRegressor).fit(X, y)
    dist = model.predict_dist(X)
    for call, message in [
        (lambda: model.predict_std(X, "both"), "kind must be"),
        (lambda: model.predict_interval(X, 90), "such as 0.9"),
        (lambda: model.sample_y(X, 0), "n_samples"),
        (lambda: dist.quantile(1.5), "between 0 and 1"),
        (lambda: dist.log_prob(y[:5]), "80 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_bad_targets_for_scoring():
    X, y = data_for(None)
    with pytest.raises(ValueError, match="NaN"):
        sksva.metrics.log_likelihood_scorer(quick(sksva.PBPRegressor).fit(X, y), X, y * np.nan)
    with pytest.raises(ValueError, match="classes are"):
        sksva.metrics.log_likelihood_scorer(quick(sksva.PBPClassifier).fit(X, y > 0), X, ["a"] * 80)


def test_settings_that_cannot_take_effect_warn():
    X, y = data_for(None)
    with pytest.warns(UserWarning, match="sum to 1.*mean of 1"):
        quick(sksva.PBPRegressor).fit(X, y, np.full(80, 1 / 80))
    with pytest.warns(UserWarning, match="cv was ignored"):
        quick(sksva.PBPRegressor, cv=3).fit(X, y, groups=np.zeros(80))
    with pytest.warns(UserWarning, match="early_stopping was ignored"):
        sksva.BackpropMLPRegressor(early_stopping=True, max_iter=2).fit(X, y, groups=np.zeros(80))


@pytest.mark.parametrize("rate", [3, 30])
def test_a_step_that_ruins_the_fit_without_overflowing(rate):
    model = sksva.BackpropMLPRegressor(learning_rate_init=rate, max_iter=20, random_state=0)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate_init"):
        model.fit(*data_for(None))
