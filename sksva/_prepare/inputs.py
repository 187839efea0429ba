"""The steps that suit a new fit's inputs and likelihood to its targets."""

from dataclasses import replace

import numpy as np

from .._columns.encoder import Encoder
from .._columns.ramps import Ramps
from .._columns.warping import fit_warp
from .._data.moments import Moments
from .._data.rows import spaced
from .._direct.before import Advice
from .._direct.gains import IDLE, learn_relevance
from .._direct.keys import find_keys, is_nested
from .advice import bends, tree_splits
from .job import Job, Prepared, has_direct_layer
from .needs import MAX_TABLE_COLUMNS
from .rows import Checked
from .trials import best_screening

MAX_ADVISING_ROWS, MAX_CONTRAST_ROWS, MAX_RELEVANCE_ROWS = 20_000, 3000, 50_000
KEYED_GAIN = 0.03  # of the largest: a level that has its own effect is idle as an input
RULE_SHARE = 0.02  # of what trees gain on unseen rows
MIN_RAMP_ROWS = 50  # fewer could not pay for two ramps


def _encoded(prepared: Prepared, encoder: Encoder) -> Prepared:
    """Return the problem in another encoder's inputs. Those that are added at the end are idle."""
    problem, old, targets, rows, advice, *_ = prepared
    data = rows.scaled(encoder, targets)
    if advice:
        kept, added = encoder.kept_inputs, encoder.width - old.width
        places = np.searchsorted(np.append(old.kept_inputs, old.width + np.arange(added)), kept)
        gains, is_dense = (np.pad(own, (0, added))[places] for own in advice[:2])
        advice = Advice(gains, is_dense, advice.keys)
    return prepared._replace(problem=replace(problem, data=data), encoder=encoder, advice=advice)


def _sample(prepared: Prepared, count: int) -> np.ndarray:
    """Return the positions of distinct rows. From copies, advice would learn their noise."""
    distinct = prepared.problem.data.distinct[0]
    return distinct[spaced(len(distinct), count)]


def with_contrasts(prepared: Prepared, job: Job) -> Prepared:
    """Add inputs for the small differences of related columns that go with the targets."""
    _, encoder, _, rows, *_ = prepared
    if not (job.style.is_table and job.needs.ramp_height):
        return prepared
    sample = _sample(prepared, MAX_CONTRAST_ROWS)
    more = encoder.contrasts(rows.X, sample, job.task.scores(rows.take(sample)))
    return prepared if more is None else _encoded(prepared, encoder.plus(more))


def _standardised(values: np.ndarray) -> np.ndarray:
    """Take out the skew and the wild values, smoothly, so that a clean function stays clean."""
    values, ones = values.astype(np.float64), np.ones(len(values))
    if (warp := fit_warp(values, ones, Moments.of(values, ones))) is not None:
        values[:, warp.columns] = warp(values[:, warp.columns])
    moments = Moments.of(values, ones)
    return (values - moments.mean) / np.where(moments.constant, 1, moments.std)


def with_relevance(prepared: Prepared, job: Job) -> Prepared:
    """Find the rows' groups, and learn each input's gain and how noisy the targets are."""
    problem, encoder, _, rows, *_ = prepared
    is_array = isinstance(rows.X, np.ndarray) and job.needs.scaling != "none"
    if not (
        job.style.reshapes or (is_array and (job.needs.noise_share or job.direct_layer is True))
    ):
        return prepared
    sample, levels = _sample(prepared, MAX_RELEVANCE_ROWS), job.style.positions("level")
    some, named = rows.take(sample), None if problem.groups is None else problem.groups[sample]
    keys = find_keys(some.X, levels, named)
    groups = np.array([key.groups(some.X)[1] for key in keys]).reshape(-1, len(sample)).T
    # The levels of a column that is a key have effects of their own.
    keyed = np.isin(encoder.groups, [key.positions[0] for key in keys if len(key.positions) == 1])
    keyed = keyed[encoder.kept_inputs]
    is_dense, gains = ~keyed & ~encoder.of_kind(Ramps)[encoder.kept_inputs], np.zeros(len(keyed))
    gains[is_dense], unexplained = learn_relevance(
        problem.data.X[sample].compress(is_dense, axis=1),
        _standardised(job.task.values(some)),
        groups,
        np.flatnonzero(~np.isin(sample, problem.selector.held)),
        np.random.default_rng(problem.split_seed),
    )
    gains[keyed] = KEYED_GAIN * (gains.max() or 1)
    advice = Advice(gains, is_dense, keys)
    return prepared._replace(problem=replace(problem, unexplained=unexplained), advice=advice)


def without_group_names(prepared: Prepared, job: Job) -> Prepared:
    """Leave the levels that lie within the user's groups to their effects alone.

    Held-out rows have only new ones. So they could not calibrate what a network made of the others.
    """
    problem, encoder, _, rows, advice, *_ = prepared
    if not (advice and has_direct_layer(job, prepared)):
        return prepared
    keys = [key for key in advice.keys if len(key.positions) == 1]
    named = [key.positions[0] for key in keys if is_nested(key, rows.X, problem.groups)]
    return _encoded(prepared, encoder.muted(np.isin(encoder.groups, named))) if named else prepared


def _has_thresholds(prepared: Prepared, job: Job) -> np.ndarray:
    """Tell which inputs trees gain by. A smooth function misses a rule that few rows meet."""
    sample, problem = _sample(prepared, MAX_CONTRAST_ROWS), prepared.problem
    scores = job.task.scores(prepared.rows.take(sample))
    splits = tree_splits(problem.data.X[sample], scores, problem.split_seed)
    gains = np.bincount(splits.positions, splits.gains, problem.data.X.shape[1])
    return gains > RULE_SHARE * gains.clip(min=0).sum()


def screened(prepared: Prepared, job: Job) -> Prepared:
    """Drop the idle inputs, if held-out rows clearly gain by it."""
    problem, encoder, _, _, advice, *_ = prepared
    if not (advice and job.needs.screens and job.style.reshapes):
        return prepared
    idle = advice.gains < IDLE * advice.gains.max()
    factor = best_screening(problem, idle & (advice.gains > 0))
    if factor < 1 and (ruled := idle & _has_thresholds(prepared, job)).any():
        idle &= ~ruled
        factor = best_screening(problem, idle & (advice.gains > 0))
    if factor == 1:
        return prepared
    if factor:
        gains = advice.gains / np.where(idle, factor, 1)
        prepared = prepared._replace(advice=advice._replace(gains=gains))
    prepared = _encoded(prepared, encoder.screened(idle, factor))
    is_table = len(np.unique(encoder.groups[prepared.encoder.kept_inputs])) <= MAX_TABLE_COLUMNS
    return prepared._replace(problem=replace(prepared.problem, is_table=is_table))


def with_likelihood(prepared: Prepared, job: Job, held: Checked | None) -> Prepared:
    """Choose the likelihood, and scale the targets for it."""
    problem, _, targets, rows, advice, *_ = prepared
    gains = None if advice is None else advice.gains
    targets, chosen, rivals = job.task.chosen(problem, rows, targets, held, gains)
    data = rows.with_inputs(problem.data.X, targets)
    return prepared._replace(
        problem=replace(problem, data=data, likelihood=chosen), targets=targets, rivals=rivals
    )


def with_ramps(prepared: Prepared, job: Job) -> Prepared:
    """Add a piecewise-linear encoding of the numeric columns, where trees find thresholds."""
    problem, encoder, _, rows, *_ = prepared
    sample, seed = _sample(prepared, MAX_ADVISING_ROWS), problem.split_seed
    if not (problem.is_table and job.needs.ramp_height) or len(sample) < MIN_RAMP_ROWS:
        return prepared
    data, scores = problem.data.take(sample), job.task.scores(rows.take(sample))
    is_exact = not problem.likelihood.classifies and data.upper is None
    if not bends(data.X, [scores, data.y] if is_exact else [scores], seed):
        return prepared
    splits, distinct = tree_splits(data.X, scores, seed), problem.data.distinct[0]
    splits = splits._replace(rows=np.searchsorted(distinct, sample[splits.rows]))
    more = encoder.ramps(rows.X[distinct], splits, job.needs.ramp_height)
    return prepared if more is None else _encoded(prepared, encoder.plus(more))
