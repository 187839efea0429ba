"""What is fitted after the network, by held-out rows: the dense blocks' share, and the cells.

Each judge is a network that never saw some rows. It gets a direct layer of its own from the rows
that it did see, so the held-out rows show what the whole model does on new ones.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._data.rows import Rows, chunks, spaced
from .._engines.devices import CPU
from .._engines.parallel import shared_out
from .._likelihoods import Likelihood
from .._network.passes import affine
from .._predictive.posterior import Outputs, Posterior
from .._problem import Judged, Solution
from .before import DenseFit
from .cells import Cells, Grids, Scale, scales_of
from .copies import fit_copies
from .debiasing import residual_lines
from .layer import DirectLayer, combined, widened
from .levels import Levels
from .linear import Linear, features
from .loss import centre, imbalance, is_bent, residuals
from .weighing import Belief, weigh

SHARE, FACTOR = Belief(0.3, 10.0, 1.0), Belief(0.1, 8.0, 3.0)  # of the dense blocks; of a scale
FEW_ROWS, SURE = 100, 300.0  # on fewer, the dense blocks are believed to do all, ever more firmly
MAX_ROWS = 60_000  # in the cells
# What the cells may add to an output. A log mean's residual is only a tangent, which overshoots.
LIMIT, LOG_LIMIT = 30.0, 1.5


class _Model(NamedTuple):
    """A network and dense blocks that have seen the same rows."""

    likelihood: Likelihood
    posterior: Posterior
    linear: Linear

    def outputs(self, rows: Rows, share: float, mean: np.ndarray | None = None) -> Outputs:
        """Return both together. Given the dense blocks' ``mean``, it adds no variance of theirs."""
        spread = mean is None or (is_bent(self.likelihood) and not self.likelihood.classifies)
        network = self.posterior.of_rows(replace(rows, offset=None), CPU, spread)
        if mean is not None:
            return combined(network, share, share * mean).plus(rows.offset)
        mean, variance = self.linear.moments(rows.X.astype(np.float64), True)
        levels = 0 if rows.offset_variance is None else rows.offset_variance
        both = combined(network, share, share * mean)
        return widened(self.likelihood, both, share**2 * variance + levels).plus(rows.offset)


def _dense_means(models: list[_Model], x: np.ndarray) -> list[np.ndarray]:
    """Return each model's dense part. All have the same features."""
    blocks, weights = models[0].linear.blocks, np.hstack([own.linear.weights for own in models])
    parts = (
        features(blocks, x[part].astype(np.float64)) @ weights for part in chunks(x, len(weights))
    )
    return np.hsplit(np.vstack(list(parts)), len(models))


def kriging_weight(likelihood: Likelihood, weight: np.ndarray) -> np.ndarray:
    """Return residuals' weights as the cells take them: log odds have a scale of their own."""
    return weight if likelihood.classifies else weight / weight.mean(axis=0)


def _share_belief(n_rows: int) -> Belief:
    """Return the share's prior. On few rows, an exact posterior is likely to beat a network."""
    scarce = 1 / (1 + (n_rows / FEW_ROWS) ** 2)
    return SHARE._replace(mean=SHARE.mean + scarce, precision=SHARE.precision + SURE * scarce**2)


def _share(likelihood: Likelihood, models: list[_Model], held: list[Rows], n_rows: int) -> float:
    def parts(model: _Model, rows: Rows) -> tuple[Outputs, np.ndarray]:
        dense = model.linear.moments(rows.X.astype(np.float64), False)[0]
        return model.posterior.of_rows(rows, CPU), dense

    networks, dense = zip(*shared_out(parts, models, held), strict=True)
    network, rows = Outputs.stack(list(networks)), Rows.join(held)
    change = np.vstack(dense) - centre(likelihood, network)
    change += 0 if rows.offset is None else rows.offset
    return float(weigh(likelihood, network, change[None], rows, _share_belief(n_rows))[0])


def _cells(
    likelihood: Likelihood,
    grids: Grids,
    rows: Rows,
    fits: list[tuple[np.ndarray, np.ndarray]],
    judged: Judged,
    held: list[Rows],
) -> tuple[Cells, Judged]:
    """Krige each judge's residuals and, last, the whole model's. Held-out rows weigh the scales."""
    errors, weight = map(np.hstack, zip(*fits, strict=True))
    ends = np.cumsum([len(rows), *map(len, held)])

    def kriged(both: Scale) -> tuple[Scale, np.ndarray, np.ndarray]:
        scale = both._replace(members=both.members[: len(rows)])
        *own, last = np.split(scale.krige(errors, weight), len(fits), axis=1)
        found = (
            both.members[start:stop] @ (scale.members.T @ dual)
            for dual, (start, stop) in zip(own, pairwise(ends), strict=True)
        )
        return scale, np.vstack(list(found)), last

    every = scales_of(grids, np.vstack([rows.X, judged.rows.X]))
    scales, terms, duals = map(list, zip(*shared_out(kriged, every), strict=True))
    factors = weigh(likelihood, judged.outputs, np.array(terms), judged.rows, FACTOR)
    limit = LOG_LIMIT if likelihood.exponential else LIMIT
    cells = Cells.empty(grids, scales, factors, likelihood.n_targets, limit).plus(scales, duals)
    added = np.tensordot(factors, terms, 1).clip(-limit, limit)
    return cells, judged._replace(outputs=judged.outputs.plus(added))


def fit_after(
    data: Rows,
    X: np.ndarray | None,
    dense: DenseFit,
    levels: tuple[Levels, ...],
    solution: Solution,
    gains: np.ndarray,
    rng: np.random.Generator,
) -> tuple[DirectLayer, Judged | None]:
    """Return the layer, and the judges' outputs for their held-out rows once they have theirs.

    Without the user's columns ``X``, copies get no effects.
    """
    likelihood, judges = dense.likelihood, solution.judges
    whole = _Model(likelihood, solution.posterior, dense.on(dense.sample))
    layer = DirectLayer(
        (whole.linear,), SHARE.mean, dense.extrapolation(whole.linear, gains), levels
    )
    if not judges:
        return layer, None
    models = shared_out(lambda j: _Model(likelihood, j.posterior, dense.on(j.train)), judges)
    held = [judge.held for judge in judges]
    share = _share(likelihood, models, held, len(data))
    outputs = shared_out(lambda model, rows: model.outputs(rows, share), models, held)
    layer, judged = replace(layer, share=share), Judged(Rows.join(held), Outputs.stack(outputs))

    sample = spaced(len(data), MAX_ROWS)
    if (grids := Grids.draw(data.X, gains, rng)) is None:
        return layer, judged
    rows = data.take(sample)
    every, trained = [*models, whole], [*(judge.train for judge in judges), sample]

    def left(model: _Model, mean: np.ndarray, train: np.ndarray) -> tuple[Any, Any]:
        errors, weight = residuals(likelihood, own := model.outputs(rows, share, mean), rows)
        weight = kriging_weight(likelihood, weight) * np.isin(sample, train)[:, None]
        return (errors, weight), own if model is whole else None

    found = shared_out(left, every, _dense_means(every, rows.X), trained)
    fits, own = [fit for fit, _ in found], found[-1][1]
    *lines, line = residual_lines(likelihood, rows, dense.blocks[0].positions, fits)
    fits = [(e - affine(rows.X, c), w) for (e, w), c in zip(fits, [*lines, line], strict=True)]
    added = np.vstack([affine(part.X, own) for part, own in zip(held, lines, strict=True)])
    judged, own = (
        judged._replace(outputs=judged.outputs.plus(added)),
        own.plus(affine(rows.X, line)),
    )
    cells, judged = _cells(likelihood, grids, rows, fits, judged, held)

    own, shift = own.plus(cells(rows.X)), np.zeros(likelihood.n_targets)
    if not likelihood.classifies:
        shift = imbalance(likelihood, own, rows).clip(-cells.limit, cells.limit)
        judged = judged._replace(outputs=judged.outputs.plus(shift))
    errors, weight = residuals(likelihood, own.plus(shift), rows)
    errors = errors.clip(-cells.limit, cells.limit)
    copies = None if X is None else fit_copies(X[sample], errors, weight, likelihood.classifies)
    return replace(
        layer, cells=cells, copies=copies, shift=shift + line[-1], slopes=line[:-1]
    ), judged
