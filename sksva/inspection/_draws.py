"""A model's drawn functions, through any wrappers."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._estimator.workflow import innermost, unwrapped
from .._model.functions import Drawn


def function_draws(model: Any, X: Any, n_draws: int, seed: int) -> Drawn:
    """Return functions and their noise, shaped (rows, outputs, draws), in the outermost units."""
    model, X, transformers = unwrapped(model, X)
    mean, noise = model._drawn(X, n_draws, seed)
    for transformer in transformers:
        points = np.moveaxis(np.stack([mean, mean - noise / 100, mean + noise / 100]), 2, -1)
        mapped = transformer.inverse_transform(points.reshape(-1, points.shape[-1]))
        mean, below, above = np.moveaxis(np.reshape(mapped, points.shape), -1, 2)
        noise = 50 * np.abs(above - below)
    return Drawn(mean, noise)


@contextmanager
def warning_once() -> Iterator[None]:
    """Let each warning about the rows through once, however often they are predicted."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for item in {str(item.message): item for item in caught}.values():
        warnings.warn_explicit(item.message, item.category, item.filename, item.lineno)


def central(draws: np.ndarray, coverage: float) -> np.ndarray:
    """Return the central interval of draws along the last axis."""
    return np.moveaxis(np.quantile(draws, [(1 - coverage) / 2, (1 + coverage) / 2], axis=-1), 0, -1)


def output_names(model: Any, count: int) -> list[str]:
    """Return what each of a model's outputs is called."""
    if not is_classifier(model):
        return ["prediction"] if count == 1 else [f"prediction of target {n}" for n in range(count)]
    noun = "label" if innermost(model).n_outputs_ > 1 else "class"
    return [f"probability of {noun} {name}" for name in model.classes_.tolist()]
