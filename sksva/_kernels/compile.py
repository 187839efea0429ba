"""The decorators that compile kernels and cache them on disk."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import overload, register_jitable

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
_INLINE_OPTIONS: Any = {**_HELPER_OPTIONS, "forceinline": True}


def _digest(*folders: str) -> str:
    """Return a name for the present source of some of the package's folders.

    Numba names cache files after the function and watches only that function's own file.
    With the digest in the name, an edit to any callee misses the cache too.
    """
    package = Path(__file__).parent.parent
    paths = sorted(path for folder in folders for path in (package / folder).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:10]


_KERNEL_DIGEST, _CALLBACK_DIGEST = _digest("_kernels"), _digest("_kernels", "_likelihoods")


def kernel(function: Function) -> Function:
    """Compile an entry point, which releases the GIL and is cached on disk."""
    function.__qualname__ += "_" + _KERNEL_DIGEST
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # Numba tries beside the source, then the user's cache folder. With neither
    # writable it raises, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def callback(function: Callable[..., Any], signature: Any, name: str) -> Any:
    """Compile a function that kernels call by its address, and cache it on disk."""
    function.__qualname__ = f"{name}_{_CALLBACK_DIGEST}"
    options = {key: value for key, value in _OPTIONS.items() if key != "no_cfunc_wrapper"}
    try:
        return numba.cfunc(signature, cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.cfunc(signature, **options)(function)


def formula(function: Function) -> Function:
    """Let compiled code inline a function, which stays plain Python for other callers."""
    return register_jitable(**_INLINE_OPTIONS)(function)


def operation(on_tensors: Callable[..., Any], on_numbers: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that is one thing in Python, and another in compiled code."""

    def either(*arguments: Any) -> Any:
        return on_tensors(*arguments)

    overload(either, jit_options=_INLINE_OPTIONS, strict=False)(lambda *_: on_numbers)
    return either


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Compile a helper into its caller's loop, so that the loop can vectorise."""
    return numba.njit(**_INLINE_OPTIONS)(function)


def with_views(function: Function) -> Function:
    """Compile a helper that reshapes arrays, which needs counted references."""
    options: dict[str, Any] = {**_HELPER_OPTIONS, "_nrt": True}
    return numba.njit(**options)(function)
