"""Displays of a regressor's intervals."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import is_classifier

from .._columns.cells import Cells
from .._estimator.validation import check_weights
from .._estimator.workflow import predict_dist
from .._predictive.base import make_rng
from ._base import LABELLED, Display, legend, plain


def _regression_distribution(model: Any, X: Any) -> Any:
    if is_classifier(model):
        raise TypeError("This display is for regressors. For a classifier, use CalibrationDisplay.")
    return predict_dist(model, X)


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


class PredictionBandDisplay(Display):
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
        places = np.array(list(map(plain, self.x))) if has_levels else self.x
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
        ax.set(xlabel=plain(self.xlabel), ylabel="Target")
        legend(ax)


class IntervalCalibrationDisplay(Display):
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
        ax.plot(self.nominal, self.observed, marker=".", label=plain(self.name), gid=LABELLED)
        ax.set(xlabel="Nominal coverage", ylabel="Observed coverage", aspect="equal")
        legend(ax)
