"""Shapley values, by walks from background rows to the row that is explained.

A walk takes on the row's cells one at a time, and credits each column with the change that it
makes (Strumbelj and Kononenko, 2014). Each goes once in a random order, and once in the reverse.
That is exact for effects of one or two columns, and averages out the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._data.rows import spaced
from .._predictive.base import check_coverage, check_samples, make_rng
from .._workflow import innermost
from ._draws import central, function_draws, output_names, warning_once
from ._tables import Table

MAX_BACKGROUND, LEAST_WALKS, DRAWN_WALKS = 100, 100, 8  # the last two count pairs
MAX_CELLS = 400_000  # of the rows that are predicted at once, and of their results


class Attributions(Bunch):
    """What :func:`attributions` returns."""

    def to_shap(self) -> Any:
        """Return a ``shap.Explanation``, for that package's plots."""
        import shap

        several = self.attributions.ndim == 3
        return shap.Explanation(
            self.attributions,
            np.broadcast_to(self.base_value, self.attributions[:, 0].shape).copy(),
            self.data,
            feature_names=list(map(str, self.feature_names)),
            output_names=self.output_names if several else None,
        )


class Walks:
    """Pairs of walks from some background rows, which are the same for every explained row."""

    def __init__(self, starts: np.ndarray, n_columns: int, rng: np.random.Generator) -> None:
        turns = rng.permuted(np.tile(np.arange(n_columns), (len(starts), 1)), axis=1)
        self.starts, self.turns = np.tile(starts, 2), np.vstack([turns, n_columns - 1 - turns])

    def credits(
        self, table: Table, rows: np.ndarray, predict: Callable[[Any], np.ndarray], width: int
    ) -> np.ndarray:
        """Return each column's mean credit, for values shaped (rows, ...) of so many numbers."""
        n_walks, n_columns = self.turns.shape
        ends, first = np.split(predict(table.rows(np.append(rows, self.starts), {})), [len(rows)])
        total = np.zeros((len(rows), n_columns, *ends.shape[1:]))
        size = max(MAX_CELLS // (n_columns * (n_columns + width)), 1)
        for start in range(0, len(rows) * n_walks, size):
            row, walk = np.divmod(np.arange(start, min(start + size, len(rows) * n_walks)), n_walks)
            values = [first[walk, None], ends[row, None]]
            if n_columns > 1:
                is_taken = self.turns[walk, None] < np.arange(1, n_columns)[:, None]
                sources = np.where(is_taken, rows[row, None, None], self.starts[walk, None, None])
                sources = sources.reshape(-1, n_columns).T
                between = predict(table.rows(sources[0], dict(enumerate(sources))))
                values.insert(1, between.reshape(len(row), n_columns - 1, *ends.shape[1:]))
            changes = np.diff(np.concatenate(values, axis=1), axis=1)
            np.add.at(total, row, changes[np.arange(len(row))[:, None], self.turns[walk]])
        return total / n_walks


def _cells(table: Table) -> np.ndarray:
    """Return a table's cells for a display: as numbers if all are, and otherwise as objects."""
    columns = [table.column(position) for position in range(len(table.names))]
    if all(own.kind == "number" and not own.is_category for own in columns):
        return np.column_stack([own.as_numbers("number") for own in columns])
    cells = np.empty((table.n_rows, len(columns)), object)
    for position, own in enumerate(columns):
        cells[:, position] = list(own.as_times() if own.kind == "time" else own.values)
        cells[own.distinct[1] < 0, position] = np.nan
    return cells


def attributions(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    coverage: float = 0.9,
    n_draws: int = 100,
    random_state: Any = 0,
) -> Attributions:
    """Share out each row's prediction among its columns, as Shapley values with intervals.

    A column's value is what its cell adds to the prediction, on average over the orders in which
    the cells could take the place of a background row's.

    Parameters
    ----------
    model : estimator
        A fitted model, as :func:`sksva.predict_dist` takes it.
    X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        The rows to explain, of at most 2,000 columns.
    background : the same type as X, default=None
        Typical rows, of which up to 100 are used, evenly spaced. None takes ``X``.
    coverage : float, default=0.9
        The posterior probability of the intervals.
    n_draws : int, default=100
        The number of functions drawn from the posterior.
    random_state : int, NumPy generator or None, default=0
        The seed of the orders and the draws.

    Returns
    -------
    Bunch
        ``attributions``, shaped (n_samples, n_features), which add up to the prediction less
        ``base_value``, the background's mean prediction. Several targets or classes add a last axis
        to both, as in ``output_names``. ``interval`` has a further axis of two. ``feature_names``
        and ``data`` have the columns' names and cells, and ``to_shap()`` gives a
        ``shap.Explanation``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import sksva
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sksva.PBPRegressor(random_state=0).fit(X, y)
    >>> found = sksva.inspection.attributions(model, X[:2], X)
    >>> gaps = found.base_value + found.attributions.sum(axis=1) - model.predict(X[:2])
    >>> bool(abs(gaps).max() < 1e-3)
    True
    """
    check_coverage(coverage)
    check_samples(n_draws)
    check_is_fitted(inner := innermost(model))
    own, rng = Table(X), make_rng(random_state)
    usual = own if background is None else Table(background, "background")
    if not own.is_like(usual):
        first, second = (
            f"{type(v).__module__.partition('.')[0]} {type(v).__name__}" for v in (X, background)
        )
        raise ValueError(
            f"background must be of the type of X, with its columns in their order: a {first} "
            f"with {own.names[:20]}. Got a {second} with {usual.names[:20]}."
        )
    if background is None and own.n_rows == 1:
        raise ValueError("One row cannot be its own background. Pass typical rows as background.")
    usual = Table(usual.rows(spaced(usual.n_rows, MAX_BACKGROUND), {}))
    starts, n_columns, seed = np.arange(usual.n_rows), len(own.names), int(rng.integers(2**32))
    walks = Walks(np.tile(starts, -(-LEAST_WALKS // len(starts))), n_columns, rng)
    few = Walks(starts[spaced(len(starts), DRAWN_WALKS)], n_columns, rng)

    def mean(rows: Any) -> np.ndarray:
        values = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
        return np.reshape(values, (len(values), -1))

    def errors(rows: Any) -> np.ndarray:
        draws = function_draws(model, rows, n_draws, seed).mean
        return draws - draws.mean(axis=-1, keepdims=True)

    with warning_once():
        base = mean(usual.rows(starts, {})).mean(axis=0)
        values = np.empty((own.n_rows, n_columns, len(base)))
        ends, size = np.zeros((*values.shape, 2)), max(MAX_CELLS // (values[0].size * n_draws), 1)
        for start in range(0, own.n_rows, size):
            chosen = np.arange(start, min(start + size, own.n_rows))
            table, rows = usual.above(Table(own.rows(chosen, {}))), chosen - start + len(starts)
            values[chosen] = walks.credits(table, rows, mean, len(base))
            if inner._fitted.posterior.has_spread:
                ends[chosen] = central(
                    few.credits(table, rows, errors, len(base) * n_draws), coverage
                )
    ends = ends.clip([-np.inf, 0], [0, np.inf])  # skewed draws can lie all on one side
    ends += values[..., None] if inner._fitted.posterior.has_spread else np.nan
    outputs = 0 if len(base) == 1 else slice(None)
    return Attributions(
        attributions=values[:, :, outputs],
        interval=ends[:, :, outputs],
        base_value=base[outputs],
        feature_names=np.array(own.names, object),
        output_names=output_names(model, len(base)),
        data=_cells(own),
        coverage=coverage,
    )
