"""The direct layer's part of ``partial_fit``. Blocks learn from the errors made on a batch."""

from dataclasses import replace

import numpy as np

from .._data.rows import Rows
from .._engines.devices import CPU
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs, Posterior
from .after import SHARE, kriging_weight
from .layer import DirectLayer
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


def updated(
    layer: DirectLayer,
    posterior: Posterior,
    likelihood: Likelihood,
    data: Rows,
    X: np.ndarray,
    n_inputs: int,
    seen: float,
) -> DirectLayer:
    """Return the layer after a batch, given the network as it was, with its ``n_inputs``."""
    x, rows = data.X.astype(np.float64), with_offsets(layer.levels, data, X)
    if len(later := np.arange(n_inputs, x.shape[1])):
        layer = replace(layer, linear=tuple(own.with_inputs(later) for own in layer.linear))
    network: Outputs = posterior.of_rows(replace(data, X=x[:, :n_inputs], offset=None), CPU)
    whole = layer.outputs(network, X, x, True)[0].plus(data.offset)

    change = layer.dense(x, False)[0].mean(axis=0) - centre(likelihood, network)
    start = whole.plus(-layer.share * change)
    (wanted,) = weigh(likelihood, start, change[None], rows, SHARE._replace(mean=layer.share))
    pace = data.total_weight / (data.total_weight + min(seen, MEMORY))

    errors, weight = residuals(likelihood, whole, rows)
    precisions = Loss(likelihood, data).curvature(centre(likelihood, whole), layer.linear[0].noise)
    trust = _trust(likelihood, errors**2 * precisions / data.weight[:, None])
    loss = Loss(likelihood, replace(rows, weight=rows.weight * trust[:, 0]))
    weight, precisions = weight * trust, precisions * trust
    count = max(len(layer.levels), 1)  # each takes its part of an error that all could explain
    return replace(
        layer,
        linear=tuple(own.updated(x, loss) for own in layer.linear),
        share=float(layer.share + pace * (wanted - layer.share)),
        levels=tuple(own.updated(X, errors / count, precisions) for own in layer.levels),
        cells=layer.cells
        and layer.cells.updated(x, errors, kriging_weight(likelihood, weight), seen),
    )
