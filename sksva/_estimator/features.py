"""Checks the user's X, and turns it into a matrix of numbers."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from .._columns.schema import Field, Schema, as_table, is_numeric
from .validation import check_finite


def _validated(model: Any, X: Any, reset: bool, **options: Any) -> Any:
    try:
        return validate_data(model, X, reset=reset, **options)
    except ValueError as error:
        if "features, but" in str(error):
            raise ValueError(f"{error} Pass the columns that it was fitted on.") from None
        raise


def _numbers(model: Any, X: Any, reset: bool) -> Any:
    # Numeric arrays keep their type: converting a large one whole would copy it.
    plain = (isinstance(X, np.ndarray) or sparse.issparse(X)) and X.dtype.kind in "biuf"
    # scikit-learn's checks take as long as a row's prediction, and would find nothing here.
    unnamed = type(X) is np.ndarray and not (reset or hasattr(model, "feature_names_in_"))
    if plain and unnamed and X.size and X.shape[1:] == (model.n_features_in_,):
        return X
    dtype = None if plain else (np.float64, np.float32)
    X = _validated(model, X, reset, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def check_features(
    model: Any, X: Any, schema: Schema | None, *, reset: bool, learns: bool, name: str
) -> tuple[Any, Schema | None]:
    """Return a numeric array or a canonical CSR matrix, and the schema that read it.

    Plain numbers need no schema. If it ``learns``, the schema takes in new levels.
    """
    wanted = model.categorical_features
    if isinstance(X, list | tuple) and (array := np.asarray(X)).dtype.kind in "OU":
        X = np.array(X, object) if array.ndim == 2 else X
    table, schema = None if sparse.issparse(X) else as_table(X), None if reset else schema
    declared = reset and not isinstance(wanted, str | None) and len(wanted) > 0
    if sparse.issparse(X) and (declared or schema):
        raise ValueError(f"{name} is sparse, but some columns are not numbers. Pass a frame.")
    # scikit-learn's check of the names takes as long as a row's prediction.
    names = None if reset else getattr(model, "feature_names_in_", None)
    named = names is not None and getattr(table, "columns", None) == names.tolist()
    by_cells = declared or schema or (named and table is not None and len(table) == 1)
    if table is None or 0 in table.shape or (not by_cells and is_numeric(table)):
        X = _numbers(model, X, reset)
    else:
        if not named:
            _validated(model, X, reset, skip_check_array=True)
        if reset:
            schema = Schema.of(table, wanted)
        elif schema and learns:
            schema = schema.with_levels(table)
        reader = schema or Schema((Field("number"),) * table.shape[1])
        X = reader.read(table, warns=not (reset or learns))
        schema = None if all(field.kind == "number" for field in reader.fields) else reader
    if sparse.issparse(X):
        check_finite(X, name, "Sparse input can have no such cells: fill them in first.")
    else:
        check_finite(X, name, "Correct such cells, or make them NaN.", allow_nan=True)
    return X, schema
