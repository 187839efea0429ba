"""Displays of the results of ``sksva.inspection``."""

from typing import Any, Self

import numpy as np

from .. import inspection
from .._columns.levels import without_unit
from ..inspection._tables import Table
from ._base import LABELLED, Display, legend, plain


class ImportanceDisplay(Display):
    """The columns that most affect the prediction, and their effect on the noise.

    Parameters
    ----------
    result : Bunch
        What :func:`sksva.inspection.importance` returns.
    max_features : int, default=20
        The most columns to show.
    """

    def __init__(self, result: Any, *, max_features: int = 20) -> None:
        self.result, self.max_features = result, max_features

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, max_features: int = 20, ax: Any = None, **options: Any
    ) -> Self:
        """Measure and draw.

        Parameters
        ----------
        estimator : estimator
            A fitted model, as :func:`sksva.predict_dist` takes it.
        X : array-like of shape (n_samples, n_features)
            Typical rows.
        max_features : int, default=20
            The most columns to show.
        ax : matplotlib axes, default=None
            Where to draw.
        **options : dict
            Keywords for :func:`sksva.inspection.importance`.

        Returns
        -------
        ImportanceDisplay
            The display.
        """
        return cls(inspection.importance(estimator, X, **options), max_features=max_features).plot(
            ax
        )

    def _draw(self, ax: Any) -> None:
        result = self.result
        order = np.argsort(np.maximum(result.prediction, result.noise))[-self.max_features :]
        for name, shift in (("prediction", 0.2), ("noise", -0.2)):
            places = np.arange(len(order)) + shift
            ax.barh(places, result[name][order], 0.4, label=f"On the {name}")
            ax.hlines(places, *result[f"{name}_interval"][order].T, color="black")
        ax.set_yticks(range(len(order)), list(map(plain, result.feature_names[order])))
        ax.set(
            xlabel=plain(f"Effect on the {result.output}, with its {result.coverage:.0%} interval")
        )
        legend(ax)


class PartialDependenceDisplay(Display):
    """The average prediction along one column, with a band of epistemic uncertainty.

    Parameters
    ----------
    result : Bunch
        What :func:`sksva.inspection.partial_dependence` returns. A second column gives a curve
        for each of its values.
    target : int, default=-1
        Which target or class to show, by position.
    """

    def __init__(self, result: Any, *, target: int = -1) -> None:
        self.result, self.target = result, target

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        features: Any,
        *,
        target: int = -1,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Predict and draw.

        Parameters
        ----------
        estimator : estimator
            A fitted model, as :func:`sksva.predict_dist` takes it.
        X : array-like of shape (n_samples, n_features)
            Typical rows.
        features : int, str, or a list of one or two
            The names or positions of the columns.
        target : int, default=-1
            Which target or class to show, by position.
        ax : matplotlib axes, default=None
            Where to draw.
        **options : dict
            Keywords for :func:`sksva.inspection.partial_dependence`.

        Returns
        -------
        PartialDependenceDisplay
            The display.
        """
        result = inspection.partial_dependence(estimator, X, features, **options)
        return cls(result, target=target).plot(ax)

    def _draw(self, ax: Any) -> None:
        result, (grid, *others) = self.result, self.result.grid_values
        names, has_levels = list(map(plain, result.feature_names)), grid.dtype.kind not in "iufM"
        x = np.arange(len(grid)) if has_levels else grid
        labels = [f"{result.coverage:.0%} interval"]
        if others:
            labels = [f"{names[1]} = {plain(value)}" for value in others[0]]
        averages = result.average[self.target].reshape(len(grid), -1).T
        ends = result.interval[self.target].reshape(len(grid), -1, 2).transpose(1, 2, 0)
        for average, (low, high), label in zip(averages, ends, labels, strict=True):
            (line,) = ax.plot(x, average, "o" if has_levels else "-")
            band = ax.vlines if has_levels else ax.fill_between
            band(
                x,
                low,
                high,
                color=line.get_color(),
                alpha=0.3,
                linewidth=8 * has_levels,
                label=label,
                gid=LABELLED,
            )
        if has_levels:
            ax.set_xticks(x, list(map(plain, grid)), rotation=30, ha="right")
        ax.set(xlabel=names[0], ylabel=plain(f"Average {result.output_names[self.target]}"))
        legend(ax)


class AttributionDisplay(Display):
    """A waterfall from the base value to one row's prediction, with each column's interval.

    Parameters
    ----------
    result : Bunch
        What :func:`sksva.inspection.attributions` returns.
    row : int, default=0
        Which row to show, by position.
    target : int, default=-1
        Which target or class to show, by position.
    max_features : int, default=12
        The most columns to show. The others share one bar.
    """

    def __init__(
        self, result: Any, *, row: int = 0, target: int = -1, max_features: int = 12
    ) -> None:
        self.result, self.row, self.target, self.max_features = result, row, target, max_features

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        background: Any = None,
        *,
        row: int = 0,
        target: int = -1,
        max_features: int = 12,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Explain one row and draw.

        Parameters
        ----------
        estimator : estimator
            A fitted model, as :func:`sksva.predict_dist` takes it.
        X : array-like of shape (n_samples, n_features)
            Some rows.
        background : the same type as X, default=None
            Typical rows. None takes ``X``.
        row : int, default=0
            Which row of ``X`` to explain, by position.
        target : int, default=-1
            Which target or class to show, by position.
        max_features : int, default=12
            The most columns to show.
        ax : matplotlib axes, default=None
            Where to draw.
        **options : dict
            Keywords for :func:`sksva.inspection.attributions`.

        Returns
        -------
        AttributionDisplay
            The display.
        """
        table = Table(X)
        usual = X if background is None and table.n_rows > 1 else background
        one = table.rows(np.arange(table.n_rows)[[row]], {})
        result = inspection.attributions(estimator, one, usual, **options)
        return cls(result, target=target, max_features=max_features).plot(ax)

    def _draw(self, ax: Any) -> None:
        result, count = self.result, len(self.result.feature_names)
        values = result.attributions[self.row].reshape(count, -1)[:, self.target]
        ends = result.interval[self.row].reshape(count, -1, 2)[:, self.target] - values[:, None]
        base = np.ravel(result.base_value)[self.target]
        shown = np.argsort(np.abs(values))[-self.max_features :]
        cells = (
            f"{c:.4g}" if isinstance(c, float) else without_unit(str(c))
            for c in result.data[self.row, shown]
        )
        names = [
            plain(f"{name} = {cell[:30]}{'…' * (len(cell) > 30)}")
            for name, cell in zip(result.feature_names[shown], cells, strict=True)
        ]
        steps, ends = values[shown], ends[shown]
        if others := count - len(shown):
            names.insert(0, f"{others} other column{'s' * (others > 1)}")
            steps, ends = np.r_[values.sum() - steps.sum(), steps], np.r_[[[np.nan] * 2], ends]
        tips, places = base + np.cumsum(steps), np.arange(len(steps))
        ax.use_sticky_edges = False
        ax.barh(places, steps, 0.7, tips - steps, color=np.where(steps > 0, "C3", "C0"), alpha=0.8)
        ax.hlines(places, *(tips + ends.T), color="black", label=f"{result.coverage:.0%} interval")
        ax.axvline(base, color="0.6", linestyle=":", zorder=0, label=f"Base, {base:.4g}")
        ax.axvline(tips[-1], color="0.6", zorder=0, label=f"This row, {tips[-1]:.4g}")
        ax.set_yticks(places, names)
        name = result.output_names[self.target]
        ax.set(xlabel=plain(name[0].upper() + name[1:]))
        legend(ax)
