"""What is fitted after the network, by held-out rows: the dense blocks' share, and the cells.

A fold model is a network that never saw some rows. It gets its own terms from the rows that it did
see, so the held-out rows show what the whole model does on new ones.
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
from .._terms.base import Term
from .._terms.cells import Cells, Grids, Scale, kriging_weight, scales_of
from .._terms.dense import SHARE, Dense
from .._terms.linear import Linear, features
from .._terms.loss import centre, imbalance, is_bent, residuals
from .._terms.sums import combined, widened
from .._terms.weighing import WeightPrior, weigh
from .before_network import DenseFit
from .debiasing import Features, residual_lines
from .problem import OutOfFold, Solution

FACTOR = WeightPrior(0.1, 8.0, 3.0)  # of a scale of cells
# Of the debiasing line. It costs held-out rows a little by design, so only clear harm may lower it.
LINE = WeightPrior(1.0, 60.0, 1.0)
# Below so many rows, the prior of the dense share moves to 1, and gains up to so much precision.
FEW_ROWS, SURE = 100, 300.0
MAX_ROWS = 60_000  # in the cells
# What the cells may add to an output. A log mean's residual is only a tangent, which overshoots.
LIMIT, LOG_LIMIT = 30.0, 1.5


class Residuals(NamedTuple):
    """A model's working residuals and their weights, shaped (rows, targets)."""

    errors: np.ndarray
    weight: np.ndarray  # 0 for a row that the model did not train on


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
    blocks, weights = models[0].linear.blocks, np.hstack([model.linear.weights for model in models])
    parts = (
        features(blocks, x[part].astype(np.float64)) @ weights for part in chunks(x, len(weights))
    )
    return np.hsplit(np.vstack(list(parts)), len(models))


def _share_prior(n_rows: int) -> WeightPrior:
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
    return float(weigh(likelihood, network, change[None], rows, _share_prior(n_rows))[0])


def _debiased(
    design: Features, rows: Rows, fits: list[Residuals], out_of_fold: OutOfFold, held: list[Rows]
) -> tuple[np.ndarray, list[Residuals], OutOfFold]:
    """Fit a line to each model's residuals, the whole model's last, and weigh it by held-out rows.

    Return that last line, shaped (features + 1, targets), and the other arguments with their lines.
    """
    lines = residual_lines(design.likelihood, x := design(rows), rows.total_weight, list(fits))
    added = np.vstack(
        [affine(design(part), line) for part, line in zip(held, lines[:-1], strict=True)]
    )
    (trust,) = weigh(design.likelihood, out_of_fold.outputs, added[None], out_of_fold.rows, LINE)
    left = [
        Residuals(errors - affine(x, trust * line), weight)
        for (errors, weight), line in zip(fits, lines, strict=True)
    ]
    return trust * lines[-1], left, out_of_fold.plus(trust * added)


def _cells(
    likelihood: Likelihood,
    grids: Grids,
    rows: Rows,
    subjects: np.ndarray,
    fits: list[Residuals],
    out_of_fold: OutOfFold,
    held: list[Rows],
) -> tuple[Cells, OutOfFold]:
    """Krige each fold model's residuals, then the whole model's. Held-out rows weigh scales."""
    errors, weight = map(np.hstack, zip(*fits, strict=True))
    ends = np.cumsum([len(rows), *map(len, held)])

    def kriged(both: Scale) -> tuple[Scale, np.ndarray, np.ndarray]:
        scale = both._replace(members=both.members[: len(rows)])
        *fold_duals, last = np.split(scale.krige(errors, weight), len(fits), axis=1)
        found = (
            both.members[start:stop] @ (scale.members.T @ dual)
            for dual, (start, stop) in zip(fold_duals, pairwise(ends), strict=True)
        )
        return scale, np.vstack(list(found)), last

    every = scales_of(grids, np.vstack([rows.X, out_of_fold.rows.X]), subjects)
    scales, terms, duals = map(list, zip(*shared_out(kriged, every), strict=True))
    factors = weigh(likelihood, out_of_fold.outputs, np.array(terms), out_of_fold.rows, FACTOR)
    limit = LOG_LIMIT if likelihood.exponential else LIMIT
    cells = Cells.empty(grids, scales, factors, likelihood.n_targets, limit).plus(scales, duals)
    added = np.tensordot(factors, terms, 1).clip(-limit, limit)
    return cells, out_of_fold.plus(added)


def fit_after(
    data: Rows,
    subjects: np.ndarray,
    dense: DenseFit,
    solution: Solution,
    inverse_scales: np.ndarray,
    rng: np.random.Generator,
) -> tuple[tuple[Term, ...], OutOfFold | None]:
    """Return the terms that follow the network, and the out-of-fold predictions with them.

    Parameters
    ----------
    data
        The scaled rows, with the offsets that the network had.
    subjects : shape (rows,)
        A number from 0, which a row's copies and its subject's other rows share.
    dense
        The line and the smooth block, from ``fit_before``.
    solution
        The network, and its fold models. Without any, there are no predictions to return.
    inverse_scales : shape (inputs,)
        Each input's inverse length scale, which places the cells' cuts.
    """
    likelihood, fold_models = dense.likelihood, solution.fold_models
    whole = _Model(likelihood, solution.posterior, dense.whole())
    beyond = dense.extrapolation(whole.linear, inverse_scales)
    if not fold_models:
        # The length scales ignore the weights, which in a table of frequencies say nearly all.
        share = SHARE.mean * min(len(data) / data.total_weight, 1)
        return (Dense((whole.linear,), share), beyond), None

    models = shared_out(lambda f: _Model(likelihood, f.posterior, dense.on(f.train)), fold_models)
    held = [fold_model.held for fold_model in fold_models]
    share = _share(likelihood, models, held, len(data))
    terms = Dense((whole.linear,), share), beyond
    outputs = shared_out(lambda model, rows: model.outputs(rows, share), models, held)
    out_of_fold = OutOfFold(Rows.join(held), Outputs.stack(outputs))
    if (grids := Grids.draw(data.X, inverse_scales, rng)) is None:
        return terms, out_of_fold

    sample = spaced(len(data), MAX_ROWS)
    rows, models = data.take(sample), [*models, whole]
    trained = [*(fold_model.train for fold_model in fold_models), sample]

    def on_sample(model: _Model, mean: np.ndarray, train: np.ndarray) -> tuple[Residuals, Any]:
        outputs = model.outputs(rows, share, mean)
        errors, weight = residuals(likelihood, outputs, rows)
        weight = kriging_weight(likelihood, weight) * np.isin(sample, train)[:, None]
        return Residuals(errors, weight), outputs if model is whole else None

    found = shared_out(on_sample, models, _dense_means(models, rows.X), trained)
    fits, in_sample = [fit for fit, _ in found], found[-1][1]
    design = Features.of(dense, rows)
    line, fits, out_of_fold = _debiased(design, rows, fits, out_of_fold, held)
    cells, out_of_fold = _cells(likelihood, grids, rows, subjects[sample], fits, out_of_fold, held)

    shift = np.zeros(likelihood.n_targets)
    if not likelihood.classifies and rows.upper is None:  # calibration shifts censored targets
        in_sample = in_sample.plus(affine(design(rows), line) + cells(rows.X))
        shift = imbalance(likelihood, in_sample, rows).clip(-cells.limit, cells.limit)
    line[-1] += shift
    return (*terms, *design.terms(line, data.X.shape[1]), cells), out_of_fold.plus(shift)
