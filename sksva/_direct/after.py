"""What is fitted after the network, by held-out rows: the dense blocks' share, and the cells.

Each judge is a network that never saw some rows. It gets a direct layer of its own from the rows
that it did see, so the held-out rows show what the whole model does on new ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows, spaced
from .._engines.devices import CPU
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs, Posterior
from .._problem import Judged, Solution
from .before import DenseFit
from .cells import Cells, Grids, Scale, scales_of
from .copies import fit_copies
from .layer import DirectLayer, combined
from .levels import Levels
from .linear import Linear
from .loss import centre, residuals
from .weighing import Belief, weigh

SHARE, FACTOR = Belief(0.3, 10.0, 1.0), Belief(0.1, 4.0, 3.0)  # of the dense blocks; of a scale
MAX_ROWS = 60_000  # in the cells
# What the cells may add to an output. A log mean's residual is only a tangent, which overshoots.
LIMIT, LOG_LIMIT = 30.0, 1.5


class _Model(NamedTuple):
    """A network and dense blocks that have seen the same rows."""

    posterior: Posterior
    linear: Linear

    def outputs(self, rows: Rows, share: float, spread: bool) -> Outputs:
        network = self.posterior.of_rows(replace(rows, offset=None), CPU, spread)
        mean, variance = self.linear.moments(rows.X.astype(np.float64), spread)
        variance = share**2 * variance + (
            0 if rows.offset_variance is None else rows.offset_variance
        )
        return combined(network, share, share * mean, variance if spread else None).plus(
            rows.offset
        )


def kriging_weight(likelihood: Likelihood, weight: np.ndarray) -> np.ndarray:
    """Return residuals' weights as the cells take them: log odds have a scale of their own."""
    return weight if likelihood.classifies else weight / weight.mean(axis=0)


def _share(likelihood: Likelihood, models: list[_Model], held: list[Rows]) -> float:
    pairs = list(zip(models, held, strict=True))
    network = Outputs.stack([model.posterior.of_rows(rows, CPU) for model, rows in pairs])
    dense = (m.linear.moments(rows.X.astype(np.float64), False)[0] for m, rows in pairs)
    rows = Rows.join(held)
    change = np.vstack(list(dense)) - centre(likelihood, network)
    change += 0 if rows.offset is None else rows.offset
    return float(weigh(likelihood, network, change[None], rows, SHARE)[0])


def _looked_up(scale: Scale, weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the sum of the weights of the cells with some codes, shaped (rows, grids)."""
    places = np.searchsorted(scale.codes, codes).clip(max=len(weights) - 1)
    return (
        np.einsum("ij,ijk->ik", scale.codes[places] == codes, weights[places])
        * scale.members.data[0]
    )


def _cells(
    likelihood: Likelihood,
    grids: Grids,
    rows: Rows,
    fits: list[tuple[np.ndarray, np.ndarray]],
    judged: Judged,
    held: list[Rows],
) -> tuple[Cells, Judged]:
    """Krige each judge's residuals and, last, the whole model's. Held-out rows weigh the scales."""
    scales, codes = scales_of(grids, rows.X), [grids.codes(part.X) for part in held]
    errors, weight = map(np.hstack, zip(*fits, strict=True))
    terms, duals = [], []
    for number, scale in enumerate(scales):
        *own, last = np.split(scale.krige(errors, weight), len(fits), axis=1)
        pairs = zip(own, codes, strict=True)
        terms.append(
            np.vstack([_looked_up(scale, scale.members.T @ d, c[:, number]) for d, c in pairs])
        )
        duals.append(last)
    factors = weigh(likelihood, judged.outputs, np.array(terms), judged.rows, FACTOR)
    limit = LOG_LIMIT if likelihood.exponential else LIMIT
    cells = Cells.empty(grids, scales, factors, likelihood.n_targets, limit).plus(scales, duals)
    added = np.tensordot(factors, terms, 1).clip(-limit, limit)
    return cells, judged._replace(outputs=judged.outputs.plus(added))


def fit_after(
    data: Rows,
    X: np.ndarray,
    dense: DenseFit,
    levels: tuple[Levels, ...],
    solution: Solution,
    gains: np.ndarray,
    rng: np.random.Generator,
) -> tuple[DirectLayer, Judged | None]:
    """Return the layer, and the judges' outputs for their held-out rows once they have theirs."""
    likelihood, judges = dense.likelihood, solution.judges
    whole = _Model(solution.posterior, dense.on(dense.sample))
    layer = DirectLayer(
        (whole.linear,), SHARE.mean, dense.extrapolation(whole.linear, gains), levels
    )
    if not judges:
        return layer, None
    models, held = (
        [_Model(j.posterior, dense.on(j.train)) for j in judges],
        [j.held for j in judges],
    )
    share = _share(likelihood, models, held)
    outputs = (model.outputs(rows, share, True) for model, rows in zip(models, held, strict=True))
    layer, judged = (
        replace(layer, share=share),
        Judged(Rows.join(held), Outputs.stack(list(outputs))),
    )

    sample = spaced(len(data), MAX_ROWS)
    if (grids := Grids.draw(data.X, gains, rng)) is None:
        return layer, judged
    rows, fits = data.take(sample), []
    for model, train in zip([*models, whole], [*(j.train for j in judges), sample], strict=True):
        errors, weight = residuals(likelihood, own := model.outputs(rows, share, False), rows)
        fits.append((errors, kriging_weight(likelihood, weight) * np.isin(sample, train)[:, None]))
    cells, judged = _cells(likelihood, grids, rows, fits, judged, held)

    errors, weight = residuals(likelihood, own.plus(cells(rows.X)), rows)
    copies = fit_copies(
        X[sample], errors.clip(-cells.limit, cells.limit), weight, likelihood.classifies
    )
    return replace(layer, cells=cells, copies=copies), judged
