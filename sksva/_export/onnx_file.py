"""An ONNX file that takes the user's columns by name, and text for levels."""

import json
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from .._columns.field import Field
from .._columns.levels import key, level_name
from .._model.fitted import Fitted
from .graph import Writer
from .module import serving_module, unknown_module

OPSETS, IR_VERSION = {"": 20, "ai.onnx.ml": 3, "com.microsoft": 1}, 9
NEW, GAP = -1, -2
# Text has no null, so these stand for one unless they are levels.
GAPS = ("", "nan", "None", "<NA>")
BLOCK_ROWS = 256  # whose values stay in the processor's cache
END = "\x1f"  # a mark that no level has


def _codes(field: Field) -> dict[int, int]:
    learned = {hashed: n for n, hashed in enumerate(field.keys.tolist())}
    flags = {key(str(flag)): learned.get(key(level_name(flag)), NEW) for flag in (False, True)}
    aliases = {text: learned[name] for text, name in field.aliases.tolist()}
    return dict.fromkeys(map(key, GAPS), GAP) | flags | aliases | learned


def _as_whole(writer: Writer, text: str) -> str:
    """Cut off a final ".0": integer codes with gaps are floats. Other text matches no level."""
    marked = writer.node("StringConcat", text, writer.node("Constant", value_string=END))
    pieces, _ = writer.node("StringSplit", marked, n_outputs=2, delimiter=".0" + END, maxsplit=1)
    first = writer.node("Slice", pieces, [0], [1], [-1])  # no rows have no pieces
    return writer.node("Reshape", first, writer.node("Shape", text), allowzero=1)


def _stacked(writer: Writer, names: list[str]) -> str:
    return writer.node("Reshape", writer.node("Concat", *names, axis=0), [len(names), -1])


def _levels(writer: Writer, names: list[str], fields: list[Field]) -> str:
    """Do as ``Field.read``, by the same hashes. One table serves all columns, each by an offset."""
    node, text = writer.node, _stacked(writer, names)
    spellings = (node("Unsqueeze", spelling, [0]) for spelling in (text, _as_whole(writer, text)))
    text = node("Concat", *spellings, axis=0)
    low, high = (
        writer.cast(
            node("MurmurHash3", text, seed=seed, positive=1 - seed, domain="com.microsoft"),
            TensorProto.INT64,
        )
        for seed in (0, 1)
    )
    keys = node("Add", node("Add", node("Mul", high, 2**32), low), np.arange(len(names))[:, None])
    table = {(k + n) % 2**64: v for n, field in enumerate(fields) for k, v in _codes(field).items()}
    codes = node(
        "LabelEncoder",
        keys,
        keys_int64s=np.array(list(table), np.uint64).view(np.int64).tolist(),
        values_int64s=list(table.values()),
        default_int64=NEW,
        domain="ai.onnx.ml",
    )
    given, whole, low = node("Gather", codes, 0), node("Gather", codes, 1), node("Gather", low, 0)
    codes = node("Where", node("Equal", given, NEW), whole, given)
    read = node("Where", node("Equal", codes, NEW), node("Sub", -1, node("Mod", low, 2**31)), codes)
    least = np.array([[0 if field.is_ranked else NEW] for field in fields])  # that is no gap
    return node("Where", node("Less", codes, least), np.nan, writer.cast(read))


def _matrix(writer: Writer, names: list[str], fields: tuple[Field, ...]) -> str:
    """Return the columns side by side, as the module takes them."""
    levels = [n for n, field in enumerate(fields) if field.kind == "level"]
    numbers = [n for n, field in enumerate(fields) if field.kind != "level"]
    parts = [_stacked(writer, [names[n] for n in numbers])] if numbers else []
    if levels:
        parts.append(_levels(writer, [names[n] for n in levels], [fields[n] for n in levels]))
    columns = writer.node(
        "Gather", writer.node("Concat", *parts, axis=0), np.argsort(numbers + levels)
    )
    return writer.node("Transpose", columns)


def _answers(writer: Writer, fitted: Fitted, matrix: str, n_columns: int) -> list[str]:
    """Return the mean and any std. Only a call with an unknown cell pays for their mixture."""
    has_std = fitted.posterior.has_spread

    def branch(mixes: bool) -> Any:
        inner = Writer(writer, getattr(fitted.posterior, "single", False))
        found = inner.run(
            serving_module(fitted, n_columns, has_std, mixes, np.inf), matrix, n_columns
        )
        return inner.graph([], found if has_std else [found])

    is_odd: Any = np.False_
    if mixes := fitted.encoder.stand_ins is not None:
        counts = writer.run(unknown_module(fitted, n_columns), matrix, n_columns)
        is_odd = writer.node("Greater", writer.node("ReduceSum", counts, keepdims=0), 0.0)
    branches = {"then_branch": branch(mixes), "else_branch": branch(False)}
    found = writer.node("If", is_odd, n_outputs=1 + has_std, **branches)
    return found if has_std else [found]


def _in_blocks(
    writer: Writer, fitted: Fitted, matrix: str, n_columns: int, width: list[int]
) -> list[str]:
    """Do as ``_answers``, for one block of rows at a time. A row's answer has the shape ``width``.

    The blocks are of one size and never empty, so rows of zeros fill the last of them.
    """
    node, body, block = writer.node, Writer(writer), writer.new_name()
    answers = _answers(body, fitted, block, n_columns)
    # ONNX Runtime 1.19 needs the shape of a loop's results, and cannot infer it through a branch.
    answers = [body.node("Reshape", answer, [-1, *width]) for answer in answers]
    n_rows = node("Shape", matrix, end=1)
    n_blocks = node("Add", node("Div", n_rows, BLOCK_ROWS), 1)
    size = node("Add", node("Div", node("Max", node("Sub", n_rows, 1), 0), n_blocks), 1)
    n_added = node("Sub", node("Mul", n_blocks, size), n_rows)
    padded = node("Pad", matrix, node("Concat", [0, 0], n_added, [0], axis=0))
    blocks = node("Reshape", padded, node("Concat", n_blocks, size, [n_columns], axis=0))
    loop = {"body": body.graph([block], answers), "num_scan_inputs": 1}
    found = node("Scan", blocks, n_outputs=len(answers), **loop)
    joined = (
        node("Reshape", answer, [-1, *width]) for answer in (found if answers[1:] else [found])
    )
    return [node("Slice", answer, [0], n_rows) for answer in joined]


def write(
    path: Any,
    fitted: Fitted,
    names: list[str] | None,
    fields: tuple[Field, ...],
    classes: np.ndarray | None,
) -> None:
    """Save a model. Columns that have no names are one matrix, unless some have levels."""
    results = ["mean" if classes is None else "probabilities", "std"][
        : 1 + fitted.posterior.has_spread
    ]
    if names is None and any(field.kind == "level" for field in fields):
        names = [f"x{position}" for position in range(len(fields))]
    for name, field in zip(names or range(len(fields)), fields, strict=True):
        if field.words:
            raise ValueError(
                f"Column {name!r} is free text, which to_onnx cannot read. Fit without it, or use "
                "to_torch with to_tensor."
            )
        if name in ("", *results):
            raise ValueError(
                f"ONNX cannot name an input {name!r}. Rename that column, and fit again."
            )
    writer, describe = Writer(taken=names or ()), helper.make_tensor_value_info
    inputs, matrix = [describe("X", TensorProto.DOUBLE, ["rows", len(fields)])], "X"
    if names:
        kinds = (TensorProto.STRING if f.kind == "level" else TensorProto.DOUBLE for f in fields)
        inputs = [describe(name, kind, ["rows"]) for name, kind in zip(names, kinds, strict=True)]
        matrix = _matrix(writer, names, fields)
    width = fitted.likelihood.n_targets if classes is None else len(classes)
    row_shape = [width] if width > 1 else []
    answers = _in_blocks(writer, fitted, matrix, len(fields), row_shape)
    for found, name in zip(answers, results, strict=True):
        writer.nodes.append(helper.make_node("Identity", [found], [name], writer.new_name()))
    shape: list[str | int] = ["rows", *row_shape]
    outputs = [describe(name, TensorProto.DOUBLE, shape) for name in results]
    model = helper.make_model(
        helper.make_graph(writer.nodes, "sksva", inputs, outputs, writer.initializers),
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="sksva",
    )
    metadata = {"kinds": [field.kind for field in fields]}
    metadata |= {} if classes is None else {"classes": classes.tolist()}
    helper.set_model_props(model, {name: json.dumps(value) for name, value in metadata.items()})
    onnx.save(model, path, format="protobuf")
