"""Arrays that record what NumPy code does to them, as PyTorch operations.

Predictive moments are written once, in NumPy. Running that code on a ``Symbol``, while ``torch.fx``
traces, turns it into a module. Only operations that ONNX Runtime has in float64 are recorded.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import nn

from .devices import CPU

ROWS = 1  # in the example that gives the shapes
# Chebyshev's fit to ln erfc, with a relative error of 1.2e-7: section 6.2 of Numerical Recipes.
_ERFC = (
    0.17087277,
    -0.82215223,
    1.48851587,
    -1.13520398,
    0.27886807,
    -0.18628806,
    0.09678418,
    0.37409196,
    1.00002368,
    -1.26551223,
)


def _log_tail(x: Any) -> Any:
    """Return ln erfc(|x|)."""
    t = 1 / (1 + x.abs() / 2)
    series: Any = 0.0
    for coefficient in _ERFC:
        series = series * t + coefficient
    return t.log() + series - x * x


def _erfc(x: Any) -> Any:
    tail = _log_tail(x).exp()
    return torch.where(x < 0, 2 - tail, tail)


def _log_ndtr(x: Any) -> Any:
    tail = _log_tail(x * math.sqrt(0.5)) - math.log(2)
    return torch.where(x < 0, tail, (1 - tail.exp()).log())


_UFUNCS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(torch, name)
        for name in ["exp", "expm1", "log", "log1p", "sqrt", "tanh", "maximum", "minimum", "matmul"]
    },
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "greater": operator.gt,
    "expit": lambda x: 1 / (1 + (-x).clamp(max=700).exp()),
    "log_expit": lambda x: x.clamp(max=0) - (1 + (-x.abs()).exp()).log(),
    "entr": lambda x: -x * x.clamp(min=1e-30).log(),
    "erfc": _erfc,
    "log_ndtr": _log_ndtr,
}


class Symbol(NDArrayOperatorsMixin):
    """A traced tensor, an example of its value, and the module that holds any constants."""

    def __init__(self, proxy: Any, example: np.ndarray, owner: nn.Module) -> None:
        self.proxy, self.example, self.owner = proxy, example, owner

    def _tensor(self, value: Any) -> Any:
        if isinstance(value, Symbol):
            return value.proxy
        name = f"constant_{len(self.owner._buffers)}"
        self.owner.register_buffer(name, torch.tensor(np.array(value, np.float64), device=CPU))
        return getattr(self.owner, name)

    def _new(self, proxy: Any, example: np.ndarray) -> "Symbol":
        return Symbol(proxy, example, self.owner)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        whole = ufunc is np.power and isinstance(inputs[1], int | float)
        tensors = (self.proxy, inputs[1]) if whole else map(self._tensor, inputs)
        with np.errstate(all="ignore"):
            new = self._new(_UFUNCS[ufunc.__name__](*tensors), ufunc(*map(_example, inputs)))
        if out is not None:
            out[0].proxy, out[0].example = new.proxy, new.example
        return new

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.concatenate, np.stack):
            parts, axis = args[0], args[1] if len(args) > 1 else kwargs.get("axis", 0)
            join = torch.cat if function is np.concatenate else torch.stack
            example = function(list(map(_example, parts)), axis)
            return self._new(join(list(map(self._tensor, parts)), axis), example)
        if function is np.split:  # the last axis, evenly
            size = self.shape[-1] // args[1]
            return [self[..., start : start + size] for start in range(0, self.shape[-1], size)]
        if function is np.zeros_like:
            return self._new(torch.zeros_like(self.proxy), 0 * self.example)
        if function is np.sort:
            return self._new(self.proxy.sort(kwargs["axis"])[0], self.example)
        if function is np.where:
            return self._new(torch.where(*map(self._tensor, args)), function(*map(_example, args)))
        return NotImplemented

    @property
    def shape(self) -> tuple[int, ...]:
        """The example's shape."""
        return self.example.shape

    @property
    def dtype(self) -> Any:
        """The example's type."""
        return self.example.dtype

    def __len__(self) -> int:
        return len(self.example)

    def __getitem__(self, index: Any) -> "Symbol":
        return self._new(self.proxy[index], self.example[index])

    def __setitem__(self, index: tuple[Any, slice], value: "Symbol") -> None:
        """Replace a slice of the last axis."""
        start, stop, _ = index[1].indices(self.shape[-1])
        parts = [part for part in (self[..., :start], value, self[..., stop:]) if part.shape[-1]]
        new: Any = np.concatenate(parts, -1)  # type: ignore[arg-type]
        self.proxy, self.example = new.proxy, new.example

    def copy(self) -> "Symbol":
        """Return a symbol that a change to this one does not reach."""
        return self._new(self.proxy, self.example)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        """Clip as an array does."""
        own: Any = self
        raised = own if min is None else np.maximum(own, min)
        return raised if max is None else np.minimum(raised, max)

    def _reduced(self, own: str, name: str, axis: int, keepdims: bool) -> "Symbol":
        example = getattr(self.example, name)(axis, keepdims=keepdims)
        return self._new(getattr(self.proxy, own)(axis, keepdims), example)

    def sum(self, axis: int, keepdims: bool = False) -> "Symbol":
        """Sum along an axis."""
        return self._reduced("sum", "sum", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Symbol":
        """Take the largest along an axis."""
        return self._reduced("amax", "max", axis, keepdims)

    def mean(self, axis: int) -> Any:
        """Average along an axis that is not the rows'."""
        return self.sum(axis) / self.shape[axis]

    def var(self, axis: int) -> Any:
        """Take the variance along the first axis."""
        return ((self - self.mean(axis)) ** 2).mean(axis)

    def swapaxes(self, first: int, second: int) -> "Symbol":
        """Swap two axes."""
        return self._new(self.proxy.transpose(first, second), self.example.swapaxes(first, second))

    def reshape(self, *shape: int) -> "Symbol":
        """Reshape. The rows' size must be given as -1, since it alone may change."""
        return self._new(self.proxy.reshape(shape), self.example.reshape(shape))


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Symbol) else value
