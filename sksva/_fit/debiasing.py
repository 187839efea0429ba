"""Takes the shrinkage out of each input's average slope.

A prior that helps to predict also pulls a weak effect towards zero. So a line is fitted to the
residuals, by least squares. Means then add up within each common level too. The slopes of
a few groups are among its features.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows
from .._likelihoods import Likelihood
from .._terms.base import Query, Term
from .._terms.levels import Levels
from .._terms.line import ResidualLine
from .before_network import DenseFit

# A ridge bounds what chance can cost. It halves the slopes when inputs / rows reaches this.
CROWDED = 0.3
FIRST_SEED = 100  # of the pairs' draws, beyond those of the random effects


class Features(NamedTuple):
    """The line's features: some inputs, and one for each group of each fixed pair."""

    likelihood: Likelihood
    positions: np.ndarray
    pairs: list[Levels]  # with no effects yet

    @classmethod
    def of(cls, dense: DenseFit, rows: Rows) -> "Features":
        """Return the features of the dense blocks' line, and of the groups that some rows have."""
        likelihood, pairs = dense.likelihood, []
        for number, effect in enumerate(dense.fixed_pairs):
            keys, design = effect.design(Query(rows.columns, rows.X, likelihood))
            variances = 1 / (dense.solved.curvature.mean() * design.power(2).sum(axis=0) + 1)
            blank = keys, np.zeros((len(keys), likelihood.n_targets)), variances, 0.0
            levels = Levels(effect.key, *blank, seed=FIRST_SEED + number, along=effect.along)
            pairs.append(levels.only(np.bincount(design.indices) >= levels.fewest_rows))
        return cls(likelihood, dense.blocks[0].positions, pairs)

    def __call__(self, rows: Rows) -> np.ndarray:
        """Return some rows' features."""
        query = Query(rows.columns, rows.X, self.likelihood)
        of_pairs = ((p.key(query.X)[:, None] == p.keys) * p.feature(query) for p in self.pairs)
        return np.hstack([rows.X[:, self.positions], *of_pairs], dtype=np.float64)

    def terms(self, line: np.ndarray, n_inputs: int) -> list[Term]:
        """Return the terms that a line of ``residual_lines`` stands for."""
        sizes = np.cumsum([len(self.positions), *(len(pair.keys) for pair in self.pairs)])
        (of_inputs, *of_pairs, (shift,)), slopes = (
            np.split(line, sizes),
            np.zeros((n_inputs, line.shape[1])),
        )
        slopes[self.positions] = of_inputs
        terms: list[Term] = [ResidualLine(shift, slopes)]
        for pair, means in zip(self.pairs, of_pairs, strict=True):
            prior = float(np.mean(means**2) + pair.variances.mean())
            terms.append(replace(pair, means=means, prior=prior))
        return terms


def residual_lines(
    likelihood: Likelihood,
    x: np.ndarray,
    count: float,
    fits: list[tuple[np.ndarray, np.ndarray]],
) -> list[np.ndarray]:
    """Return a line for each model, shaped (features + 1, targets) with its constant last.

    Parameters
    ----------
    x : shape (rows, features)
    count
        The rows' total weight.
    fits
        Each model's working residuals and their weights, shaped (rows, targets). All have about
        the weights of the last, apart from rows that they leave out.
    """
    (errors, weight), usual = map(np.hstack, zip(*fits, strict=True)), fits[-1][1].mean(axis=1)
    x = x - (centre := usual @ x / usual.sum())
    gram = (x.T * usual) @ x / usual.sum()
    if likelihood.classifies:  # a row that is sure of its class says little
        count = min(count, 4 * usual.sum())
    gram += np.diag(gram.diagonal() * len(gram) / (CROWDED * count) + 1e-12)
    weight = weight / weight.sum(axis=0)
    pulls = weight * (errors - (weight * errors).sum(axis=0))
    slopes = np.linalg.solve(gram, x.T @ pulls)
    if likelihood.is_softmax:  # a class that is unsure of other rows has a curvature of its own
        shared = gram.diagonal()[:, None]
        slopes *= shared / np.maximum(shared, (x**2).T @ weight)
    lines = np.vstack([slopes, -centre @ slopes])
    # Each class's step ignores that the others make theirs.
    return np.hsplit(lines * (1 - likelihood.is_softmax / likelihood.n_targets), len(fits))
