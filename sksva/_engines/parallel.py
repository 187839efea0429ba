"""Runs an estimator's members or chains side by side, and shares out a fit's smaller steps."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from threading import Event
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend

from .clock import DEADLINE, note_cut, time_left, within
from .devices import usual_arithmetic
from .stopping import STOP, check_stop

Task = TypeVar("Task")
Result = TypeVar("Result")

_THREADS = ContextVar("threads", default=1)  # a worker thread starts from the default again


def _n_threads(n_jobs: int | None, prefer: str | None) -> int:
    """Return the threads that ``n_jobs`` asks for, or 1 if joblib is to use other workers."""
    backend, configured = get_active_backend(prefer=prefer)
    if not isinstance(backend, ThreadingBackend):
        return 1
    return backend.effective_n_jobs(n_jobs or configured or 1)


@contextmanager
def with_jobs(n_jobs: int | None) -> Iterator[None]:
    """Let ``shared_out`` use so many threads."""
    token = _THREADS.set(_n_threads(n_jobs, "threads"))
    try:
        yield
    finally:
        _THREADS.reset(token)


def shared_out(run: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """Do as ``map``, on the present fit's threads. The calls must not depend on each other."""
    calls = list(zip(*arguments, strict=True))
    if min(_THREADS.get(), len(calls)) <= 1:
        return [run(*arguments) for arguments in calls]
    work = partial(_as_the_caller, run, torch.get_num_threads())
    # On joblib's own threads, for which the caller polls, short fits can take half as long again.
    stop, deadline = Event(), DEADLINE.get()

    def begin() -> None:
        STOP.set(stop)
        DEADLINE.set(deadline)

    with ThreadPoolExecutor(_THREADS.get(), initializer=begin) as pool:
        try:
            futures = [pool.submit(work, *arguments) for arguments in calls]
            for future in as_completed(futures):
                future.result()  # the first error stops the rest
            return [future.result() for future in futures]
        finally:
            stop.set()


def side_by_side(
    run: Callable[[Task, np.random.Generator, str], Result],
    tasks: Sequence[Task],
    rng: np.random.Generator,
    noun: str,
    n_jobs: int | None,
    threads: bool,
) -> list[Result]:
    """Return ``run(task, generator, label)`` for each task.

    Each has its own generator, so results do not depend on ``n_jobs``. ``threads`` suits
    work that releases the GIL, and has no start-up cost. A joblib backend overrides it.
    The tasks share the time until any deadline evenly.
    """
    labels = [f"{noun} {number + 1}/{len(tasks)}" for number in range(len(tasks))]
    arguments, prefer = (tasks, rng.spawn(len(tasks)), labels), "threads" if threads else None
    n_threads = _n_threads(n_jobs, prefer)
    n_workers = n_threads if n_threads > 1 else effective_n_jobs(n_jobs)
    timed = partial(_within, time_left() / max(math.ceil(len(tasks) / n_workers), 1), run)
    if n_threads > 1:
        with with_jobs(n_jobs):
            results = shared_out(timed, *arguments)
    else:
        work = partial(_as_the_caller, timed, torch.get_num_threads())
        results = Parallel(n_jobs, prefer=prefer, max_nbytes=None)(map(delayed(work), *arguments))
    if any(is_cut for _, is_cut in results):
        note_cut()
    return [result for result, _ in results]


def _within(seconds: float, run: Callable[..., Result], *arguments: Any) -> tuple[Result, bool]:
    """Return a task's result, and whether it was cut short. A process sees no other's deadline."""
    with within(seconds) as deadline:
        return run(*arguments), deadline.is_cut


def _as_the_caller(run: Callable[..., Result], n_threads: int, *arguments: Any) -> Result:
    """Run a task on the caller's number of threads, on which the rounding of sums depends."""
    check_stop()
    with ExitStack() as stack:
        stack.enter_context(usual_arithmetic())
        if (current := torch.get_num_threads()) != n_threads:
            torch.set_num_threads(n_threads)
            stack.callback(torch.set_num_threads, current)
        return run(*arguments)
