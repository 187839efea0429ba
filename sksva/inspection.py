"""What drives a model's prediction and its noise, with the posterior's doubt about that.

Both functions go by the user's own columns, and see through the same wrappers as
:func:`sksva.predict_dist`. :mod:`sksva.plotting` draws their results.
"""

import numbers
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from ._columns.cells import Cells
from ._columns.schema import as_table
from ._data.rows import spaced
from ._functions import Drawn
from ._predictive.base import check_coverage, make_rng
from ._workflow import unwrapped

__all__ = ["importance", "partial_dependence"]

_MAX_COLUMNS = 2000


class _Table:
    """Some of the user's rows, whose cells can be moved between rows without changing type."""

    def __init__(self, X: Any) -> None:
        if np.shape(X)[1:] > (_MAX_COLUMNS,):
            raise ValueError(f"X has {np.shape(X)[1]:,} columns; the limit is {_MAX_COLUMNS:,}.")
        self._sparse = sparse.issparse(X)
        self._all = sparse.csr_array(X) if self._sparse else as_table(X)
        if self._all is None:
            self._all = as_table(np.array(X, object if np.asarray(X).dtype.kind == "U" else None))
        if self._all is None or 0 in self._all.shape:
            raise ValueError(f"X must be a table with rows and columns; got shape {np.shape(X)}.")
        self._framed, self.n_rows = isinstance(self._all, nw.DataFrame), self._all.shape[0]
        self.names = list(getattr(self._all, "columns", range(self._all.shape[1])))

    def position(self, feature: Any) -> int:
        if isinstance(feature, str) and feature in self.names:
            return self.names.index(feature)
        if isinstance(feature, numbers.Integral) and 0 <= int(feature) < len(self.names):
            return int(feature)
        raise ValueError(
            f"features has {feature!r}, which is no name or position of a column of X."
        )

    def column(self, position: int) -> Cells:
        if self._framed:
            return Cells.of(self._all.get_column(self.names[position]))
        values = self._all[:, [position]]
        return Cells("", (values.toarray() if self._sparse else values)[:, 0])

    def rows(self, rows: np.ndarray, sources: dict[int, np.ndarray]) -> Any:
        """Return some rows, with the cells of some columns taken from other rows."""
        if self._framed:
            names = {self.names[position]: source for position, source in sources.items()}
            moved = (self._all.get_column(name)[source] for name, source in names.items())
            return self._all[rows].with_columns(*moved).to_native()
        part = self._all[rows].toarray() if self._sparse else self._all[rows]
        for position, source in sources.items():
            part[:, position] = self.column(position).values[source]
        return sparse.csr_array(part) if self._sparse else part


def _draws(model: Any, X: Any, n_draws: int, seed: int) -> Drawn:
    model, X, transformers = unwrapped(model, X)
    mean, noise = model._drawn(X, n_draws, seed)
    for transformer in transformers:
        points = np.moveaxis(np.stack([mean, mean - noise / 100, mean + noise / 100]), 2, -1)
        mapped = transformer.inverse_transform(points.reshape(-1, points.shape[-1]))
        mean, below, above = np.moveaxis(np.reshape(mapped, points.shape), -1, 2)
        noise = 50 * np.abs(above - below)
    return Drawn(mean, noise)


@contextmanager
def _warning_once() -> Iterator[None]:
    """Let each warning about the rows through once, however often they are predicted."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for item in {str(item.message): item for item in caught}.values():
        warnings.warn_explicit(item.message, item.category, item.filename, item.lineno)


def _interval(draws: np.ndarray, coverage: float) -> np.ndarray:
    return np.moveaxis(np.quantile(draws, [(1 - coverage) / 2, (1 + coverage) / 2], axis=-1), 0, -1)


def _effect(changes: np.ndarray) -> np.ndarray:
    """Return each draw's change along the mean change, so that doubt does not count as effect."""
    changes = changes.reshape(-1, changes.shape[-1])
    mean = changes.mean(axis=1)
    return np.maximum(mean @ changes, 0) / (np.sqrt(2 * len(mean) * (mean @ mean)) + 1e-300)


def importance(
    model: Any,
    X: Any,
    *,
    coverage: float = 0.9,
    n_draws: int = 100,
    max_rows: int = 500,
    random_state: Any = 0,
) -> Bunch:
    """Measure each column's effect on the prediction and on the noise.

    The effect is the root mean square change when the column is shuffled, over the root of two.
    For a column that acts on its own, that is the standard deviation of its part of the function.
    Shuffling makes unlikely rows of columns that go together, and each of those gets a share.

    Parameters
    ----------
    model : estimator
        A fitted model, as :func:`sksva.predict_dist` takes it.
    X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        Typical rows, of at most 2,000 columns. No targets are needed.
    coverage : float, default=0.9
        The posterior probability of the intervals.
    n_draws : int, default=100
        The number of functions drawn from the posterior.
    max_rows : int, default=500
        The most rows to use, evenly spaced.
    random_state : int, NumPy generator or None, default=0
        The seed of the draws and the shuffles.

    Returns
    -------
    Bunch
        ``feature_names``; ``prediction``, each column's mean effect, in the target's units or in
        probability; ``prediction_interval``, shaped (n_features, 2); and ``prediction_draws``,
        shaped (n_features, n_draws). ``noise``, ``noise_interval`` and ``noise_draws`` are the same
        for the noise's std, or a classifier's entropy. Several targets or classes are pooled.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> import sksva
    >>> X, y = make_friedman1(500, noise=0.5, random_state=0)
    >>> found = sksva.inspection.importance(sksva.PBPRegressor(random_state=0).fit(X, y), X)
    >>> sorted(found.prediction.argsort()[-5:].tolist())
    [0, 1, 2, 3, 4]
    """
    check_coverage(coverage)
    table, rng = _Table(X), make_rng(random_state)
    rows, seed, effects = spaced(table.n_rows, max_rows), int(rng.integers(2**32)), []
    with _warning_once():
        usual, shuffled = _draws(model, table.rows(rows, {}), n_draws, seed), rng.permutation(rows)
        for position in range(len(table.names)):
            moved = _draws(model, table.rows(rows, {position: shuffled}), n_draws, seed)
            changes = (after - before for after, before in zip(moved, usual, strict=True))
            effects.append(list(map(_effect, changes)))
    found = Bunch(feature_names=np.array(table.names, object), coverage=coverage)
    for name, draws in zip(("prediction", "noise"), np.swapaxes(effects, 0, 1), strict=True):
        found[name], found[f"{name}_draws"] = draws.mean(axis=-1), draws
        found[f"{name}_interval"] = _interval(draws, coverage)
    return found


def _grid(cells: Cells, resolution: int) -> np.ndarray:
    """Return rows whose cells make a grid: the commonest levels, or the central 90% of numbers."""
    distinct, places = cells.distinct
    if not distinct:
        raise ValueError(f"{cells.label or 'The column'} has only missing cells.")
    _, first, counts = np.unique(places, return_index=True, return_counts=True)
    first, counts = first[-len(distinct) :], counts[-len(distinct) :]
    if cells.is_category or cells.kind == "text":
        commonest = np.argsort(-counts, kind="stable")[:resolution]
        return first[sorted(commonest, key=lambda place: str(distinct[place]))]
    values = cells.as_numbers(str(cells.kind))
    order = first[np.argsort(values[first])]
    if len(order) <= resolution:
        return order
    low, high = np.nanquantile(values, [0.05, 0.95], method="nearest")
    if low == high:  # nearly always one value
        low, high = values[order[[0, -1]]]
    wanted = np.linspace(low, high, resolution)
    return order[np.unique(np.searchsorted(values[order], wanted).clip(max=len(order) - 1))]


def _shown(cells: Cells) -> np.ndarray:
    """Return a column's values, with times as their clock shows them."""
    return cells.as_times() if cells.kind == "time" and not cells.is_category else cells.values


def partial_dependence(
    model: Any,
    X: Any,
    features: Any,
    *,
    grid_resolution: int = 20,
    coverage: float = 0.9,
    n_draws: int = 100,
    max_rows: int = 200,
    random_state: Any = 0,
) -> Bunch:
    """Average each of the posterior's functions over some rows, with one or two columns held.

    Parameters
    ----------
    model : estimator
        A fitted model, as :func:`sksva.predict_dist` takes it.
    X : array-like, frame or sparse matrix of shape (n_samples, n_features)
        Typical rows, of at most 2,000 columns.
    features : int, str, or a list of one or two
        The names or positions of the columns.
    grid_resolution : int, default=20
        The most values of a column. They are cells of ``X``: its commonest levels, or numbers or
        times that are spread over its central 90%.
    coverage : float, default=0.9
        The posterior probability of the intervals.
    n_draws : int, default=100
        The number of functions drawn from the posterior.
    max_rows : int, default=200
        The most rows to average over, evenly spaced.
    random_state : int, NumPy generator or None, default=0
        The seed of the draws.

    Returns
    -------
    Bunch
        ``feature_names`` and ``grid_values``, with an entry for each column; ``average``, shaped
        ``(n_outputs, *grid)`` with an output for each target or class; ``draws``, with an axis
        of ``n_draws`` curves; and ``interval``, with a further axis of two.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import sksva
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sksva.PBPRegressor(random_state=0).fit(X, y)
    >>> sksva.inspection.partial_dependence(model, X, "sex").draws.shape
    (1, 2, 100)
    """
    check_coverage(coverage)
    table, seed = _Table(X), int(make_rng(random_state).integers(2**32))
    features = [features] if isinstance(features, str | numbers.Integral) else list(features)
    positions, rows = list(map(table.position, features)), spaced(table.n_rows, max_rows)
    if not 1 <= len(set(positions)) == len(positions) <= 2:
        raise ValueError(f"features must name one or two different columns; got {features!r}.")
    columns = list(map(table.column, positions))
    grids, curves = [_grid(column, grid_resolution) for column in columns], []
    with _warning_once():
        for point in np.ndindex(*map(len, grids)):
            held = (np.full(len(rows), grid[n]) for grid, n in zip(grids, point, strict=True))
            moved = table.rows(rows, dict(zip(positions, held, strict=True)))
            curves.append(_draws(model, moved, n_draws, seed).mean.mean(axis=0))
    draws = np.stack(curves, axis=1).reshape(-1, *map(len, grids), n_draws)
    return Bunch(
        feature_names=[table.names[position] for position in positions],
        grid_values=[_shown(column)[grid] for column, grid in zip(columns, grids, strict=True)],
        average=draws.mean(axis=-1),
        draws=draws,
        interval=_interval(draws, coverage),
        coverage=coverage,
    )
