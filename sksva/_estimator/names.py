"""Checks the names and the number of the columns, in the words that scikit-learn's checks expect.

scikit-learn's own check finds no names in a frame whose library is newer than itself.
"""

from typing import Any

import numpy as np

from .._engines.warnings import warn

MAX_LISTED = 5


def _listed(title: str, names: set[str]) -> str:
    lines = [*sorted(names)[:MAX_LISTED], *["..."] * (len(names) > MAX_LISTED)]
    return f"Feature names {title}:\n" + "".join(f"- {line}\n" for line in lines) if names else ""


def check_names(model: Any, columns: list[Any] | None, reset: bool) -> None:
    """Set ``feature_names_in_`` from a frame's columns, or compare those with it."""
    is_text = {isinstance(name, str) for name in columns or ()}
    if len(is_text) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names. Convert "
            "them with X.columns = X.columns.astype(str)."
        )
    names = columns if any(is_text) else None
    fitted, kind = getattr(model, "feature_names_in_", None), type(model).__name__
    if reset:
        vars(model).pop("feature_names_in_", None)
        if names is not None:
            model.feature_names_in_ = np.array(names, object)
    elif fitted is None:
        if names is not None:
            warn(f"X has feature names, but {kind} was fitted without feature names")
    elif names is None:
        warn(f"X does not have valid feature names, but {kind} was fitted with feature names")
    elif names != fitted.tolist():
        unseen = _listed("unseen at fit time", set(names) - set(fitted))
        missing = _listed("seen at fit time, yet now missing", set(fitted) - set(names))
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (unseen + missing or "Feature names must be in the same order as they were in fit.\n")
        )


def check_width(model: Any, n_columns: int, reset: bool) -> None:
    """Set ``n_features_in_``, or compare a number of columns with it."""
    if reset:
        model.n_features_in_ = n_columns
    elif n_columns != model.n_features_in_:
        raise ValueError(
            f"X has {n_columns} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input. Pass the columns that it was fitted on."
        )
