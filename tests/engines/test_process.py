"""The process around a fit: its modes, its limits and its interrupts."""

import os
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support import CLASSES, answers, data_for, quick

import sksva
from sksva._engines import devices

pytestmark = pytest.mark.usefixtures("light")


@pytest.mark.parametrize("kind", CLASSES)
def test_floating_point_modes_and_autocast_do_not_reach_a_model(kind):
    X, y = data_for(kind)
    expected = answers(quick(kind).fit(X, y), 50 * X)
    with np.errstate(all="raise"), torch.autocast("cpu"):
        assert_array_equal(answers(quick(kind).fit(X, y), 50 * X), expected)


def in_a_process(script, **environment):
    environment["OMP_NUM_THREADS"] = "1"  # beside other tests, two threads would spin
    return subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, check=True, timeout=200
    )


@pytest.mark.slow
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


def test_encoded_rows_that_would_not_fit_are_refused(monkeypatch):
    monkeypatch.setattr(devices, "_host_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="Encoding 80 rows as 3 inputs"):
        quick(sksva.PBPRegressor).fit(*data_for(None))


def test_the_caller_s_tf32_does_not_reach_a_fit(monkeypatch, request):
    matmul, seen = torch.backends.cuda.matmul, set()
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    monkeypatch.setattr(
        sksva._engines.progress._Silent, "update", lambda *_: seen.add(matmul.fp32_precision)
    )
    quick(sksva.PBPRegressor).fit(*data_for(None))
    assert (seen, matmul.fp32_precision) == ({"ieee"}, "tf32")


def test_cudnn_is_deterministic_during_a_fit_and_as_it_was_afterwards(monkeypatch):
    cudnn, seen = torch.backends.cudnn, set()
    monkeypatch.setattr(cudnn, "benchmark", True)
    monkeypatch.setattr(
        sksva._engines.progress._Silent,
        "update",
        lambda *_: seen.add((cudnn.deterministic, cudnn.benchmark)),
    )
    quick(sksva.PBPRegressor).fit(*data_for(None))
    assert seen == {(True, False)}
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)


@pytest.mark.parametrize("kind", [sksva.PBPRegressor, sksva.LangevinMLPRegressor])
def test_an_interrupt_stops_the_workers(kind, monkeypatch):
    """The first task is interrupted. The other would run for hours, and is awaited."""
    first = threading.Lock()

    def interrupt(*_):
        if first.acquire(blocking=False):
            raise KeyboardInterrupt

    monkeypatch.setattr(sksva._engines.progress._Silent, "update", interrupt)
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        quick(kind, max_iter=10**7, n_jobs=2).fit(*data_for(kind))
    assert threading.active_count() == before


@pytest.mark.parametrize("first", ["none", "tf32", "ieee"])
def test_backends_still_follow_the_global_precision_after_a_fit(first, monkeypatch):
    backends = torch.backends
    monkeypatch.setattr(backends, "fp32_precision", first)
    quick(sksva.PBPRegressor).fit(*data_for(None))
    assert backends.fp32_precision == first
    for later in ("tf32", "ieee"):
        backends.fp32_precision = later
        assert {own.matmul.fp32_precision for own in (backends.cuda, backends.mkldnn)} == {later}


@pytest.mark.parametrize("kind", CLASSES)
def test_the_caller_s_default_device_does_not_reach_a_model(kind):
    X, y = data_for(kind)
    expected = answers(quick(kind).fit(X, y), X)
    with torch.device("meta"):
        model = quick(kind, device="cpu", **{"n_jobs": 2} if hasattr(kind, "n_jobs") else {})
        assert_array_equal(answers(model.fit(X, y), X), expected)
        assert np.isfinite(model.sample_functions(X)).all()
        assert model.to_torch()(model.to_tensor(X)).is_cpu
