"""Deadlines, on a clock that only the tests move."""

import time

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import stopped_clock

from sksva._engines import clock
from sksva._engines.parallel import shared_out, side_by_side, with_jobs


@given(st.integers(1, 10**5), st.floats(1e-6, 1e-2), st.floats(0.05, 20), st.floats(1, 100))
def test_a_paced_run_makes_all_steps_or_spreads_some_until_the_deadline(n, step, allowed, caution):
    parts = []
    with stopped_clock() as wait, clock.within(allowed) as deadline:
        for steps in clock.paced(n, caution * step * clock.SLOWEST):
            parts.append(steps)
            wait(step * len(steps))
    made = np.concatenate(parts)
    if n * step < 0.99 * allowed:
        assert_array_equal(made, np.arange(n))
        assert not deadline.is_cut
    elif n * step > 1.01 * allowed + step:
        assert deadline.is_cut
        assert len(made) * step == pytest.approx(allowed, abs=1.01 * step)
        assert made[0] == 0
        assert (np.diff(made) > 0).all()
        assert n - 1 >= made[-1] >= n - 2 - 2 * np.diff(made).max()


def test_without_a_deadline_a_run_is_one_part_and_no_turn_is_skipped():
    assert [len(part) for part in clock.paced(1000, 1e15, 300)] == [250] * 4
    (steps,) = clock.paced(1000, 1e15)
    assert_array_equal(steps, np.arange(1000))
    assert list(clock.Turns(5)) == [0, 1, 2, 3, 4]
    assert not clock.is_late()


def test_turns_that_fall_behind_are_skipped():
    numbers = []
    with stopped_clock() as wait, clock.within(8) as deadline:
        for number in clock.Turns(80):
            numbers.append(number)
            wait(1)
    assert numbers == list(range(0, 80, 10))
    assert deadline.is_cut


def test_an_inner_deadline_is_never_later_and_its_cut_is_the_outer_one_s_too():
    with stopped_clock() as wait, clock.within(10) as outer:
        with clock.within(50):
            assert clock.time_left() == 10
        with clock.time_share(0.2):
            wait(3)
            assert clock.is_late()
        assert clock.time_left() == 7
    assert outer.is_cut
    assert clock.time_left() == np.inf


@pytest.mark.parametrize(("n_jobs", "each"), [(None, 3), (2, 6)])
def test_tasks_share_the_time_and_report_their_cuts(n_jobs, each):
    def task(is_cut, *_):
        if is_cut:
            clock.note_cut()
        return clock.time_left()

    with stopped_clock(), clock.within(12) as deadline:
        with with_jobs(n_jobs):
            assert shared_out(task, [False] * 2) == [12, 12]
        assert not deadline.is_cut
        found = side_by_side(task, [0, 0, 1, 0], np.random.default_rng(0), "", n_jobs, True)
    assert found == [each] * 4
    assert deadline.is_cut


def test_compiling_does_not_count():
    began, began_on_the_wall = clock.now(), time.monotonic()
    numba.njit(lambda x: np.sort(x).sum()).compile("f8(f8[:])")
    assert clock.now() - began < (time.monotonic() - began_on_the_wall) / 2
