"""Compiles a likelihood's loops when they are first needed, and tells kernels where they are."""

from typing import Any

from .._kernels.callbacks import LOSS, TILT
from .._kernels.compile import callback
from .base import Likelihood

_COMPILED: dict[tuple[type[Likelihood], str], Any] = {}


def _address(likelihood: Likelihood, loop: str, signature: Any) -> int:
    kind = type(likelihood)
    if (kind, loop) not in _COMPILED:
        compiled = callback(getattr(kind, loop)(), signature, f"{kind.__name__}_{loop}")
        # If two threads get here, both use the one that is kept.
        _COMPILED.setdefault((kind, loop), compiled)
    return _COMPILED[kind, loop].address


def loss_address(likelihood: Likelihood) -> int:
    """Return the address of the compiled loss, which holds in this process only."""
    return _address(likelihood, "loss_loop", LOSS)


def tilt_address(likelihood: Likelihood) -> int:
    """Return the address of the compiled tilt, which holds in this process only."""
    return _address(likelihood, "tilt_loop", TILT)
