"""Lets an interrupt of the caller stop worker threads, which Python's signals never reach."""

from collections.abc import Iterator
from contextvars import ContextVar
from threading import Event

STOP: ContextVar[Event | None] = ContextVar("stop", default=None)
CALL_WORK = 2e9  # multiply-adds in one call of a kernel: a tenth of a second or so


def check_stop() -> None:
    """Raise KeyboardInterrupt if this thread's result is no longer wanted."""
    if (stop := STOP.get()) is not None and stop.is_set():
        raise KeyboardInterrupt


def short_calls(n_steps: int, step_work: float, multiple: int = 1) -> Iterator[tuple[int, int]]:
    """Cut steps into runs that are soon over, since nothing can interrupt a kernel."""
    length = multiple * max(int(CALL_WORK / (step_work * multiple)), 1)
    for start in range(0, n_steps, length):
        check_stop()
        yield start, min(start + length, n_steps)
