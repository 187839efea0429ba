"""One BLAS thread while any fit runs.

A fit alternates small products in NumPy and SciPy. Each has a pool of threads of its own, and
the two pools spin against each other: on two cores that made a fit 2.5 times slower.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_controller, _lock, _limits = cache(ThreadpoolController), Lock(), ExitStack()
_users: list[None] = []  # the limit is the whole process's, so the last to leave lifts it


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread, and restore its own number afterwards."""
    with _lock:
        if not _users:
            _limits.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limits.close()
