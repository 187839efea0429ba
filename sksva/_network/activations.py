"""Activation functions."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .._kernels import codes


class Activation(NamedTuple):
    """A function, its slope given (input, output), its module and its kernel code."""

    function: Callable[[Tensor], Tensor]
    slope: Callable[[Tensor, Tensor], Tensor]
    module: type[nn.Module]
    code: int


def _silu_slope(x: Tensor, y: Tensor) -> Tensor:
    gate = x.sigmoid()
    return gate + y * (1 - gate)


ACTIVATIONS = {
    "relu": Activation(torch.relu, lambda x, y: y.sign(), nn.ReLU, codes.RELU),
    "silu": Activation(nn.functional.silu, _silu_slope, nn.SiLU, codes.SILU),
    "tanh": Activation(torch.tanh, lambda x, y: 1 - y * y, nn.Tanh, codes.TANH),
}
