"""What every single estimator promises, whatever its family."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_class_weight
from support import (
    CLASSES,
    CLASSIFIERS,
    HOLDING_OUT,
    REGRESSORS,
    STREAMING,
    TILTS,
    answers,
    data_for,
    in_support,
    quick,
)

import sksva
from sksva._likelihoods import REGRESSION

pytestmark = pytest.mark.usefixtures("light")

# EBP's variances never shrink, so it cannot separate noise from doubt.
LEARN_NOISE = [kind for kind in REGRESSORS if kind is not sksva.EBPRegressor]
BACKPROP = [kind for kind in CLASSES if "warm_start" in kind().get_params()]


def thorough(kind):
    """Return default settings, but for fewer chains of the slowest family."""
    short = {"n_chains": 2} if "Hamiltonian" in kind.__name__ else {}
    return kind(random_state=0, **short)


@pytest.mark.parametrize("kind", LEARN_NOISE)
@pytest.mark.slow
def test_more_data_lowers_doubt_but_not_noise(kind):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (2000, 2))
    y = np.sin(X[:, 0]) + X[:, 1] / 2 + rng.normal(0, 0.5, 2000)
    few, many = (thorough(kind).fit(X[:n], y[:n]).predict_dist(X[-300:] * 0.9) for n in (200, 2000))
    assert many.std("epistemic").mean() < 0.75 * few.std("epistemic").mean()
    assert few.std("aleatoric").mean() == pytest.approx(0.5, rel=0.25)
    assert many.std("aleatoric").mean() == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize("kind", LEARN_NOISE)
def test_a_sine_with_a_gap(kind):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-5, -1.5, 150), rng.uniform(1.5, 5, 150)])
    model = thorough(kind).fit(x[:, None], np.sin(x) + rng.normal(0, 0.1, 300))
    assert model.predict_std(x[:, None], "aleatoric").mean() == pytest.approx(0.1, rel=0.25)
    among = np.median(model.predict_std(x[:, None], "epistemic"))
    assert (model.predict_std([[0], [-8], [8]], "epistemic") > 1.5 * among).all()


@pytest.mark.parametrize("kind", CLASSES)
def test_unit_weights_change_nothing_and_zero_weights_remove_rows(kind):
    X, y = data_for(kind)
    expected = answers(quick(kind).fit(X, y), X)
    assert_array_equal(answers(quick(kind).fit(X, y, np.ones(80)), X), expected)
    wild = np.full(5, 0 if kind in CLASSIFIERS else 1e9)
    rows = (np.vstack([np.full((5, 3), 1e9), X]), np.append(wild, y), np.repeat([0, 1], [5, 80]))
    assert_array_equal(answers(quick(kind).fit(*rows), X), expected)


@pytest.mark.parametrize("kind", LEARN_NOISE)
def test_weights_of_two_give_the_std_of_doubled_rows(kind):
    X, y = data_for(kind, n=150)
    linear = {"initial_layer_sizes" if "Growing" in kind.__name__ else "hidden_layer_sizes": ()}
    model = thorough(kind).set_params(likelihood="gaussian", **linear)
    weighted = clone(model).fit(X, y, np.full(150, 2)).predict_dist(X)
    doubled = model.fit(X.repeat(2, axis=0), y.repeat(2)).predict_dist(X)
    assert_allclose(weighted.mean(), doubled.mean(), atol=0.03)
    assert weighted.std().mean() == pytest.approx(doubled.std().mean(), rel=0.1)
    assert weighted.std("epistemic").mean() == pytest.approx(
        doubled.std("epistemic").mean(), rel=0.25
    )


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("factor", [1e-6, 1e6, 1e200])
def test_mean_and_std_follow_the_target_s_units(kind, factor):
    X, y = data_for(kind)
    mean, std = quick(kind).fit(X, y).predict(X, return_std=True)
    new_mean, new_std = quick(kind).fit(X, (y + 50) * factor).predict(X, return_std=True)
    assert_allclose(new_mean / factor - 50, mean, atol=1e-4)
    assert_allclose(new_std / factor, std, rtol=1e-3)


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize(("shape", "tail"), [((80,), ()), ((80, 1), ()), ((80, 3), (3,))])
def test_the_std_has_the_mean_s_shape(kind, shape, tail):
    X, _ = data_for(kind)
    model = quick(kind).fit(X, X[:, : np.prod(shape) // 80].reshape(shape))
    for n in (1, 4):
        mean, std = model.predict(X[:n], return_std=True)
        assert mean.shape == std.shape == model.predict_std(X[:n], "aleatoric").shape == (n, *tail)
        assert model.predict_interval(X[:n]).shape == (n, *tail, 2)
        assert model.sample_y(X[:n], 5).shape == (n, *tail, 5)


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("likelihood", REGRESSION)
def test_far_quantiles_are_finite_and_monotone_and_variances_add_up(kind, likelihood):
    X, y = data_for(kind)
    y, counts = in_support(likelihood, y), np.random.default_rng(0).poisson(np.exp(1 + y / 2))
    y = counts if REGRESSION[likelihood].support.contains(counts).all() else y
    if "BP" in kind.__name__ and likelihood not in TILTS:
        with pytest.raises(ValueError, match=f"cannot use likelihood='{likelihood}'.*Langevin"):
            quick(kind, likelihood=likelihood).fit(X, y)
        return
    model, far = (
        quick(kind, likelihood=likelihood).fit(X, y),
        np.vstack([X[:5], X[:5] * 1e2, X[:5] * 1e8]),
    )
    assert model.score(X, y) > 0.1
    dist = model.predict_dist(far)
    quantiles = dist.quantile([0.001, 0.05, 0.25, 0.5, 0.75, 0.95, 0.999])
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
    assert_allclose(dist.std() ** 2, dist.std("epistemic") ** 2 + dist.std("aleatoric") ** 2)
    assert_allclose(model.predict(far), dist.mean(), rtol=1e-9)


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("constant", [0, -3.5, 1e9])
def test_a_constant_target_is_predicted(kind, constant):
    X, _ = data_for(kind)
    mean, std = quick(kind).fit(X, np.full(80, constant)).predict(X, return_std=True)
    assert_allclose(mean, constant, rtol=1e-6, atol=1e-6)
    assert np.isfinite(std).all()


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("scaling", ["auto", "standard"])
def test_a_constant_column_has_no_effect_later(kind, scaling):
    X, y = data_for(kind)
    X[:, 1] = 0.1
    model = quick(kind, scaling=scaling).fit(X, y)
    assert np.isfinite(answers(model, X)).all()
    assert_array_equal(answers(model, X + np.array([0, 1e6, 0])), answers(model, X))


@pytest.mark.parametrize("kind", REGRESSORS)
def test_duplicate_rows_with_a_noiseless_target(kind):
    X = np.tile(data_for(kind, n=12)[0], (6, 1))
    dist = thorough(kind).fit(X, X[:, 0]).predict_dist(X)
    for std in map(dist.std, ("total", "epistemic", "aleatoric")):
        assert (np.isfinite(std) & (std >= 0)).all()
    assert np.isfinite(dist.log_prob(X[:, 0])).all()


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.EBPRegressor])
@pytest.mark.parametrize("scaling", ["auto", "none"])
@pytest.mark.parametrize("batch_size", [1, 16])
def test_one_huge_target_leaves_weight_variances_positive(kind, scaling, batch_size):
    X, y = data_for(kind)
    y[7] = 1e6
    model = quick(kind, max_iter=40, n_members=1, scaling=scaling, batch_size=batch_size).fit(X, y)
    variances = model._fitted.posterior.variances
    assert (np.isfinite(variances) & (variances > 0)).all()
    assert np.isfinite(answers(model, X)).all()


@pytest.mark.parametrize("kind", [kind for kind in CLASSES if "BP" not in kind.__name__])
@pytest.mark.parametrize("step", [1e6, 1e30])
def test_an_absurd_step_names_divergence_and_the_parameter(kind, step):
    name = "learning_rate_init" if kind in BACKPROP else "step_size"
    with pytest.raises(ValueError, match=f"diverged.*{name}"):
        quick(kind, **{name: step}).fit(*data_for(kind))


@pytest.mark.parametrize("kind", CLASSES)
def test_row_by_row_equals_the_batch(kind):
    X, y = data_for(kind)
    model = quick(kind).fit(X, y)
    assert_allclose(
        np.vstack([answers(model, row[None]) for row in X[:9]]),
        answers(model, X)[:9],
        rtol=1e-9,
        atol=1e-12,
    )


@pytest.mark.parametrize("kind", CLASSES)
def test_a_model_from_an_absent_gpu_predicts_the_same(kind):
    X, y = data_for(kind)
    model = quick(kind).fit(X, y)
    expected = answers(model, X)
    model.device = "cuda:99"  # fitted state is on the host, whatever the device was
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X), expected)


@pytest.mark.parametrize("kind", BACKPROP)
def test_two_warm_started_fits_add_up(kind):
    X, y = data_for(kind)
    model = quick(kind, max_iter=3, warm_start=True).fit(X, y).fit(X, y)
    assert model.n_iter_ == len(model.history_["loss"]) == 6
    assert model.history_["loss"][3] < model.history_["loss"][1]


@pytest.mark.parametrize("kind", STREAMING)
def test_partial_fit_on_single_rows(kind):
    X, y = data_for(kind, n=400)
    model, extra = quick(kind), {"classes": [0, 1, 2]} if kind in CLASSIFIERS else {}
    model.partial_fit(X[:1], y[:1], **extra)
    assert np.isfinite(answers(model, X)).all()
    assert answers(model, X).shape[1] == (6 if extra else 2)
    for row in range(1, 400):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize("kind", [kind for kind in STREAMING if kind in BACKPROP])
def test_partial_fit_continues_after_early_stopping(kind):
    X, y = data_for(kind, n=200)
    model = quick(kind, early_stopping=True, n_iter_no_change=2, tol=0.01, max_iter=500).fit(X, y)
    passes, before = model.n_iter_, answers(model, X)
    assert passes < 500
    assert model.partial_fit(X, y).n_iter_ == passes + 1
    assert not np.allclose(answers(model, X), before)
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("kind", [kind for kind in CLASSIFIERS if kind in BACKPROP])
def test_string_labels_with_early_stopping(kind):
    X, y = data_for(kind, n=200)
    labels = np.array(["low", "mid", "high"], dtype=object)[y]
    assert np.mean(quick(kind, early_stopping=True).fit(X, labels).predict(X) == labels) > 0.7


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_data_frames_are_silent_and_reordered_columns_raise(kind, library):
    X, y = data_for(kind)
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = quick(kind).fit(frame, library.Series(y))
        assert_array_equal(answers(model, frame), answers(quick(kind).fit(X, y), X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["c", "b", "a"]])


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_class_weights_multiply_the_probabilities(kind):
    X, y = data_for(kind)
    y[:30] = 0
    costed = quick(kind).fit(X, y).predict_proba(X) * compute_class_weight(
        "balanced", classes=np.arange(3), y=y
    )
    balanced = quick(kind, class_weight="balanced").fit(X, y).predict_proba(X)
    assert_allclose(balanced, costed / costed.sum(axis=1, keepdims=True), atol=1e-7)


@pytest.mark.parametrize("kind", HOLDING_OUT)
def test_validation_rows_pass_through_a_pipeline_and_are_never_trained_on(kind):
    (X, y), (X_val, y_val) = data_for(kind), data_for(kind, seed=1)
    X, X_val = X * 50 + 9, X_val * 50 + 9
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("model", quick(kind))]
        pipeline = Pipeline(steps, transform_input=["X_val"]).fit(X, y, X_val=X_val, y_val=y_val)
    X, X_val = pipeline[0].transform(X), pipeline[0].transform(X_val)
    assert_allclose(
        answers(pipeline[1], X), answers(quick(kind).fit(X, y, X_val=X_val, y_val=y_val), X)
    )
    patient = {"early_stopping": False} if kind in BACKPROP else {}
    right, wrong = (
        quick(kind, **patient).fit(X, y, X_val=X_val, y_val=v) for v in (y_val, y_val[::-1])
    )
    key = "loss" if "loss" in right.history_ else "log_evidence"
    assert_array_equal(right.history_[key], wrong.history_[key])
    assert not np.allclose(answers(right, X), answers(wrong, X))
    if not hasattr(kind, "to_arviz"):  # a sampler has no passes to score
        assert right.history_["validation_error"][-1] < wrong.history_["validation_error"][-1]
    if kind in BACKPROP:
        assert quick(kind).fit(X, y, X_val=X_val, y_val=y_val[::-1]).n_iter_ < 30


@pytest.mark.parametrize("kind", CLASSES)
def test_clone_keeps_every_parameter(kind):
    changed = {name: f"not the default {name}" for name in kind().get_params()}
    assert clone(kind(**changed)).get_params() == changed
    assert clone(kind().set_params(**changed)).get_params() == changed


@pytest.mark.parametrize("kind", REGRESSORS)
def test_input_dependent_noise_cannot_collapse_on_an_integer_target(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5))
    y = np.round(5.6 + 0.5 * X[:, 0] + rng.normal(0, 0.55, 500))  # its entropy is 0.94
    X_train, y_train = np.vstack([X[:300], X[:60]]), np.append(y[:300], y[:60])
    model = thorough(kind).set_params(likelihood="heteroscedastic").fit(X_train, y_train)
    assert 0.75 < -model.predict_dist(X[300:]).log_prob(y[300:]).mean() < 1.15
