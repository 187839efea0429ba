"""Shapley values, by walks from background rows to the row that is explained.

A walk takes on the row's cells one at a time, and credits each column with the change that it
makes (Strumbelj and Kononenko, 2014). Each goes once in a random order, and once in the reverse.
That is exact for effects of one or two columns, and averages out the rest.

Only a sample of the background starts walks to each row. So every background row is also explained
once, from one typical row. Those credits pick the sample, and correct it as a control variate.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.base import is_classifier
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._estimator.workflow import innermost
from .._predictive.base import check_coverage, check_samples, make_rng
from ._draws import central, function_draws, output_names, warning_once
from ._tables import Table

# Pairs of walks to a row: as many as take so many steps one way, but at least so many; and in each
# function that is drawn.
N_STEPS, LEAST_WALKS, DRAWN_WALKS = 1000, 100, 8
MAX_BACKGROUND_CELLS = 500_000  # that are explained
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


Predict = Callable[[Any], np.ndarray]


class Sample(NamedTuple):
    """The positions of some rows, which may repeat, and weights that add up to 1."""

    rows: np.ndarray
    weight: np.ndarray

    def drawn(self, sizes: np.ndarray, count: int) -> "Sample":
        """Return about so many places in this sample: half by their weight, and half by a size.

        Evenly spaced draws along the sizes miss no rare kind of row. Few rows are all taken.
        """
        if len(sizes) < 2 * count:
            places = np.tile(np.arange(len(sizes)), -(-count // len(sizes)))
            return Sample(places, self.weight[places] / self.weight[places].sum())
        pull = self.weight * np.abs(sizes)
        chances, order = self.weight + pull / (pull.sum() + 1e-300), np.argsort(sizes)
        edges = np.cumsum(chances[order]) / chances.sum()
        places = order[np.searchsorted(edges, (np.arange(count) + 0.5) / count)]
        weight = (self.weight / chances)[places]
        return Sample(places, weight / weight.sum())

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average over the first axis."""
        return np.tensordot(self.weight, values, 1)

    def error_variance(self, values: np.ndarray) -> np.ndarray:
        """Return the sampling variance of that average."""
        return np.tensordot(self.weight**2, (values - self.mean(values)) ** 2, 1)


def _orders(n_pairs: int, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    """Return the step at which each column is taken on, shaped (pairs of walks, columns).

    They come in random Latin squares, so that each column is taken at each step equally often.
    """
    every = np.tile(np.arange(n_columns), (-(-n_pairs // n_columns), 1))
    shifts, columns, steps = (rng.permuted(every, axis=1) for _ in range(3))
    square, shift = np.arange(n_pairs)[:, None] // n_columns, shifts.reshape(-1, 1)[:n_pairs]
    return steps[square, (columns[square[:, 0]] + shift) % n_columns]


def _credits(
    table: Table, starts: np.ndarray, end: int, orders: np.ndarray, predict: Predict, width: int
) -> np.ndarray:
    """Walk from some rows to one, in each one's order and in its reverse.

    The result is shaped (starts, columns, ...), and a row's prediction has ``width`` numbers.
    """
    n_columns, found = orders.shape[1], []
    size = max(MAX_CELLS // (2 * n_columns * (n_columns + width)), 1)
    for first in range(0, len(starts), size):
        steps, origins = orders[first : first + size], np.tile(starts[first : first + size], 2)
        steps = np.vstack([steps, n_columns - 1 - steps])
        is_taken = steps[:, None] < np.arange(n_columns + 1)[:, None]  # (walks, stops, columns)
        sources = np.where(is_taken, end, origins[:, None, None]).reshape(-1, n_columns).T
        values = predict(table.rows(sources[0], dict(enumerate(sources))))
        changes = np.diff(values.reshape(len(steps), n_columns + 1, *values.shape[1:]), axis=1)
        forward, reverse = np.split(changes[np.arange(len(steps))[:, None], steps], 2)
        found.append((forward + reverse) / 2)
    return np.concatenate(found)


class Background:
    """The mean prediction of typical rows, and samples of them from which walks start."""

    def __init__(self, table: Table, predict: Predict, rng: np.random.Generator) -> None:
        n_rows, n_columns = table.n_rows, len(table.names)
        n_walks = max(N_STEPS // max(n_columns, 4), LEAST_WALKS)
        everyone = Sample(np.arange(n_rows), np.full(n_rows, 1 / n_rows))
        values = predict(table.rows(everyone.rows, {}))
        self.base = values.mean(axis=0)
        distances = np.linalg.norm(values - np.median(values, axis=0), axis=1)
        some = everyone.drawn(
            distances, min(MAX_BACKGROUND_CELLS // n_columns, max(n_rows, n_walks))
        )
        orders, typical = _orders(len(some.rows), n_columns, rng), int(distances.argmin())
        credits = _credits(table, some.rows, typical, orders, predict, len(self.base))
        credits -= some.mean(credits)
        self.variance = some.error_variance(credits) * (len(some.rows) < n_rows)

        sizes = np.linalg.norm(credits.reshape(len(credits), -1), axis=1)
        self.starts, self.few = some.drawn(sizes, n_walks), some.drawn(sizes, DRAWN_WALKS)
        self.control = credits[self.starts.rows]
        self.orders = _orders(len(self.starts.rows), n_columns, rng)
        self.table = Table(table.rows(some.rows[np.append(self.starts.rows, self.few.rows)], {}))

    def values(self, table: Table, row: int, predict: Predict) -> tuple[np.ndarray, np.ndarray]:
        """Return a row's Shapley values, and their sampling variance. ``table`` follows our own."""
        starts, n_starts = self.starts, len(self.starts.rows)
        found = _credits(table, np.arange(n_starts), row, self.orders, predict, len(self.base))
        centred = self.control - starts.mean(self.control)
        slopes = starts.mean(found * centred) / (starts.mean(centred**2) + 1e-300)
        found -= (slopes := slopes.clip(0, 2)) * self.control
        values, variance = starts.mean(found), starts.error_variance(found)
        variance += slopes**2 * self.variance + 1e-300
        # The values' sum is known, so columns share what is left of its error by their variances.
        gap = predict(table.rows(np.array([row]), {}))[0] - self.base - values.sum(axis=0)
        return values + gap * variance / variance.sum(axis=0), variance

    def drawn_values(self, table: Table, row: int, predict: Predict, width: int) -> np.ndarray:
        """Return those values roughly, for each of some functions along a last axis."""
        starts = len(self.starts.rows) + np.arange(len(self.few.rows))
        found = _credits(table, starts, row, self.orders[: len(starts)], predict, width)
        return self.few.mean(found)


def _cells(table: Table) -> np.ndarray:
    """Return a table's cells for a display: as numbers if all are, and otherwise as objects."""
    columns = [table.column(position) for position in range(len(table.names))]
    if all(cells.kind == "number" and not cells.is_category for cells in columns):
        return np.column_stack([cells.as_numbers("number") for cells in columns])
    cells = np.empty((table.n_rows, len(columns)), object)
    for position, column in enumerate(columns):
        cells[:, position] = list(column.as_times() if column.kind == "time" else column.values)
        cells[column.distinct[1] < 0, position] = np.nan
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
        Typical rows. None takes ``X``.
    coverage : float, default=0.9
        The probability of the intervals, which allow for the model's error and that of sampling.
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
    explained, rng = Table(X), make_rng(random_state)
    usual = explained if background is None else Table(background, "background")
    if not explained.is_like(usual):
        first, second = (
            f"{type(v).__module__.partition('.')[0]} {type(v).__name__}" for v in (X, background)
        )
        raise ValueError(
            f"background must be of the type of X, with its columns in their order: a {first} "
            f"with {explained.names[:20]}. Got a {second} with {usual.names[:20]}."
        )
    if background is None and explained.n_rows == 1:
        raise ValueError("One row cannot be its own background. Pass typical rows as background.")
    n_columns, seed = len(explained.names), int(rng.integers(2**32))

    def mean(rows: Any) -> np.ndarray:
        values = model.predict_proba(rows) if is_classifier(model) else model.predict(rows)
        return np.reshape(values, (len(values), -1))

    def errors(rows: Any) -> np.ndarray:
        draws = function_draws(model, rows, n_draws, seed).mean
        return draws - draws.mean(axis=-1, keepdims=True)

    with warning_once():
        typical = Background(usual, mean, rng)
        base, has_spread = typical.base, inner._fitted.posterior.has_spread
        values = np.empty((explained.n_rows, n_columns, len(base)))
        ends, score = np.full((*values.shape, 2), np.nan), special.ndtri((1 + coverage) / 2)
        for row in range(explained.n_rows):
            table = typical.table.above(Table(explained.rows(np.array([row]), {})))
            values[row], variance = typical.values(table, table.n_rows - 1, mean)
            if has_spread:
                draws = typical.drawn_values(table, table.n_rows - 1, errors, len(base) * n_draws)
                # Skewed draws can lie all on one side.
                reach = (central(draws, coverage) * [-1, 1]).clip(min=0)
                reach = np.sqrt(reach**2 + score**2 * variance[..., None])
                ends[row] = values[row, ..., None] + [-1, 1] * reach
    outputs = 0 if len(base) == 1 else slice(None)
    return Attributions(
        attributions=values[:, :, outputs],
        interval=ends[:, :, outputs],
        base_value=base[outputs],
        feature_names=np.array(explained.names, object),
        output_names=output_names(model, len(base)),
        data=_cells(explained),
        coverage=coverage,
    )
