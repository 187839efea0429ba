"""The average prediction along one or two columns."""

import numbers
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._columns.cells import Cells
from .._data.rows import spaced
from .._predictive.base import check_coverage, make_rng
from ._draws import central, function_draws, output_names, warning_once
from ._tables import Table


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
        ``(n_outputs, *grid)`` with an output for each target or class, as in ``output_names``;
        ``draws``, with an axis of ``n_draws`` curves; and ``interval``, with a further axis of
        two.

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
    table, seed = Table(X), int(make_rng(random_state).integers(2**32))
    features = [features] if isinstance(features, str | numbers.Integral) else list(features)
    positions, rows = list(map(table.position, features)), spaced(table.n_rows, max_rows)
    if not 1 <= len(set(positions)) == len(positions) <= 2:
        raise ValueError(f"features must name one or two different columns; got {features!r}.")
    columns = list(map(table.column, positions))
    grids, curves = [_grid(column, grid_resolution) for column in columns], []
    with warning_once():
        for point in np.ndindex(*map(len, grids)):
            held = (np.full(len(rows), grid[n]) for grid, n in zip(grids, point, strict=True))
            moved = table.rows(rows, dict(zip(positions, held, strict=True)))
            curves.append(function_draws(model, moved, n_draws, seed).mean.mean(axis=0))
    draws = np.stack(curves, axis=1).reshape(-1, *map(len, grids), n_draws)
    return Bunch(
        feature_names=[table.names[position] for position in positions],
        grid_values=[_shown(column)[grid] for column, grid in zip(columns, grids, strict=True)],
        average=draws.mean(axis=-1),
        output_names=output_names(model, len(draws)),
        draws=draws,
        interval=central(draws, coverage),
        coverage=coverage,
    )
