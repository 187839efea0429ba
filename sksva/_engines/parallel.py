"""Runs an estimator's members or chains side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import ThreadingBackend, get_active_backend

Task = TypeVar("Task")
Result = TypeVar("Result")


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
    """
    labels = [f"{noun} {number + 1}/{len(tasks)}" for number in range(len(tasks))]
    arguments, prefer = (tasks, rng.spawn(len(tasks)), labels), "threads" if threads else None
    backend, configured = get_active_backend(prefer=prefer)
    n_workers = backend.effective_n_jobs(n_jobs or configured or 1)
    if not isinstance(backend, ThreadingBackend) or n_workers == 1:
        return Parallel(n_jobs, prefer=prefer, max_nbytes=None)(map(delayed(run), *arguments))
    # On joblib's own threads, for which the caller polls, short fits can take half as long again.
    pool = ThreadPoolExecutor(n_workers)
    try:
        return list(pool.map(run, *arguments))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
