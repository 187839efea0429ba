"""Tasks run where ``n_jobs`` and joblib's configuration say, in order, with their own seeds."""

import os
import threading

import numpy as np
import pytest
from joblib import parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

from sksva._engines.parallel import shared_out, side_by_side, with_jobs
from sksva._engines.process import fit_settings


def run(task, n_jobs, threads=True):
    return side_by_side(task, [0, 1], np.random.default_rng(0), "task", n_jobs, threads)


@pytest.mark.parametrize(
    ("n_jobs", "config"), [(2, {}), (None, {"backend": "threading", "n_jobs": 2})]
)
def test_two_threads_run_at_once_and_change_no_result(n_jobs, config):
    barrier = threading.Barrier(2, timeout=30)

    def meet(number, rng, label):
        barrier.wait()
        return number, rng.random(), label

    expected = run(lambda number, rng, label: (number, rng.random(), label), None)
    with parallel_config(**config):
        assert run(meet, n_jobs) == expected
    assert [label for *_, label in expected] == ["task 1/2", "task 2/2"]


def test_a_fit_s_steps_share_its_threads_and_start_no_further_ones():
    barrier = threading.Barrier(2, timeout=30)

    def meet(first, second):
        barrier.wait()
        assert shared_out(lambda _: threading.get_ident(), "ab") == [threading.get_ident()] * 2
        return first + second

    with with_jobs(2):
        assert shared_out(meet, "ab", "cd") == ["ac", "bd"]
    assert shared_out(lambda _: threading.get_ident(), "ab") == [threading.get_ident()] * 2


def test_one_job_stays_on_the_caller_s_thread():
    assert run(lambda *_: threading.get_ident(), None) == [threading.get_ident()] * 2


def test_a_chosen_backend_overrides_threads():
    with parallel_config(backend="loky"):
        assert os.getpid() not in run(lambda *_: os.getpid(), 2)


def test_a_task_s_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run(lambda number, *_: 1 / number, 2)


def test_overlapping_fits_leave_blas_as_it_was():
    def counts():
        return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = counts(), fit_settings(), fit_settings()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == before
