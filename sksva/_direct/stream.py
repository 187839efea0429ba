"""The direct layer's part of ``partial_fit``. Blocks learn from the errors made on a batch."""

from dataclasses import replace

import numpy as np

from .._columns.encoder import Encoder
from .._data.rows import Rows
from .._engines.devices import CPU
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs, Posterior
from .after import SHARE, kriging_weight
from .layer import DirectLayer, widened
from .levels import Levels, summed_effects
from .loss import Loss, centre, residuals
from .weighing import weigh

MEMORY = 300.0  # rows over which the share is averaged
SURPRISE = 4.0  # standard deviations from which one row's pull falls again


def with_offsets(levels: tuple[Levels, ...], data: Rows, X: np.ndarray) -> Rows:
    """Return later rows with their groups' effects, as the network is to see them."""
    return data.plus(*summed_effects(levels, X)[:2]) if levels else data


def _trust(likelihood: Likelihood, squares: np.ndarray) -> np.ndarray:
    """Weigh rows down by squared errors, in noise variances, far beyond the rest of their batch."""
    if likelihood.classifies:
        return np.ones((len(squares), 1))
    squares = squares.max(axis=1, keepdims=True)
    usual = max(np.median(np.append(squares, [0, 0])), 1)  # a lone row cannot vouch for itself
    return np.minimum(SURPRISE**2 * usual / (squares + 1e-300), 1)


def _levels_after(
    levels: tuple[Levels, ...], X: np.ndarray, errors: np.ndarray, precisions: np.ndarray
) -> tuple[tuple[Levels, ...], np.ndarray]:
    """Return the levels after a batch, and the part of each error that its group's others show."""
    found, explained = [], 0 * errors
    for old in levels:
        found.append(new := old.updated(X, left := errors - explained, precisions))
        change, own = (
            new.effects(X).mean - old.effects(X).mean,
            new.effects(X).variance * precisions,
        )
        explained += (change - own * left) / (1 - own).clip(min=1e-6)
    return tuple(found), explained


def updated(
    layer: DirectLayer,
    posterior: Posterior,
    likelihood: Likelihood,
    data: Rows,
    X: np.ndarray,
    encoder: Encoder,
    seen: float,
) -> tuple[DirectLayer, Rows]:
    """Return the layer after a batch, and the rows that the network is to learn from.

    The network and its encoder are as they were before them.
    """
    x, rows = data.X.astype(np.float64), with_offsets(layer.levels, data, X)
    n_inputs, is_past = encoder.n_kept, encoder.is_past(X)
    if len(later := np.arange(n_inputs, x.shape[1])):
        layer = replace(layer, linear=tuple(own.with_inputs(later) for own in layer.linear))
    network: Outputs = posterior.of_rows(replace(data, X=x[:, :n_inputs], offset=None), CPU)
    whole = widened(likelihood, *layer.outputs(network, X, x, True, is_past)[:2]).plus(data.offset)

    errors, weight = residuals(likelihood, whole, rows)
    weight = kriging_weight(likelihood, weight)
    precisions = Loss(likelihood, data).curvature(centre(likelihood, whole), layer.linear[0].noise)
    trust = _trust(likelihood, errors**2 * precisions / data.weight[:, None])
    rows = replace(rows, weight=(rows.weight * trust[:, 0]).astype(np.float32))
    weight, precisions = weight * trust, precisions * trust

    levels, explained = _levels_after(layer.levels, X, errors, precisions)
    rows = replace(rows.plus(explained), offset_variance=rows.offset_variance) if levels else rows
    whole, errors = whole.plus(explained), errors - explained

    change = layer.dense(x, False)[0].mean(axis=0) - centre(likelihood, network)
    start = whole.plus(-layer.share * change)
    (wanted,) = weigh(likelihood, start, change[None], rows, SHARE._replace(mean=layer.share))
    pace = rows.total_weight / (rows.total_weight + min(seen, MEMORY))

    return replace(
        layer,
        linear=tuple(own.updated(x, Loss(likelihood, rows)) for own in layer.linear),
        share=float(layer.share + pace * (wanted - layer.share)),
        levels=levels,
        cells=layer.cells and layer.cells.updated(x, errors, is_past * weight, seen),
    ), rows
