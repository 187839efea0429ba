"""Arrays that record what NumPy code does to them, as PyTorch operations.

Encoding and prediction are written once, in NumPy. Running that code on a ``Symbol``, while
``torch.fx`` traces, turns it into a module. ``recorded`` has the operations.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import fx, nn

from .devices import CPU
from .recorded import LOGICAL, UFUNCS, pseudo_inverse


class Recording:
    """A graph that is being written, and the arrays that it names."""

    def __init__(self, room: float = np.inf) -> None:
        self.room = room  # the numbers that one step may hold for each row
        self._graph, self._arrays = fx.Graph(), dict[str, torch.Tensor]()
        self._tracer = fx.proxy.GraphAppendingTracer(self._graph)
        self._constants: dict[tuple[Any, ...], Any] = {}
        self._input = fx.Proxy(self._graph.placeholder("x"), self._tracer)

    def _named(self, name: str, tensor: torch.Tensor) -> Any:
        self._arrays[name] = tensor
        return fx.Proxy(self._graph.get_attr(name), self._tracer)

    def constant(self, array: np.ndarray) -> Any:
        """Return a buffer. Equal arrays share one."""
        if (content := (array.dtype, array.shape, array.tobytes())) not in self._constants:
            name, tensor = (
                f"constant_{len(self._constants)}",
                torch.tensor(array.copy(), device=CPU),
            )
            self._constants[content] = self._named(name, tensor)
        return self._constants[content]

    def parameter(self, name: str, array: np.ndarray) -> "Symbol":
        """Return one of the module's parameters, which its user may read or train."""
        array = array.astype(np.float64)
        if name not in self._arrays:
            self._arrays[name] = nn.Parameter(torch.tensor(array, device=CPU))
        return Symbol(self._named(name, self._arrays[name]), array, self)

    def as_real(self, proxy: Any) -> Any:
        """Return a tensor in the precision of the module's own numbers."""
        return proxy.type_as(self.constant(np.zeros(())))

    def rows(self, n_columns: int) -> "Symbol":
        """Return the module's input, with an example of one row."""
        return Symbol(self.as_real(self._input.flatten(1)), np.zeros((1, n_columns)), self)

    def module(self, *results: "Symbol") -> nn.Module:
        """Return the module that gives some symbols. It names no class of this package."""
        nodes = tuple(result.proxy.node for result in results)
        self._graph.output(nodes if len(nodes) > 1 else nodes[0])
        for node in reversed(list(self._graph.nodes)):
            if not node.users and node.op != "output":
                self._graph.erase_node(node)
        return fx.GraphModule(self._arrays, self._graph, "Serving").eval()


class Symbol(NDArrayOperatorsMixin):
    """A traced tensor, an example of its value, and the recording that it is part of."""

    def __init__(self, proxy: Any, example: np.ndarray, recording: Recording) -> None:
        self.proxy, self.example, self.recording = proxy, example, recording

    def _tensor(self, value: Any, dtype: type = np.float64) -> Any:
        if not isinstance(value, Symbol):
            return self.recording.constant(np.asarray(value, dtype))
        is_converted = dtype is np.float64 and value.dtype.kind != "f"
        return self.recording.as_real(value.proxy) if is_converted else value.proxy

    def _new(self, proxy: Any, example: np.ndarray) -> "Symbol":
        return Symbol(proxy, example, self.recording)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        if (name := ufunc.__name__) in LOGICAL:
            proxy = LOGICAL[name](*(self._tensor(value, bool) for value in inputs))
        elif ufunc is np.power and isinstance(inputs[1], int | float):
            proxy = self.proxy ** inputs[1]
        else:
            proxy = UFUNCS[name](*map(self._tensor, inputs))
        with np.errstate(all="ignore"):
            new = self._new(proxy, ufunc(*map(_example, inputs)))
        if out is not None:
            out[0].proxy, out[0].example = new.proxy, new.example
        return new

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function in _COMPOSED:
            return _COMPOSED[function](*args, **kwargs)
        if function in (np.concatenate, np.stack):
            parts, axis = args[0], args[1] if len(args) > 1 else kwargs.get("axis", 0)
            join = torch.cat if function is np.concatenate else torch.stack
            example = function(list(map(_example, parts)), axis)
            return self._new(join(list(map(self._tensor, parts)), axis), example)
        if function is np.zeros_like:
            return self._new(torch.zeros_like(self.proxy), 0 * self.example)
        if function is np.sort:
            return self._new(self.proxy.sort(kwargs["axis"])[0], self.example)
        if function is np.where:
            proxy = torch.where(self._tensor(args[0], bool), *map(self._tensor, args[1:]))
            return self._new(proxy, function(*map(_example, args)).astype(np.float64))
        if function is np.linalg.pinv:
            return self._new(pseudo_inverse(self.proxy, self.shape[-2]), self.example.mT)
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
        """Index by slices, or by an array of positions along the last axis."""
        if isinstance(index, tuple) and isinstance(index[-1], np.ndarray):
            return self.take(index[-1], axis=-1)
        return self._new(self.proxy[index], self.example[index])

    def __setitem__(self, index: tuple[Any, Any], value: "Symbol") -> None:
        """Replace a slice of the last axis, or some positions along it."""
        sources = np.arange(self.shape[-1])
        sources[index[1]] = self.shape[-1] + np.arange(value.shape[-1])
        both: Any = np.concatenate([self, value], -1)  # type: ignore[arg-type]
        new = both.take(sources, axis=-1)
        self.proxy, self.example = new.proxy, new.example

    def take(self, positions: np.ndarray, axis: int) -> "Symbol":
        """Take the values at an array of positions along an axis."""
        proxy = self.proxy.index_select(axis, self._tensor(positions.ravel(), np.int64))
        proxy = proxy if positions.ndim == 1 else proxy.unflatten(axis, positions.shape)
        return self._new(proxy, self.example.take(positions, axis))

    def astype(self, dtype: type, *_: Any, **__: Any) -> "Symbol":
        """Convert to int64, or to the module's precision."""
        proxy = self.proxy.long() if dtype is np.int64 else self._tensor(self)
        return self._new(proxy, np.zeros(self.shape, dtype))

    def copy(self) -> "Symbol":
        """Return a symbol that a change to this one does not reach."""
        return self._new(self.proxy, self.example)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        """Clip as an array does."""
        symbol: Any = self
        raised = symbol if min is None else np.maximum(symbol, min)
        return raised if max is None else np.minimum(raised, max)

    def _reduced(self, operation: str, name: str, axis: int, keepdims: bool) -> "Symbol":
        example = getattr(self.example, name)(axis, keepdims=keepdims)
        return self._new(getattr(self._tensor(self), operation)(axis, keepdims), example)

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


def looked_up(table: np.ndarray, places: Any) -> Any:
    """Return ``table[places]``, for which NumPy would not ask a symbol."""
    if not isinstance(places, Symbol):
        return table[places]
    return places._new(
        places._tensor(table)[places.proxy], np.zeros(places.shape + table.shape[1:])
    )


def in_turns(x: Any, count: int, size: int) -> list[slice]:
    """Cut so many items, of ``size`` numbers a row each, into turns that suit x's recording."""
    room = x.recording.room if isinstance(x, Symbol) else np.inf
    step = int(np.clip(room / size, 1, count))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def _split(x: Symbol, count: int, axis: int) -> list[Symbol]:
    size = x.shape[-1] // count
    return [x[..., start : start + size] for start in range(0, x.shape[-1], size)]


# NumPy's functions, in the forms that this package calls, by way of a symbol's other operations.
_COMPOSED: dict[Callable[..., Any], Callable[..., Any]] = {
    np.split: _split,  # the last axis, evenly
    np.hstack: lambda parts: np.concatenate(parts, 1),
    np.nan_to_num: lambda x: np.where(np.isnan(x), 0, x),
    np.einsum: lambda subscripts, a, b: {"ij,jk": np.matmul}[subscripts](a, b),
    np.searchsorted: lambda table, x, side: (
        {"right": np.greater_equal}[side](x[..., None], table).sum(-1).astype(np.int64)
    ),
}
