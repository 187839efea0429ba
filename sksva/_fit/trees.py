"""A few boosted trees tell where inputs shape the target. Their predictions are thrown away."""

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from .._columns.piecewise import Splits
from .._data.rows import spaced

N_TREES, N_LEAVES, RATE = 40, 8, 0.2
N_PROBES, MAX_CURVED = 6, 60
SMOOTH = 1e-3  # of the variance: curves that leave less have the whole target
MAX_CELLS, MIN_ROWS = 300_000, 2000


def tree_splits(
    X: np.ndarray, scores: np.ndarray, seed: int, n_trees: int = N_TREES, trust: float = 1.0
) -> Splits:
    """Return the trees' splits, and the fall in the scores' squared error that each brings.

    Each tree grows on half of the rows and is judged on the others, so noise gains nothing. It
    is judged with its values times ``trust``.
    """
    rows = spaced(len(X), max(MAX_CELLS // X.shape[1], MIN_ROWS))
    X, left = X[rows], scores[rows] - scores[rows].mean(axis=0)
    found, state = [], np.random.RandomState(seed % 2**32)
    for _ in range(n_trees):
        grown, held = np.split(state.permutation(len(X)), [len(X) // 2])
        model = DecisionTreeRegressor(
            max_leaf_nodes=N_LEAVES, min_samples_leaf=5, max_features=0.5, random_state=state
        )
        with config_context(skip_parameter_validation=True):
            tree = model.fit(X[grown], left[grown], check_input=False).tree_
        values, visits = tree.value[:, :, 0], tree.decision_path(X[held]).T
        # What each node's value saves on its rows, beside predicting zero.
        steps = trust * values
        saved = steps * (2 * (visits @ left[held]) - np.asarray(visits.sum(axis=1)) * steps)
        saved, splits = saved.sum(axis=1), tree.children_left >= 0
        gained = saved[tree.children_left] + saved[tree.children_right] - saved
        inputs = X[:, tree.feature[splits]]
        below = np.where(inputs <= tree.threshold[splits], inputs, -np.inf).argmax(axis=0)
        found.append((tree.feature[splits], rows[below], gained[splits]))
        left -= RATE * values[tree.apply(X)]
    return Splits(*map(np.concatenate, zip(*found, strict=True)))


def bends(X: np.ndarray, versions: list[np.ndarray], seed: int) -> bool:
    """Tell whether trees find anything that smooth curves leave, in a target's straightest form."""
    some = X[:200]
    many_valued = np.flatnonzero(
        ((some > some.min(axis=0)) & (some < some.max(axis=0))).any(axis=0)
    )
    curve = np.tanh(X[:, many_valued[:MAX_CURVED]] / 2)
    design = np.column_stack([X, curve, curve**2, curve**3, np.ones(len(X), np.float32)])
    design = design.astype(np.float64)
    gram, identity = design.T @ design, np.eye(design.shape[1])

    def left(ridge: float) -> np.ndarray:
        fits = (design @ np.linalg.solve(gram + ridge * identity, design.T @ y) for y in versions)
        errors = (
            (y - fit) / (y.std(axis=0) + 1e-30) for y, fit in zip(versions, fits, strict=True)
        )
        return min(errors, key=np.var)

    # A target can lie in small differences of related inputs, which a ridge hides and ramps blur.
    if left(1e-6).var() < SMOOTH * max(1 - design.shape[1] / len(X), 0) ** 2:
        return False
    return bool(tree_splits(X, left(0.1), seed, N_PROBES, 0.5).gains.sum() > 0)
