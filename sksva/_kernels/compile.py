"""The decorators that compile kernels and cache them on disk."""

import contextlib
import functools
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.ccallback import CFunc
from numba.core.sigutils import normalize_signature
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


@functools.cache
def _explain_the_wait() -> None:
    # A log record reaches stderr by default, and unlike a warning never becomes an error.
    logging.getLogger("sksva").warning(
        "sksva is compiling its loops for this machine, which can take up to a minute. "
        "Later runs load them from Numba's cache, if that can be written."
    )


class _OutsideThePackage(CompileResultCacheImpl):
    """Files beside the source would outlive an uninstall, and hide the next install."""

    _locator_classes: Any = [  # noqa: RUF012
        kind for kind in CompileResultCacheImpl._locator_classes if "InTree" not in kind.__name__
    ]


class _Cache(FunctionCache):
    """A cache whose damaged file, or full disk, costs only the time to compile."""

    _impl_class = _OutsideThePackage

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        loaded = None
        try:
            loaded = super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with contextlib.suppress(OSError):
                self.flush()
        if loaded is None:
            _explain_the_wait()
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _explain_the_wait()


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    try:
        compiled._cache = _Cache(function)
    except (RuntimeError, OSError):  # neither NUMBA_CACHE_DIR nor the user's cache is writable
        compiled._cache = _NoCache()
    return compiled


def kernel(function: Function) -> Function:
    """Compile an entry point, which releases the GIL and is cached on disk."""
    function.__qualname__ += "_" + _KERNEL_DIGEST
    return _cached(numba.njit(nogil=True, **_OPTIONS)(function), function)


def callback(function: Callable[..., Any], signature: Any, name: str) -> Any:
    """Compile a function that kernels call by its address, and cache it on disk."""
    function.__qualname__ = f"{name}_{_CALLBACK_DIGEST}"
    options = {key: value for key, value in _OPTIONS.items() if key != "no_cfunc_wrapper"}
    compiled = _cached(CFunc(function, normalize_signature(signature), {}, options), function)
    compiled.compile()
    return compiled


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
