"""The decorators that compile kernels and cache them on disk."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Not "nnan" or "ninf": kernels must see a value that has stopped being finite.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Kernels allocate nothing, so they can do without reference counting, whose atomic
    # operations on each array would cost as much as a small network's arithmetic.
    "_nrt": False,
}
_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True}
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()


def kernel(function: Function) -> Function:
    """Compile an entry point, which releases the GIL and is cached on disk."""
    # Numba names cache files after the function and watches only that function's own
    # file. With the digest in the name, an edit to any callee misses the cache too.
    function.__qualname__ += "_" + _DIGEST[:10]
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # Numba tries beside the source, then the user's cache folder. With neither
    # writable it raises, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Compile a helper into its caller's loop, so that the loop can vectorise."""
    return numba.njit(forceinline=True, **_HELPER_OPTIONS)(function)


def with_views(function: Function) -> Function:
    """Compile a helper that reshapes arrays, which needs counted references."""
    options: dict[str, Any] = {**_HELPER_OPTIONS, "_nrt": True}
    return numba.njit(**options)(function)
