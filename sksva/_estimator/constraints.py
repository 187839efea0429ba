"""Checks ``monotonic_cst``."""

from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from .._columns.cells import Cells
from .._columns.schema import Schema
from .parameters import Kind, Parameter, instance

MONOTONIC_CST = Parameter(
    "For each column, 1 if the mean or the positive class's probability may only rise with it, -1 "
    "if it may only fall, and otherwise 0. A dict gives them by name. It holds on any rows, and in "
    "every function drawn. A column of levels must be an ordered category. The convolutional "
    "network refuses it.",
    Kind("list of -1, 0 or 1", lambda v: not isinstance(v, str | dict) and np.ndim(v) == 1),
    instance("dict", dict),
    None,
)


def _names(model: Any) -> list[Any]:
    return list(getattr(model, "feature_names_in_", range(model.n_features_in_)))


def _listed(given: Any, names: list[Any]) -> list[Any]:
    if not isinstance(given, dict):
        if len(given) != len(names):
            raise ValueError(f"monotonic_cst has {len(given)} entries for {len(names)} columns.")
        return list(given)
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"monotonic_cst names {unknown[0]!r}, which is no column of X. Its columns are "
            f"{names[:20]}{'...' * (len(names) > 20)}."
        )
    return [given.get(name, 0) for name in names]


def _in_order(column: Any) -> list[Any]:
    """Return a narwhals series' categories if they are ordered, whether they occur or not."""
    if column.dtype == nw.Enum:
        return list(column.dtype.categories)
    native = column.to_native()  # an Arrow dictionary, in pandas or not, says if it is ordered
    arrow_type = getattr(
        getattr(native, "dtype", None), "pyarrow_dtype", getattr(native, "type", None)
    )
    if column.dtype == nw.Categorical and getattr(arrow_type, "ordered", False):
        return list(column.to_arrow().dictionary.to_pylist())
    return []


def with_ranks(model: Any, schema: Schema, table: Any) -> Schema:
    """Return the schema in which each constrained column of ordered categories keeps its order."""
    if model.monotonic_cst is None or not isinstance(table, nw.DataFrame):
        return schema
    fields = list(schema.fields)
    for position, sign in enumerate(_listed(model.monotonic_cst, _names(model))):
        column = table.get_column(table.columns[position])
        if np.any(sign) and (categories := _in_order(column)):
            cells = Cells(f"Column {column.name!r}", np.fromiter(categories, object), True)
            fields[position] = fields[position].ranked(cells)
    return replace(schema, fields=tuple(fields))


def check_signs(model: Any, schema: Schema | None, is_taken: bool) -> np.ndarray | None:
    """Return the sign of each column of the matrix, or None if none is constrained."""
    if model.monotonic_cst is None:
        return None
    signs = _listed(model.monotonic_cst, names := _names(model))
    for position, (name, sign) in enumerate(zip(names, signs, strict=True)):
        if not (np.ndim(sign) == 0 and sign in (-1, 0, 1)):
            raise ValueError(f"monotonic_cst has {sign!r} for {name!r}. Give -1, 0 or 1.")
        field = schema.fields[position] if schema else None
        if sign and field and field.kind in ("level", "text") and not field.is_ranked:
            raise ValueError(
                f"monotonic_cst binds the column {name!r}, but it holds "
                f"{'free text' if field.words else 'levels (categories)'}, which are read with no "
                "order. Make it an ordered category or numbers, or leave it free."
            )
    if not any(signs):
        return None
    if not is_taken:
        raise ValueError(
            f"{type(model).__name__} cannot keep monotonic_cst. Every estimator of tables can."
        )
    if len(getattr(model, "classes_", ())) > 2 and model.n_outputs_ == 1:
        raise ValueError(
            f"monotonic_cst binds the positive class's probability, so it needs two classes; y has "
            f"{len(model.classes_)}."
        )
    return np.pad(np.array(signs, float), (0, len(schema.owners) - len(names) if schema else 0))
