"""Deadlines for training loops, which make fewer steps when time is short.

Without a deadline, or with time to spare, every step is made.
"""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from numba.core import event

# Until a loop's pace has been measured, it is cautiously taken to make so many multiply-adds a
# second, and so many more in each step. Measuring it takes this share of the time.
SLOWEST, OVERHEAD, FIRST_SHARE = 3e8, 1e5, 0.125
MOMENT = 0.02  # seconds, within which a loop does not look at the clock again
FEWEST_TURNS = 30  # passes of a run that is cut short. If need be, each covers only some rows.

_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


@dataclass
class Deadline:
    """A time on the clock, and whether a loop has left out steps to keep it."""

    end: float
    is_cut: bool = False


DEADLINE: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def now() -> float:
    """Return the seconds on a clock that stands still while Numba compiles."""
    return time.monotonic() - (_compiling.duration if _compiling.done else 0.0)


def time_left() -> float:
    """Return the seconds until the deadline, which are positive, and infinite if there is none."""
    return max(deadline.end - now(), 1e-9) if (deadline := DEADLINE.get()) else math.inf


def note_cut() -> None:
    """Record that steps were left out."""
    if deadline := DEADLINE.get():
        deadline.is_cut = True


def is_cut() -> bool:
    """Tell whether steps have been left out to keep the present deadline."""
    return bool((deadline := DEADLINE.get()) and deadline.is_cut)


def is_late() -> bool:
    """Tell whether the deadline has passed. If so, the caller is to leave out the rest."""
    if late := time_left() <= 1e-9:
        note_cut()
    return late


@contextmanager
def within(seconds: float) -> Iterator[Deadline]:
    """Set a deadline so far ahead, unless an outer one comes sooner."""
    token = DEADLINE.set(deadline := Deadline(now() + min(seconds, time_left())))
    try:
        yield deadline
    finally:
        DEADLINE.reset(token)
        if deadline.is_cut:
            note_cut()


def time_share(share: float) -> AbstractContextManager[Deadline]:
    """Set a deadline after this positive share of the time that is left."""
    return within(share * time_left())


def paced(n_steps: int, step_work: float, longest: float = math.inf) -> Iterator[np.ndarray]:
    """Yield the numbers of a run's steps, in parts, for the caller to make.

    When time is short they are thinned evenly, so that a schedule still runs to its end. The first
    step is always made. ``step_work`` is the multiply-adds of one, and no part has more than
    ``longest``.
    """
    for steps in _timely_steps(n_steps, step_work):
        yield from np.array_split(steps, max(math.ceil(len(steps) / longest), 1))


def _timely_steps(n_steps: int, step_work: float) -> Iterator[np.ndarray]:
    began, allowed = now(), time_left()
    n_made, position, pace = 0, 0.0, (step_work + OVERHEAD) / SLOWEST
    while (n_left := n_steps - position) >= 1:
        if (affordable := (seconds := time_left()) / pace) >= n_left:
            yield np.arange(int(position), n_steps)
            return
        if n_made and affordable < 1:
            note_cut()
            return
        if not n_made or now() - began < FIRST_SHARE * allowed:  # the pace is not yet known
            stride, share = 1.0, FIRST_SHARE
        else:
            stride, share = n_left / affordable, 1.0 if seconds < MOMENT else 0.5
            note_cut()
        count = max(int(share * affordable), 1)
        yield (position + stride * np.arange(count)).astype(np.int64)
        n_made, position = n_made + count, position + stride * count
        pace = max(now() - began, 1e-9) / n_made


class Turns:
    """A run of so many passes, which skips some if it falls behind the clock."""

    def __init__(self, count: int, fewest: int = FEWEST_TURNS) -> None:
        self.count, self._began, self._allowed = count, now(), time_left()
        self.longest = self._allowed / max(min(count, fewest), 1)  # seconds for one

    def caught_up(self, number: int) -> int:
        """Return the number of the next turn: this one, or a later one that is already due."""
        due = min(int(self.count * (now() - self._began) / self._allowed), self.count)
        if due > number:
            note_cut()
        return max(number, due)

    def __iter__(self) -> Iterator[int]:
        number = 0
        while number < self.count:
            yield number
            number = self.caught_up(number + 1)
