"""Runs an estimator's members or chains side by side."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed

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
    pairs = zip(tasks, rng.spawn(len(tasks)), strict=True)
    return Parallel(n_jobs, prefer="threads" if threads else None, max_nbytes=None)(
        delayed(run)(task, generator, f"{noun} {number}/{len(tasks)}")
        for number, (task, generator) in enumerate(pairs, start=1)
    )
