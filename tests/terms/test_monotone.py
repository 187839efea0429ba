"""Monotone constraints hold on any rows: in means, drawn functions, streams and exports."""

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import is_classifier
from support import CLASSES, CLASSIFIERS, coverage, data_for, in_support, quick, rmse

import sksva
from sksva._likelihoods import REGRESSION

REFUSING = [k for k in CLASSES if "CNN" in k.__name__]
SIGNS = [1, -1, 0]


def wavy(n=200):
    """The target breaks both constraints, here and there."""
    X = (rng := np.random.default_rng(0)).normal(size=(n, 3))
    y = X[:, 0] / 2 + np.sin(3 * X[:, 0]) * X[:, 2] - np.cos(2 * X[:, 1]) + 0.2 * rng.normal(size=n)
    return X, y


def assert_monotone(model, form=np.asarray):
    rng = np.random.default_rng(1)
    low = rng.normal(size=(150, 3)) * 10.0 ** rng.choice([0, 0, 0, 1, 6], (150, 3))
    low[:10, 2] = np.nan if form is np.asarray else 0
    high = low + SIGNS * rng.exponential(size=(150, 3)) * rng.choice([0, 0.1, 1, 30], (150, 3))

    def answers(X):
        mean = model.predict_proba(X) if is_classifier(model) else model.predict(X)
        served, drawn = (
            model.to_torch()(model.to_tensor(X)).detach(),
            model.sample_functions(X, 40, 0),
        )
        every = np.concatenate([np.stack([mean, served], -1), drawn], -1)
        return every[:, 1] if is_classifier(model) else every

    before, after = answers(form(low)), answers(form(high))
    assert (after - before >= -1e-9 * (1 + np.abs(before))).all()
    assert (after > before).any()


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("kind", [kind for kind in CLASSES if kind not in REFUSING])
def test_every_family_that_takes_them_keeps_them(kind):
    X, y = wavy()
    assert_monotone(quick(kind, monotonic_cst=SIGNS).fit(X, y > 0 if kind in CLASSIFIERS else y))


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("name", REGRESSION)
def test_every_likelihood_keeps_them(name):
    X, y = wavy()
    model = quick(sksva.BackpropMLPRegressor, monotonic_cst=SIGNS, likelihood=name)
    assert_monotone(model.fit(X, in_support(name, y)))


@pytest.mark.filterwarnings("ignore:Some predictions")
@pytest.mark.parametrize(
    "parameters", [{}, {"direct_layer": False}, {"hidden_layer_sizes": ()}, {"scaling": "standard"}]
)
@pytest.mark.parametrize("kind", [sksva.BackpropMLPRegressor, sksva.PBPRegressor])
@pytest.mark.usefixtures("light")
def test_mirrored_amounts_copies_sparse_rows_and_streams_keep_them(kind, parameters):
    X, y = wavy()
    model = quick(kind, monotonic_cst=SIGNS, **parameters)
    assert_monotone(model.fit(np.tile(X, (2, 1)), np.tile(-np.exp(-2 * y), 2)))
    assert_monotone(model.fit(sparse.csr_array(X), y), sparse.csr_array)
    assert_monotone(model.fit(X[:100], y[:100]).partial_fit(X[100:], y[100:]))
    model = quick(kind, monotonic_cst=SIGNS, **parameters)
    assert_monotone(model.partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:]))


def test_steps_and_interactions_are_learned_and_intervals_cover():
    X = (rng := np.random.default_rng(0)).random((2500, 3))
    truth = 3 * X[:, 0] * X[:, 2] - 2 * np.maximum(X[:, 1] > 0.5, X[:, 0] < 0.25)
    y = truth + 0.3 * rng.normal(size=2500)
    model = quick(sksva.GrowingMLPRegressor, monotonic_cst=SIGNS).fit(X[:1500], y[:1500])
    assert np.std(model.predict(X[1500:]) - truth[1500:]) < 0.3  # without interactions it is 0.5
    assert 0.86 < coverage(model, X[1500:], y[1500:]) < 0.95


def test_a_date_rises_through_its_seasons_and_into_the_future():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=300, freq="5D")})
    y = np.arange(300) / 100 + np.sin(np.arange(300) * 2 * np.pi / 73)
    model = quick(sksva.GrowingMLPRegressor, monotonic_cst={"day": 1}).fit(X[:220], y[:220])
    assert np.diff(model.predict(X)).min() > -1e-9
    assert model.feature_relevance_[0] == 1


@pytest.mark.parametrize("kind", REFUSING)
def test_the_others_name_those_that_do(kind):
    X, y = data_for(kind)
    with pytest.raises(ValueError, match=r"cannot keep monotonic_cst\. Every estimator of tables"):
        quick(kind, monotonic_cst=SIGNS).fit(X, y > 0)


@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ({"town": 1}, "column 'town', but it holds levels"),
        ({"note": -1}, "column 'note', but it holds free text"),
        ({"size": 1}, "names 'size', which is no column"),
        ([1, 0], "2 entries for 3 columns"),
        ([2, 0, 0], "has 2 for 'x'"),
        ({"x": 1}, "needs two classes; y has 3"),
    ],
)
def test_errors_name_the_cause(signs, message):
    X = pd.DataFrame({"x": np.arange(30.0), "town": ["Ayr", "Ely"] * 15, "note": ["a b", "c"] * 15})
    model = quick(sksva.BackpropMLPClassifier, monotonic_cst=signs, text_features=["note"])
    with pytest.raises(ValueError, match=message):
        model.fit(X, np.arange(30) % 3)


def products(n, seed=0):
    """Demand falls with price at each product's own rate, and dear products sell best."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    usual, rate = fixed.uniform(0, 10, 40), fixed.uniform(0, 3, 40) * (np.arange(40) > 5)
    kind, markup = rng.integers(40, size=n), rng.uniform(0, 3, n)
    X = pd.DataFrame({"price": usual[kind] + markup, "product": [f"p{own}" for own in kind]})
    return X, 2 * usual[kind] - rate[kind] * markup + rng.normal(0, 0.5, n)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column 'product'")
@pytest.mark.parametrize("is_class", [False, True])
def test_each_level_has_its_own_slope_and_none_breaks_the_constraint(is_class):
    (X, y), kind = products(3000), sksva.PBPClassifier if is_class else sksva.PBPRegressor
    y = y - 2 * X.groupby("product")["price"].transform("min").to_numpy() > -1 if is_class else y
    model = quick(kind, monotonic_cst={"price": -1}).fit(X[:2500], y[:2500])
    if not is_class:
        assert ("product", "price") in sksva.inspection.summary(model).pairs
        assert rmse(model, *products(1000, 1)) < 0.65  # with one slope for all, 1.0
    grid = pd.MultiIndex.from_product([np.linspace(-5, 20, 15), [f"p{n}" for n in range(44)]])
    grid = grid.to_frame(False, ["price", "product"])
    for _ in range(2):
        served = model.to_torch()(model.to_tensor(grid)).detach().numpy()
        mean = model.predict_proba(grid) if is_class else model.predict(grid)
        assert_allclose(served, mean, atol=1e-3)
        every = np.concatenate([mean[..., None], model.sample_functions(grid, 30, 0)], axis=-1)
        every = every[:, 1] if is_class else every
        assert np.diff(every.reshape(15, -1), axis=0).max() < 1e-9
        model.partial_fit(X[2500:], y[2500:])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.GrowingMLPRegressor])
def test_the_noise_follows_a_constrained_column(kind):
    X = (rng := np.random.default_rng(0)).uniform(0, 4, (3000, 2))
    y = X.sum(axis=1) + rng.normal(size=3000) * (0.2 + X[:, 0])
    model = quick(kind, monotonic_cst=[1, 0], likelihood="heteroscedastic").fit(X, y)
    ends = np.array([[0.5, 2], [3.5, 2]])
    assert_allclose(model.predict_std(ends), [0.7, 3.7], rtol=0.25)
    assert_allclose(model.sample_y(ends, 2000, 0, joint=True).std(axis=1), [0.7, 3.7], rtol=0.25)
    served = model.to_torch(return_std=True)(model.to_tensor(ends))[1].detach()
    assert_allclose(served, model.predict_std(ends), rtol=1e-3)


SIZES = ["small", "medium", "large", "huge", "unsold"]


def ordered(library, cells):
    if library == "polars":
        return pl.DataFrame({"size": pl.Series(cells, dtype=pl.Enum(SIZES))})
    frame = pd.DataFrame({"size": pd.Categorical(cells, SIZES, ordered=True)})
    table = pa.Table.from_pandas(frame)
    return {"pandas": frame, "pyarrow": table, "both": table.to_pandas(types_mapper=pd.ArrowDtype)}[
        library
    ]


@pytest.mark.usefixtures("light")
@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "both"])
def test_ordered_categories_are_constrained_in_their_order(library, tmp_path):
    rank = (rng := np.random.default_rng(0)).integers(4, size=400)
    y = np.array([0, 1.1, 0.9, 3])[rank] + rng.normal(0, 0.3, 400)
    model = quick(sksva.PBPRegressor, monotonic_cst={"size": 1})
    model.fit(ordered(library, [SIZES[own] for own in rank]), y)
    asked = pd.DataFrame({"size": [*SIZES, "tiny", None]})
    with pytest.warns(UserWarning, match="'tiny'"):
        means = model.predict(asked)
    assert np.diff(means[:5]).min() > -1e-9
    assert_allclose(means[[0, 1, 2, 3, 5, 6]], [0, 1, 1, 3, y.mean(), y.mean()], atol=0.2)
    model.to_onnx(path := tmp_path / "model.onnx")
    feed = {"size": np.array([*SIZES, "tiny", ""], object)}
    assert_allclose(onnxruntime.InferenceSession(path).run(["mean"], feed)[0], means, atol=1e-3)


@pytest.mark.usefixtures("light")
def test_bins_are_ordered_categories():
    x = np.random.default_rng(0).uniform(0, 120, 300)
    X = pd.DataFrame({"bin": pd.cut(x, [0, 5, 20, 100, 120])})
    model = quick(sksva.PBPRegressor, monotonic_cst={"bin": -1}).fit(X, -x)
    assert np.diff(model.predict(X)[np.argsort(x)]).max() < 1e-9
    assert model.score(X, -x) > 0.5


@pytest.mark.parametrize("batches", [[1] * 400, [100, *[50] * 20], [300, *[50] * 20]], ids=len)
@pytest.mark.usefixtures("light")
def test_a_stream_of_single_rows_or_with_a_constant_first_batch_learns_the_slope(batches):
    X = (rng := np.random.default_rng(0)).normal(0, [20, 1], (2000, 2))
    X[: batches[0], 0] = 5
    y = X[:, 0] / 10 + X[:, 1] + rng.normal(0, 0.2, 2000)
    model = quick(sksva.PBPRegressor, monotonic_cst=[1, 0], n_members=2)
    for rows in np.split(np.arange(2000), np.cumsum(batches))[:-1]:
        model.partial_fit(X[rows], y[rows])
    assert model.score(X[-500:], y[-500:]) > 0.85


@pytest.mark.usefixtures("light")
def test_a_constrained_column_that_was_constant_has_no_slope():
    X, y = wavy()
    model = quick(sksva.PBPRegressor, monotonic_cst=[0, 0, 1]).fit(X * [1, 1, 0], y)
    assert_allclose(model.predict(X), model.predict(X * [1, 1, 0]))
