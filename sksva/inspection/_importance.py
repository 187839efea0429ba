"""Each column's effect on the prediction and on the noise."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from .._data.rows import spaced
from .._predictive.base import check_coverage, make_rng
from ._draws import central, function_draws, output_names, warning_once
from ._tables import Table


def _effect(changes: np.ndarray) -> np.ndarray:
    """Return each draw's change along the mean change, so that uncertainty is no effect."""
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
        for the noise's std, or a classifier's entropy. Several targets or classes are pooled, and
        ``output`` names what was measured.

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
    table, rng = Table(X), make_rng(random_state)
    rows, seed, effects = spaced(table.n_rows, max_rows), int(rng.integers(2**32)), []
    with warning_once():
        usual, shuffled = (
            function_draws(model, table.rows(rows, {}), n_draws, seed),
            rng.permutation(rows),
        )
        for position in range(len(table.names)):
            moved = function_draws(model, table.rows(rows, {position: shuffled}), n_draws, seed)
            changes = (after - before for after, before in zip(moved, usual, strict=True))
            effects.append(list(map(_effect, changes)))
    found = Bunch(feature_names=np.array(table.names, object), coverage=coverage)
    names = output_names(model, usual.mean.shape[1])
    is_one = len(names) == 1 or (len(names) == 2 and "of class" in names[0])
    found.output = (
        names[-1] if is_one else "probabilities" if is_classifier(model) else "predictions"
    )
    for name, draws in zip(("prediction", "noise"), np.swapaxes(effects, 0, 1), strict=True):
        found[name], found[f"{name}_draws"] = draws.mean(axis=-1), draws
        found[f"{name}_interval"] = central(draws, coverage)
    return found
