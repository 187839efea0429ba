"""The process-wide settings that hold while any fit runs: one BLAS thread, and the same arithmetic.

A fit alternates small products in NumPy and SciPy. Each has a pool of threads of its own, and
the two pools spin against each other: on two cores that made a fit 2.5 times slower.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

_controller, _lock, _limits = cache(ThreadpoolController), Lock(), ExitStack()
_users: list[None] = []  # the limit is the whole process's, so the last to leave lifts it


def _full_precision() -> None:
    """Set aside TF32 and bfloat16 products, whose errors would swamp a filter's variances."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):  # before PyTorch 2.9
        _limits.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        _limits.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        torch.set_float32_matmul_precision("highest")
        backends.cudnn.allow_tf32 = False
        return
    # A backend reports what it inherits as if it were set, and to restore that would pin it.
    # So each parent comes first: a child that then differs has a setting of its own.
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    for owner in (backends, cudnn, backends.cuda.matmul, cudnn.conv, mkldnn.matmul):
        if owner.fp32_precision != "ieee":
            _limits.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
            owner.fp32_precision = "ieee"


def _fixed_order() -> None:
    """Set aside cuDNN's convolutions that add in no fixed order, and its choice by the clock."""
    cudnn = torch.backends.cudnn
    _limits.callback(setattr, cudnn, "deterministic", cudnn.deterministic)
    _limits.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
    cudnn.deterministic, cudnn.benchmark = True, False


@contextmanager
def fit_settings() -> Iterator[None]:
    """Make those settings, and restore the caller's afterwards."""
    with _lock:
        if not _users:
            _limits.enter_context(_controller().limit(limits=1, user_api="blas"))
            _full_precision()
            _fixed_order()
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limits.close()
