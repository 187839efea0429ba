"""Displays in scikit-learn's style. They need matplotlib, the ``plot`` extra."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from . import inspection
from ._columns.cells import Cells
from ._estimator.validation import check_weights
from ._predictive.base import make_rng
from ._workflow import inner_model, predict_dist

__all__ = [
    "ChainTraceDisplay",
    "GrowthHistoryDisplay",
    "ImportanceDisplay",
    "IntervalCalibrationDisplay",
    "PartialDependenceDisplay",
    "PredictionBandDisplay",
]

_LABELLED = "sksva-labelled"  # marks what is drawn with the user's text as its label


def _fitted_attribute(model: Any, name: str, needs: str) -> Any:
    """Return the estimator inside any wrappers, which must have an attribute."""
    while (inner := inner_model(model)) is not None:
        model = inner
    check_is_fitted(model)
    if not hasattr(model, name):
        raise TypeError(f"This display needs {needs}; got {type(model).__name__}.")
    return model


def _regression_distribution(model: Any, X: Any) -> Any:
    if is_classifier(model):
        raise TypeError("This display is for regressors. For a classifier, use CalibrationDisplay.")
    return predict_dist(model, X)


def _plain(text: Any) -> str:
    """Return the user's text as matplotlib will show it, and not take it for mathematics."""
    return str(text).replace("$", r"\$")


def _column(X: Any, feature: int | str) -> tuple[Cells, str]:
    """Return one of the user's columns, by name or position, and its label."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        name = feature if isinstance(feature, str) else frame.columns[feature]
        return Cells.of(frame.get_column(name)), str(name)
    return Cells("", np.asarray(X)[:, int(feature)]), f"Feature {feature}"


def _positions(cells: Cells) -> np.ndarray:
    """Return a column as an axis can take it: as numbers, as times, or as text."""
    kind, (distinct, places) = cells.kind, cells.distinct
    if cells.is_category or kind == "text":
        return np.array([*map(str, distinct), "(missing)"])[places]
    if kind != "time":
        return cells.as_numbers(kind or "number")
    return cells.as_times()


def _legend(ax: Any) -> None:
    """Draw a legend that also has the labels which start with an underscore."""
    own = [part for part in (*ax.lines, *ax.collections) if part.get_gid() == _LABELLED]
    handles = list(dict.fromkeys([*ax.get_legend_handles_labels()[0], *own]))
    legend = ax.legend(handles, ["label"] * len(handles))
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())


class _Display:
    def _draw(self, ax: Any) -> None:
        raise NotImplementedError

    def plot(self, ax: Any = None) -> Self:
        """Draw the display, and set ``ax_`` and ``figure_``.

        Parameters
        ----------
        ax : matplotlib axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display.
        """
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError("Displays need matplotlib: pip install matplotlib") from error
            _, ax = pyplot.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        return self


class PredictionBandDisplay(_Display):
    """A regressor's mean and intervals along one feature.

    Parameters
    ----------
    x : ndarray of shape (n_samples,)
        The horizontal positions.
    mean : ndarray of shape (n_samples,)
        The predictions.
    intervals : dict of float to ndarray of shape (n_samples, 2)
        The intervals for each coverage.
    y : ndarray of shape (n_samples,), default=None
        Observations to show.
    xlabel : str, default="Feature"
        The horizontal axis's label.
    """

    def __init__(
        self,
        *,
        x: np.ndarray,
        mean: np.ndarray,
        intervals: dict[float, np.ndarray],
        y: np.ndarray | None = None,
        xlabel: str = "Feature",
    ) -> None:
        self.x, self.mean, self.intervals, self.y, self.xlabel = (x, mean, intervals, y, xlabel)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        feature: int | str | None = None,
        target: int = 0,
        coverage: float | Sequence[float] = (0.5, 0.9),
        ax: Any = None,
    ) -> Self:
        """Predict and draw.

        Parameters
        ----------
        estimator : estimator
            A fitted regressor, as :func:`sksva.predict_dist` takes it.
        X : array-like of shape (n_samples, n_features)
            The rows to predict.
        y : array-like, default=None
            Their targets, to show as points.
        feature : int or str, default=None
            The column for the horizontal axis. None takes the only column, or with
            several sorts the rows by their prediction.
        target : int, default=0
            Which of several targets to show.
        coverage : float or sequence of float, default=(0.5, 0.9)
            The intervals to shade.
        ax : matplotlib axes, default=None
            Where to draw.

        Returns
        -------
        PredictionBandDisplay
            The display.
        """
        distribution = _regression_distribution(estimator, X)
        mean, n_rows = distribution._mean()[:, target], len(distribution)
        if feature is None and np.shape(X)[1:] != (1,):
            x, xlabel = np.argsort(np.argsort(mean)), "Rows, sorted by prediction"
        else:
            cells, xlabel = _column(X, feature or 0)
            x = _positions(cells)
        intervals = {
            level: distribution.interval(level).reshape(n_rows, -1, 2)[:, target]
            for level in np.atleast_1d(coverage).tolist()
        }
        y = None if y is None else distribution._observed(y)[:, target]
        return cls(x=x, mean=mean, intervals=intervals, y=y, xlabel=xlabel).plot(ax)

    def _draw(self, ax: Any) -> None:
        order = np.argsort(self.x)
        has_levels = self.x.dtype.kind in "OU"
        places = np.array(list(map(_plain, self.x))) if has_levels else self.x
        x = places[order]
        (line,) = ax.plot(x, self.mean[order], label="Mean")
        for depth, level in enumerate(sorted(self.intervals, reverse=True), start=1):
            ax.fill_between(
                x,
                *self.intervals[level][order].T,
                color=line.get_color(),
                alpha=min(0.17 * depth, 0.6),
                linewidth=0,
                label=f"{level:.0%} interval",
            )
        if self.y is not None:
            ax.scatter(places, self.y, s=8, color="black", label="Observed")
        ax.set(xlabel=_plain(self.xlabel), ylabel="Target")
        ax.legend()


class IntervalCalibrationDisplay(_Display):
    """The coverage that a regressor's intervals reach, against what they promise.

    Parameters
    ----------
    nominal : ndarray of shape (n_levels,)
        The promised coverages.
    observed : ndarray of shape (n_levels,)
        The shares of targets inside those intervals.
    name : str, default="Model"
        The curve's label.
    """

    def __init__(self, *, nominal: np.ndarray, observed: np.ndarray, name: str = "Model") -> None:
        self.nominal, self.observed, self.name = nominal, observed, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Predict and draw. Counts use the randomised probability integral transform.

        Parameters
        ----------
        estimator : estimator
            A fitted regressor, as :func:`sksva.predict_dist` takes it.
        X : array-like of shape (n_samples, n_features)
            Rows that it was not trained on.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        name : str, default=None
            The curve's label. None takes the estimator's class name.
        ax : matplotlib axes, default=None
            Where to draw.

        Returns
        -------
        IntervalCalibrationDisplay
            The display.
        """
        distribution = _regression_distribution(estimator, X)
        y = distribution._observed(y)
        levels = distribution._cdf(y)
        if (atoms := distribution._is_atom(y)).any():
            below = distribution._cdf(y - atoms * 1e-6 * np.maximum(np.abs(y), 1))
            levels = make_rng(0).uniform(np.minimum(below, levels), levels)
        nominal, weight = np.linspace(0, 1, 21), check_weights(sample_weight, len(y))
        inside = (np.abs(2 * levels - 1)[..., None] <= nominal).mean(axis=1)
        observed = np.average(inside, axis=0, weights=weight)
        return cls(nominal=nominal, observed=observed, name=name or type(estimator).__name__).plot(
            ax
        )

    def _draw(self, ax: Any) -> None:
        if not any(line.get_label() == "Ideal" for line in ax.lines):
            ax.plot([0, 1], [0, 1], ":", color="black", label="Ideal")
        ax.plot(self.nominal, self.observed, marker=".", label=_plain(self.name), gid=_LABELLED)
        ax.set(xlabel="Nominal coverage", ylabel="Observed coverage", aspect="equal")
        _legend(ax)


class GrowthHistoryDisplay(_Display):
    """Each layer's width during training, with rejected proposals and removals marked.

    Parameters
    ----------
    sizes : ndarray of shape (n_passes, n_layers)
        The widths in each pass.
    decisions : dict of ndarray
        A ``growth_history_``.
    """

    def __init__(self, *, sizes: np.ndarray, decisions: dict[str, np.ndarray]) -> None:
        self.sizes, self.decisions = sizes, decisions

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw a fitted estimator's growth.

        Parameters
        ----------
        estimator : estimator
            A fitted growing estimator, perhaps inside wrappers.
        ax : matplotlib axes, default=None
            Where to draw.

        Returns
        -------
        GrowthHistoryDisplay
            The display.
        """
        model = _fitted_attribute(estimator, "growth_history_", "a growing estimator")
        return cls(
            sizes=model.history_["hidden_layer_sizes"], decisions=model.growth_history_
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        passes, decisions = np.arange(1, len(self.sizes) + 1), self.decisions
        for layer, widths in enumerate(self.sizes.T, start=1):
            ax.step(passes, widths, label=f"Layer {layer}")
        for action, marker, label in (("reject", "x", "Rejected"), ("remove", "v", "Pruned")):
            chosen = decisions["action"] == action
            if chosen.any():
                when = decisions["iteration"][chosen]
                widths = self.sizes[when - 1, decisions["layer"][chosen]]
                ax.scatter(when, widths, marker=marker, color="black", zorder=3, label=label)
        ax.set(xlabel="Pass", ylabel="Hidden units", ylim=(0, None))
        ax.legend()


class ChainTraceDisplay(_Display):
    """One quantity along each of a sampler's chains.

    Parameters
    ----------
    traces : ndarray of shape (n_chains, n_draws)
        The quantity at each draw.
    ylabel : str, default="Value"
        Its name.
    """

    def __init__(self, *, traces: np.ndarray, ylabel: str = "Value") -> None:
        self.traces, self.ylabel = traces, ylabel

    @classmethod
    def from_estimator(cls, estimator: Any, *, quantity: str = "loss", ax: Any = None) -> Self:
        """Draw a fitted sampler's traces.

        Parameters
        ----------
        estimator : estimator
            A fitted sampling estimator, perhaps inside wrappers.
        quantity : {"loss", "prediction"}, default="loss"
            The entry of ``history_`` to draw.
        ax : matplotlib axes, default=None
            Where to draw.

        Returns
        -------
        ChainTraceDisplay
            The display.
        """
        history = _fitted_attribute(estimator, "diagnostics_", "a sampling estimator").history_
        if quantity not in history:
            raise ValueError(f"quantity must be one of {list(history)}; got {quantity!r}.")
        return cls(traces=history[quantity], ylabel=quantity.capitalize()).plot(ax)

    def _draw(self, ax: Any) -> None:
        for number, trace in enumerate(self.traces, start=1):
            ax.plot(np.arange(1, len(trace) + 1), trace, linewidth=1, label=f"Chain {number}")
        ax.set(xlabel="Draw", ylabel=_plain(self.ylabel))
        ax.legend()


class ImportanceDisplay(_Display):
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
        ax.set_yticks(range(len(order)), list(map(_plain, result.feature_names[order])))
        ax.set(xlabel=f"Effect, with its {result.coverage:.0%} interval")
        ax.legend()


class PartialDependenceDisplay(_Display):
    """The average prediction along one column, with a band for the posterior's doubt.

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
        names, has_levels = list(map(_plain, result.feature_names)), grid.dtype.kind not in "iufM"
        x = np.arange(len(grid)) if has_levels else grid
        labels = [f"{result.coverage:.0%} interval"]
        if others:
            labels = [f"{names[1]} = {_plain(value)}" for value in others[0]]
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
                gid=_LABELLED,
            )
        if has_levels:
            ax.set_xticks(x, list(map(_plain, grid)), rotation=30, ha="right")
        ax.set(xlabel=names[0], ylabel="Average prediction")
        _legend(ax)
