"""The caller's settings, and columns or parameters that could mislead a fit in silence."""

import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
import warnings

import arviz
import numpy as np
import pytest
import sklearn
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from support import CLASSES, HEADLINE, HOLDING_OUT, answers, data_for, quick, rmse

import sksva
from sksva._engines import devices
from sksva._likelihoods.counts import CountMixture
from sksva._likelihoods.gamma import GammaMixture
from sksva._mcmc import diagnostics
from sksva._predictive.inflated import Chance, Inflated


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


def in_a_process(script, **environment):
    return subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, check=True, timeout=200
    )


def test_a_disabled_jit_leaves_pytorch():
    script = """
import numpy as np, sksva
X = np.random.default_rng(0).normal(size=(60, 2))
for model in (
    sksva.PBPRegressor(max_iter=5, n_members=2),
    sksva.LangevinMLPRegressor(max_iter=50, n_chains=1),
    sksva.BackpropMLPRegressor(max_iter=40, cv=2),
):
    model.set_params(random_state=0, likelihood="gaussian").fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.5 and np.isfinite(model.predict_interval(X)).all()
"""
    in_a_process(script, NUMBA_DISABLE_JIT="1")


def test_a_container_s_memory_limit_is_heeded(tmp_path, monkeypatch):
    (tmp_path / "limit").write_text("100000000\n")
    (tmp_path / "none").write_text("max\n")
    monkeypatch.setattr(
        devices, "LIMIT_FILES", [tmp_path / name for name in ("none", "limit", "x")]
    )
    with pytest.raises(MemoryError, match=r"needs [\d.]+ GB.*has 0.1 GB"):
        sksva.PBPRegressor(hidden_layer_sizes=(3000, 3000)).fit(*data_for(None))


@pytest.mark.parametrize("line", ["0::/slurm/job/step", "4:cpu,memory:/slurm/job/step"])
def test_the_limit_of_a_control_group_around_the_process_s_own_is_heeded(
    line, tmp_path, monkeypatch
):
    (tmp_path / "slurm/job/step").mkdir(parents=True)
    for name, text in [
        ("own", line),
        ("slurm/job/max", "100000000"),
        ("slurm/job/step/max", "max"),
    ]:
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(devices, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(devices, "LIMIT_FILES", [tmp_path / "max"])
    assert devices._host_memory() == 1e8


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_visible_but_unusable_gpu_gives_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.warns(UserWarning, match="GPU is visible but cannot be used"):
        assert devices.choose_device("auto", 1e12).type == "cpu"


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.LangevinMLPRegressor])
def test_an_interrupt_stops_the_workers(kind, monkeypatch):
    """The first task is interrupted. The other would run for hours, and is awaited."""
    first = threading.Lock()

    def interrupt(*_):
        if first.acquire(blocking=False):
            raise KeyboardInterrupt

    monkeypatch.setattr(sksva._progress._Silent, "update", interrupt)
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        quick(kind, max_iter=10**7, n_jobs=2).fit(*data_for(kind))
    assert threading.active_count() == before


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


@pytest.mark.parametrize("shape", [(4, 32), (2, 101), (1, 500)])
def test_diagnostics_are_arviz_s(shape):
    rng = np.random.default_rng(0)
    draws = signal.lfilter([1], [1, -0.6], rng.standard_t(3, (*shape, 6)), axis=1)
    draws[0] = draws[0] * [1, 1, 5, 5, 1, 1] + [0, 0, 0, 0, 2, 2]
    columns = np.moveaxis(draws, -1, 0)
    assert_allclose(diagnostics.effective_sample_size(draws), [arviz.ess(c) for c in columns], 0.02)
    if shape[0] > 1:
        assert_allclose(diagnostics.r_hat(draws), [arviz.rhat(c) for c in columns], 1e-3)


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


def test_many_classes_are_no_sign_of_regression():
    with warnings.catch_warnings(action="error"):
        quick(sksva.PBPClassifier).partial_fit(*data_for(sksva.PBPClassifier), np.arange(26))


@pytest.mark.parametrize("wrapper", [FixedThresholdClassifier, TunedThresholdClassifierCV])
def test_a_threshold_wrapper_gives_its_model_s_distribution(wrapper):
    X, y = data_for(None)
    model = wrapper(quick(sksva.PBPClassifier)).fit(X, y > 0)
    assert_allclose(sksva.predict_dist(model, X).mean(), model.predict_proba(X))


def test_a_scorer_takes_an_alias_and_a_search_loads_by_the_manual_s_advice():
    (X, y), weight = data_for(None), np.arange(80.0)
    scorer = sksva.metrics.log_likelihood_scorer
    aliased = pickle.loads(pickle.dumps(scorer.set_score_request(sample_weight="cost")))
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick(sksva.PBPRegressor).set_fit_request(sample_weight=False)
        plain, other = (
            cross_val_score(model, X, y, cv=2, scoring=own, params={name: weight})
            for own, name in ((scorer, "sample_weight"), (aliased, "cost"))
        )
    assert_array_equal(plain, other)
    search = GridSearchCV(quick(sksva.PBPRegressor), {"max_iter": [3]}, cv=2, scoring=scorer)
    saved = skops.io.dumps(search.fit(X, y).best_estimator_)
    assert skops.io.get_untrusted_types(data=saved) == ["sksva.PBPRegressor"]
    assert_array_equal(skops.io.loads(saved, ["sksva.PBPRegressor"]).predict(X), search.predict(X))
