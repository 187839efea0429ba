"""Takes the constrained columns from the network and the other terms, for the monotone one."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import GammaRegressor

from .._data.rows import Rows
from .._likelihoods import Likelihood
from .._terms.base import Query
from .._terms.levels import Levels
from .._terms.monotone import Curve, Monotone
from .._terms.sums import noisier
from .before_network import MAX_ROWS, fit_before
from .monotone import COARSE_RAMPS, fit_monotone
from .prepared import Prepared
from .problem import OutOfFold
from .relevance import Relevance

SQUARES = (1e-6, 25.0)  # the range of a standardised error's square, so that no row decides


def _less_groups(
    data: Rows, free: Rows, X: np.ndarray, likelihood: Likelihood, relevance: Relevance
) -> Rows:
    """Give rows the offsets of their groups, as fitted with the ``free`` inputs of all columns.

    Groups that differ in a constrained column would otherwise hide its effect within each.
    """
    grouped, _, levels = fit_before(free, X, likelihood, relevance, np.random.default_rng(0))
    data = replace(data, offset=grouped.offset)
    for slopes in (term for term in levels if term.along):  # their mean is common to all
        data = data.plus(-slopes.along(Query(X, free.X, likelihood)) * slopes.means.mean(axis=0))
    return data


def _with_curves(relevance: Relevance, monotone: Monotone, query: Query) -> Relevance:
    """Let levels have slopes along the monotone curves, if there is one target."""
    axes = range(len(monotone.axes.positions) if query.likelihood.n_targets == 1 else 0)
    stds = {axis: float(Curve(monotone, axis, 1.0)(query).std()) for axis in axes}
    curves = [Curve(monotone, axis, std) for axis, std in stds.items() if std > 1e-6]
    candidates = relevance.candidates._replace(slopes=(*relevance.candidates.slopes, *curves))
    return relevance._replace(candidates=candidates)


def constrain(prepared: Prepared, typical: np.ndarray | None = None) -> None:
    """Fit any monotone term, and make it the offset of the rows."""
    if (signs := prepared.job.signs) is None:
        return
    X, free, likelihood = prepared.rows.X, prepared.problem.data, prepared.problem.likelihood
    prepared.encoder = encoder = prepared.encoder.without(positions := np.flatnonzero(signs))
    data = less_groups = prepared.rows.scaled(encoder, prepared.targets)
    if relevance := prepared.relevance:
        less_groups = _less_groups(data, free, X, likelihood, relevance)
        is_seen = encoder.input_relevance[encoder.kept_inputs] > 0
        relevance = relevance._replace(
            inverse_scales=relevance.inverse_scales * is_seen,
            keys=tuple(k for k in relevance.keys if not np.isin(k.positions, positions).any()),
            candidates=relevance.candidates.without(positions),
        )
    target_signs = np.sign(prepared.targets.scale) * np.ones(likelihood.n_targets)
    prepared.monotone = monotone = fit_monotone(
        less_groups,
        X,
        signs,
        target_signs,
        likelihood,
        relevance,
        prepared.job.needs.is_network,
        typical,
    )
    if relevance:
        some = Query(X, data.X, likelihood).take(slice(None, None, len(data) // MAX_ROWS + 1))
        prepared.relevance = _with_curves(relevance, monotone, some)
    offset = monotone.mean(Query(X, data.X, likelihood))
    prepared.revise(data=replace(data.plus(offset), columns=X))


def with_factors(prepared: Prepared) -> tuple[Levels, ...]:
    """Move the slopes along monotone curves into the monotone term, and return the other levels."""
    levels = prepared.levels
    if prepared.monotone:
        slopes = [term for term in levels if isinstance(term.along, Curve)]
        prepared.monotone = prepared.monotone.with_factors(slopes)
    return tuple(term for term in levels if not isinstance(term.along, Curve))


def with_noise_curve(
    monotone: Monotone, likelihood: Likelihood, out_of_fold: OutOfFold
) -> tuple[Monotone, OutOfFold]:
    """Let a noise that may vary follow the constrained columns, which the network cannot see."""
    rows, outputs = out_of_fold
    # The coarse ramps follow the lines, along which the noise would grow without end.
    count, is_step = len(monotone.axes.positions), monotone.terms.lows[0] == 0
    is_step[(1 + COARSE_RAMPS) * count :] = False
    if not (likelihood.noise_blocks and is_step.any() and rows.upper is None):
        return monotone, out_of_fold
    features = monotone.features(Query(rows.columns, rows.X, likelihood))
    predicted = likelihood.predictive(*outputs)
    errors = (rows.y - predicted._mean()) / predicted._std("total")
    weights = np.zeros((len(is_step), likelihood.n_targets))
    for target, squares in enumerate((errors**2).clip(*SQUARES).T):
        log_variance = GammaRegressor(alpha=1 / len(rows)).fit(features[:, is_step], squares)
        weights[is_step, target] = log_variance.coef_ / 2
    outputs = noisier(likelihood, outputs, features @ weights)
    return replace(monotone, noise_weights=weights), OutOfFold(rows, outputs)
