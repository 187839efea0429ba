"""Scores of predictive distributions.

The three scorers are objects to pass as ``scoring=``. Greater is better. They see
through the same wrappers as :func:`sksva.predict_dist`, and use sample weights whether
metadata routing is on or off. They also take ``exposure``, and the log-likelihood takes
``y_upper``. A search passes those two on only with metadata routing.
"""

from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from ._estimator.target_checks import warn_if_censored
from ._estimator.validation import check_weights
from ._estimator.workflow import innermost, predict_dist
from ._predictive.regression import RegressionDistribution

__all__ = [
    "interval_coverage",
    "log_likelihood_scorer",
    "neg_crps_scorer",
    "neg_interval_score_scorer",
]
_METADATA = ("sample_weight", "exposure", "y_upper")


def _average(scores: np.ndarray, sample_weight: Any) -> float:
    """Average over targets, then over rows. A row of weight zero may score anything."""
    scores = scores.reshape(len(scores), -1).mean(axis=1)
    weight = check_weights(sample_weight, len(scores))
    return float(np.average(np.where(weight > 0, scores, 0), weights=weight))


def _regression_targets(distribution: Any, y: Any) -> np.ndarray:
    if not isinstance(distribution, RegressionDistribution):
        raise TypeError("This score is for regressors. Use log_likelihood_scorer for a classifier.")
    return distribution._observed(y)


def _neg_crps(distribution: Any, y: Any) -> np.ndarray:
    y = _regression_targets(distribution, y)
    return -distribution._crps(y)


def _neg_interval_score(distribution: Any, y: Any) -> np.ndarray:
    """Return minus the 90% interval's width, and 20 times the distance outside it."""
    y = _regression_targets(distribution, y)
    return -20 * (distribution._pinball(y, 0.05) + distribution._pinball(y, 0.95))


class _Scorer:
    """Without a ``score`` of exact targets, it is the log-likelihood."""

    def __init__(self, name: str, score: Callable[[Any, Any], np.ndarray] | None, doc: str) -> None:
        self._name, self._score, self.__doc__ = name, score, doc
        self._requests: dict[str, Any] = {}

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        y_upper: Any = None,
    ) -> float:
        distribution = predict_dist(estimator, X, exposure=exposure)
        if y_upper is None:
            warn_if_censored(innermost(estimator))
        if self._score is None:
            ends = (y,) if y_upper is None else (y, y_upper)
            return _average(distribution.log_prob(*ends), sample_weight)
        if y_upper is not None and not np.array_equal(np.ravel(y_upper), np.ravel(y)):
            raise ValueError(f"{self._name} needs exact targets. Use log_likelihood_scorer.")
        return _average(self._score(distribution, y), sample_weight)

    def __repr__(self) -> str:
        return f"{__name__}.{self._name}"

    def __reduce__(self) -> Any:
        # A pickled search then names only the public object.
        if self is globals()[self._name]:
            return self._name
        return methodcaller("set_score_request", **self._requests), (globals()[self._name],)

    def set_score_request(self, **requests: bool | str | None) -> "_Scorer":
        """Return a scorer that asks for metadata so: True, False, None or an alias for each.

        This one is shared by all who import it, and stays as it is.
        """
        if unknown := set(requests) - set(_METADATA):
            raise TypeError(f"{self._name} takes {list(_METADATA)}; got {sorted(unknown)}.")
        scorer = _Scorer(self._name, self._score, self.__doc__ or "")
        scorer._requests = self._requests | requests
        scorer.get_metadata_routing()  # which refuses a bad alias
        return scorer

    def _accept_sample_weight(self) -> bool:
        # With routing off, a search asks this of each scorer in a dict.
        return True

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=self._name)
        for name in _METADATA:
            request.score.add_request(param=name, alias=self._requests.get(name, True))
        return request


log_likelihood_scorer = _Scorer(
    "log_likelihood_scorer",
    None,
    "The mean log density of the targets, or log probability of the labels.",
)
neg_crps_scorer = _Scorer(
    "neg_crps_scorer",
    _neg_crps,
    "Minus the mean continuous ranked probability score, in the target's units.",
)
neg_interval_score_scorer = _Scorer(
    "neg_interval_score_scorer",
    _neg_interval_score,
    "Minus the mean interval score of central 90% intervals, in the target's units.",
)


def interval_coverage(y: Any, intervals: Any, *, sample_weight: Any = None) -> float:
    """Return the share of targets that lie in their intervals.

    This is no scorer, because a search would use it to pick the widest intervals.

    Parameters
    ----------
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The targets.
    intervals : array-like of shape (n_samples, 2) or (n_samples, n_targets, 2)
        Lower and upper ends, which count as inside.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    float
        The coverage.

    Examples
    --------
    >>> from sksva.metrics import interval_coverage
    >>> interval_coverage([1.0, 5.0], [[0.0, 2.0], [0.0, 2.0]])
    0.5
    """
    y, intervals = np.asarray(y, np.float64), np.asarray(intervals, np.float64)
    if y.shape[1:] == (1,) and intervals.ndim == 2:
        y = y[:, 0]
    if intervals.shape != (*y.shape, 2) or not y.ndim:
        raise ValueError(
            f"intervals must have shape {(*y.shape, 2)}, a pair for each target; "
            f"got {intervals.shape}."
        )
    if np.isnan(y).any() or np.isnan(intervals).any():
        raise ValueError("y or intervals contains NaN. Drop those rows first.")
    return _average((intervals[..., 0] <= y) & (y <= intervals[..., 1]), sample_weight)
