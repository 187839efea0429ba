"""Writes a recorded module as ONNX nodes, in float64.

PyTorch's own exporter takes many seconds, and cannot put two modules in the branches of an ``If``.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import fx

# PyTorch's operations that ONNX has under another name, with the same arguments.
_PLAIN = {
    **{name: name.title() for name in ("add", "sub", "mul", "neg", "abs", "exp", "log", "sqrt")},
    **{name: name.title() for name in ("tanh", "sign", "floor", "sin", "where", "pow")},
    **{"truediv": "Div", "maximum": "Max", "minimum": "Min", "matmul": "MatMul", "isnan": "IsNaN"},
    **{"gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual", "eq": "Equal"},
    **{"logical_and": "And", "logical_or": "Or", "logical_not": "Not"},
}
LAST = np.iinfo(np.int64).max
MANY_COLUMNS = 300  # from which Gather, which copies each by a call, loses to GatherElements


def _is_stack(node: fx.Node, value: torch.Tensor) -> bool:
    """Tell whether an array is a stack of matrices that serves only as a right-hand factor."""
    uses = (user.target is torch.matmul and user.args[1] is node for user in node.users)
    return value.ndim == 3 and all(uses)


class Writer:
    """The nodes of one graph. Its branches share its names and its constants.

    With ``single``, products by a stack of networks' weights are in float32, as they are in Python.
    No value gets one of the ``taken`` names, which are the user's.
    """

    def __init__(
        self, outer: "Writer | None" = None, single: bool = False, taken: Sequence[str] = ()
    ) -> None:
        self.single, self._taken = single, set(taken)
        self.nodes: list[Any] = []
        self.outer: Writer = outer.outer if outer else self
        self.initializers: list[Any] = []
        self._constants: dict[tuple[Any, ...], str] = {}
        self._count = 0

    def new_name(self) -> str:
        """Return a name that nothing else in the file has."""
        self.outer._count += 1
        name = f"sksva/{self.outer._count}"
        return self.new_name() if name in self.outer._taken else name

    def constant(self, values: Any) -> str:
        """Return the name of an array. The file holds it in the narrowest type that is exact."""
        outer, array = self.outer, np.asarray(values)
        if (content := (array.dtype, array.shape, array.tobytes())) not in outer._constants:
            kinds = (np.int16, np.float32) if array.size > 100 and array.dtype == float else ()
            with np.errstate(all="ignore"):
                stored = next(
                    (narrow for k in kinds if ((narrow := array.astype(k)) == array).all()), array
                )
            outer.initializers.append(numpy_helper.from_array(stored, name := self.new_name()))
            outer._constants[content] = name if stored is array else outer.cast(name)
        return outer._constants[content]

    def node(self, kind: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> Any:
        """Add a node, whose inputs are names or numbers, and return its outputs' names."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [self.new_name() for _ in range(n_outputs)]
        self.nodes.append(helper.make_node(kind, names, outputs, outputs[0], **attributes))
        return outputs if n_outputs > 1 else outputs[0]

    def graph(self, inputs: list[str], results: list[str]) -> Any:
        """Return these nodes as a branch or a loop's body, whose values are float64."""
        outputs = [self.node("Identity", name) for name in results]
        first, last = (
            [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in names]
            for names in (inputs, outputs)
        )
        return helper.make_graph(self.nodes, self.new_name(), first, last)

    def cast(self, name: str, kind: int = TensorProto.DOUBLE) -> str:
        """Convert a tensor."""
        return self.node("Cast", name, to=kind)

    def _indexed(self, name: str, rank: int, index: Any) -> str:
        """Index by slices, integers, new axes and an ellipsis."""
        index = list(index) if isinstance(index, tuple) else [index]
        if Ellipsis in index:
            place, n_used = index.index(Ellipsis), sum(entry is not None for entry in index) - 1
            index[place : place + 1] = [slice(None)] * (rank - n_used)
        for axis, key in reversed(list(enumerate(entry for entry in index if entry is not None))):
            if isinstance(key, int):
                name = self.node("Gather", name, key, axis=axis)
            elif key != slice(None):
                ends = [key.start or 0], [LAST if key.stop is None else key.stop]
                name = self.node("Slice", name, *ends, [axis], [key.step or 1])
        left = [entry for entry in index if not isinstance(entry, int)]
        added = [axis for axis, entry in enumerate(left) if entry is None]
        return self.node("Unsqueeze", name, added) if added else name

    def _operation(self, kind: str, given: Any, x: Any, result: Any, **bounds: float) -> Any:
        """Translate one call. ``x`` and ``result`` are examples of its first argument and value."""
        first, *rest = given
        if kind == "pow" and rest[0] in (2, 0.5):
            return self.node("Mul", first, first) if rest[0] == 2 else self.node("Sqrt", first)
        if kind in _PLAIN:
            return self.node(_PLAIN[kind], *(v if isinstance(v, str) else float(v) for v in given))
        match kind:
            case "ne":
                return self.node("Not", self.node("Equal", *given))
            case "type_as" | "long":
                wanted = TensorProto.INT64 if kind == "long" else TensorProto.DOUBLE
                return first if x.dtype == result.dtype else self.cast(first, wanted)
            case "clamp":
                ((end, value),) = bounds.items()
                return self.node("Max" if end == "min" else "Min", first, float(value))
            case "zeros_like":
                return self.node("Expand", 0.0, self.node("Shape", first))
            case "cat":
                return self.node("Concat", *first, axis=rest[0] if rest else 0)
            case "stack":
                parts = [self.node("Unsqueeze", operand, rest) for operand in first]
                return self.node("Concat", *parts, axis=rest[0])
            case "sum" | "amax":
                reduction = "ReduceSum" if kind == "sum" else "ReduceMax"
                return self.node(reduction, first, rest[:1], keepdims=int(rest[1]))
            case "cumsum":
                return self.node("CumSum", *given)
            case "index_select" if x.ndim == 2 and rest[0] and result.shape[1] > MANY_COLUMNS:
                shape = self.node("Concat", self.node("Shape", first, end=1), [1], axis=0)
                return self.node(
                    "GatherElements", first, self.node("Expand", rest[1], shape), axis=1
                )
            case "index_select":
                return self.node("Gather", first, rest[1], axis=rest[0])
            case "nonzero":
                return self.node("Transpose", self.node("NonZero", first))
            case "sort":
                return self.node(
                    "TopK", first, [x.shape[rest[0]]], axis=rest[0], largest=0, n_outputs=2
                )
            case "transpose":
                # Runtimes 1.22 to 1.25 fuse Transpose and MatMul into a kernel without float64.
                axes = np.array(list("abcdefgh"[: x.ndim]))
                swapped = axes.copy()
                swapped[rest] = axes[rest[::-1]]
                return self.node("Einsum", first, equation=f"{''.join(axes)}->{''.join(swapped)}")
            case "flatten":
                return first
            case "reshape":
                return self.node("Reshape", *given)
            case "unflatten":
                return self.node("Reshape", first, [*[0] * (x.ndim - 1), *rest[1]])
            case "getitem" if isinstance(first, list):
                return first[rest[0]]
            case "getitem" if isinstance(rest[0], str):
                return self.node("Gather", *given)
            case "getitem":
                return self._indexed(first, x.ndim, rest[0])
        raise NotImplementedError(f"{kind} has no translation to ONNX.")

    def run(self, module: Any, matrix: str, n_columns: int) -> Any:
        """Add a module's nodes for the input with a name, and return its results' names."""
        examples = fx.Interpreter(module, garbage_collect_values=False)
        with torch.no_grad():
            examples.run(torch.zeros(1, n_columns, dtype=torch.float64, device="cpu"))
        names: dict[fx.Node, Any] = {}
        narrowed: set[Any] = set()
        for node in module.graph.nodes:
            given = fx.node.map_arg(node.args, names.__getitem__)
            if node.op == "placeholder":
                names[node] = matrix
            elif node.op == "get_attr":
                value = examples.env[node].detach()
                if self.single and _is_stack(node, value):
                    value = value.float()
                    narrowed.add(node)
                names[node] = self.constant(value.numpy())
            elif node.target is torch.matmul and node.args[1] in narrowed:
                inputs = self.cast(given[0], TensorProto.FLOAT)
                names[node] = self.cast(self.node("MatMul", inputs, given[1]))
            elif node.op != "output":
                x, kind = fx.node.map_arg(node.args, examples.env.__getitem__)[0], node.target
                kind = getattr(kind, "__name__", kind)
                names[node] = self._operation(kind, given, x, examples.env[node], **node.kwargs)
        return given[0]
