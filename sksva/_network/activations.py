"""Activation functions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._kernels import codes


class Activation(NamedTuple):
    """A function, its slope given (input, output) and its kernel code."""

    function: Callable[[Tensor], Tensor]
    slope: Callable[[Tensor, Tensor], Tensor]
    code: int
    formula: Callable[[Any], tuple[Any, Any]]  # the function and its slope, in NumPy


def _silu_slope(x: Tensor, y: Tensor) -> Tensor:
    gate = x.sigmoid()
    return gate + y * (1 - gate)


def _silu(x: Any) -> tuple[Any, Any]:
    gate = special.expit(x)
    return x * gate, gate * (1 + x * (1 - gate))


ACTIVATIONS = {
    "relu": Activation(
        torch.relu,
        lambda x, y: y.sign(),
        codes.RELU,
        lambda x: (np.maximum(x, 0), (x > 0).astype(x.dtype)),
    ),
    "silu": Activation(torch.nn.functional.silu, _silu_slope, codes.SILU, _silu),
    "tanh": Activation(
        torch.tanh,
        lambda x, y: 1 - y * y,
        codes.TANH,
        lambda x: (np.tanh(x), 1 - np.tanh(x) ** 2),
    ),
}
