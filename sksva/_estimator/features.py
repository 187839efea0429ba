"""Checks the user's X, and turns it into a matrix of numbers."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._columns.field import Field
from .._columns.schema import Schema, as_table, is_numeric
from .constraints import with_ranks
from .names import check_names, check_width
from .validation import check_finite

ZEROS = ("0", "0.0", "False")  # as text, since pandas.NA cannot be compared


def _as_sparse(X: Any) -> Any:
    """Return a pandas frame of mostly sparse columns as a matrix, if that can hold its cells."""
    if not nw.dependencies.is_pandas_dataframe(X):
        return X
    dtypes = X.dtypes.tolist()
    zero_filled = np.array([str(getattr(dtype, "fill_value", "")) in ZEROS for dtype in dtypes])
    if 2 * zero_filled.sum() <= len(dtypes) or any(dtype.kind not in "biuf" for dtype in dtypes):
        return X
    dense = X.iloc[:, ~zero_filled].to_numpy(np.float64, na_value=np.nan)
    parts = [X.iloc[:, zero_filled].sparse.to_coo(), sparse.coo_array(dense)]
    order = np.argsort(np.argsort(~zero_filled, kind="stable"))
    matrix = sparse.hstack(parts, "csr", np.float64)[:, order]
    return X if np.isnan(matrix.data).any() else matrix


def _numbers(model: Any, X: Any) -> Any:
    # Numeric arrays keep their type: converting a large one whole would copy it.
    plain = (isinstance(X, np.ndarray) or sparse.issparse(X)) and X.dtype.kind in "biuf"
    # scikit-learn's checks take as long as a row's prediction, and would find nothing here.
    if plain and type(X) is np.ndarray and X.size and X.ndim == 2:
        return X
    is_column = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if is_column and not plain and any(isinstance(cell, str) for cell in X):
        raise ValueError(
            "X is one column of text, but must be a table. Reshape your data: pass a frame, as in "
            "frame[['review']]."
        )
    dtype = None if plain else (np.float64, np.float32)
    X = check_array(X, "csr", dtype=dtype, ensure_all_finite=False, estimator=model, input_name="X")
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def table_of(X: Any) -> Any:
    """Return a frame or a 2-D array, also for a list of rows with text, or None."""
    if isinstance(X, list | tuple) and (array := np.asarray(X)).dtype.kind in "OU":
        X = np.array(X, object) if array.ndim == 2 else X
    return None if sparse.issparse(X) else as_table(X)


def check_features(
    model: Any, X: Any, schema: Schema | None, *, reset: bool, learns: bool, name: str
) -> tuple[Any, Schema | None]:
    """Return a numeric array or a canonical CSR matrix, and the schema that read it.

    Plain numbers need no schema. If it ``learns``, the schema takes in new levels.
    """
    listed = model.categorical_features, model.text_features, model.series
    table, schema = table_of(X), None if reset else schema
    declared = reset and any(not isinstance(v, str | None) and len(v) for v in listed)
    has_kinds = schema and any(kind != "number" for kind in schema.kinds)
    if sparse.issparse(X) and (declared or has_kinds):
        raise ValueError(f"{name} is sparse, but some columns are not numbers. Pass a frame.")
    check_names(model, getattr(table, "columns", None), reset)
    if not (declared or schema) and sparse.issparse(matrix := _as_sparse(X)):
        X, table = matrix, None
    # Converting a frame whole takes as long as a row's prediction.
    by_cells = declared or schema or (isinstance(table, nw.DataFrame) and len(table) == 1)
    if table is None or 0 in table.shape or (not by_cells and is_numeric(table)):
        X = _numbers(model, X)
        check_width(model, X.shape[1], reset)
        if reset and isinstance(table, nw.DataFrame) and np.isnan(np.fmax.reduce(X)).any():
            schema = Schema.of(table, None)  # which marks the empty columns
    else:
        check_width(model, table.shape[1], reset)
        if reset:
            schema = with_ranks(model, Schema.of(table, *listed), table)
        elif schema and learns:
            schema = schema.with_levels(table, model.categorical_features)
        reader = schema or Schema((Field("number"),) * table.shape[1])
        X = reader.read(table, warns=not (reset or learns))
        is_plain = all(field.kind == "number" and not field.is_empty for field in reader.fields)
        schema = None if is_plain else reader
    if sparse.issparse(X):
        check_finite(X, name, "Sparse input can have no such cells: fill them in first.")
    else:
        check_finite(X, name, "Correct such cells, or make them NaN.", allow_nan=True)
    return X, schema
