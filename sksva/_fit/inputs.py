"""The steps that suit a new fit's inputs and likelihood to its targets, in their order."""

from dataclasses import replace

import numpy as np

from .._columns.calendar import Calendar
from .._columns.field import FEW_LEVELS
from .._columns.piecewise import PiecewiseLinear, Splits
from .._columns.warping import fit_warp
from .._data.moments import Moments
from .._data.rows import spaced
from .._terms.keys import Key, find_keys, find_subjects, group_labels, is_nested
from . import relevance
from .boosting import Boosted, boost
from .needs import MAX_TABLE_COLUMNS
from .pairs import Candidates
from .prepared import Prepared
from .relevance import IDLE, Relevance, learn_scales
from .rows import Checked
from .timeline import is_trending
from .trials import best_screening

MAX_PAIR_ROWS, MAX_CONTRAST_ROWS, MAX_RELEVANCE_ROWS = 20_000, 3000, 50_000
KEYED_RELEVANCE = 0.03  # of the largest: a level that has a random effect is idle as an input
# Subjects whose own effects have less of the targets' variance are mostly a table's repeated
# settings, such as a recipe that is tested at several ages. They keep their variance, but the
# network and the splits take their rows as any others, so that what differs can be learned.
SLIGHT = 0.125


def add_contrasts(prepared: Prepared) -> None:
    """Add inputs for the small differences of related columns that go with the targets."""
    if not (prepared.job.style.is_table and prepared.job.needs.ramp_height):
        return
    sample = prepared.sample(MAX_CONTRAST_ROWS)
    scores = prepared.job.task.scores(prepared.rows.take(sample))
    if contrasts := prepared.encoder.contrasts(prepared.rows.X, sample, scores):
        prepared.encode(prepared.encoder.plus(contrasts))


def _standardised(values: np.ndarray) -> np.ndarray:
    """Take out the skew and the wild values, smoothly, so that a clean function stays clean."""
    values, ones = values.astype(np.float64), np.ones(len(values))
    if (warp := fit_warp(values, ones, Moments.of(values, ones))) is not None:
        values[:, warp.columns] = warp(values[:, warp.columns])
    moments = Moments.of(values, ones)
    return (values - moments.mean) / np.where(moments.constant, 1, moments.std)


def add_calendar(prepared: Prepared) -> None:
    """Add inputs for the holidays and the days of the month on which the targets stand out."""
    rows, style = prepared.rows, prepared.job.style
    if not (style.is_table and len(positions := style.positions("time"))):
        return
    values = _standardised(prepared.job.task.values(rows))
    for position in positions.tolist():
        if calendar := Calendar.selected(rows.X, position, style.clocks[position], values):
            prepared.encode(prepared.encoder.plus(calendar))


def _learn_scales(
    prepared: Prepared, sample: np.ndarray, is_dense: np.ndarray, keys: tuple[Key, ...]
) -> tuple[np.ndarray, float, np.ndarray]:
    """Call ``learn_scales`` on some inputs of a sample, with a random effect for each key."""
    problem, rows = prepared.problem, prepared.rows.take(sample)
    return learn_scales(
        problem.data.X[sample].compress(is_dense, axis=1),
        _standardised(prepared.job.task.values(rows)),
        group_labels(keys, rows.X),
        np.flatnonzero(~np.isin(sample, problem.selector.held)),
        problem.shortened(relevance.N_STEPS),
        np.random.default_rng(problem.split_seed),
    )


def measure_relevance(prepared: Prepared) -> None:
    """Find the rows' groups, and learn each input's length scale and how noisy the targets are."""
    job, encoder, given_groups = prepared.job, prepared.encoder, prepared.problem.groups
    is_array = isinstance(prepared.rows.X, np.ndarray) and job.needs.scaling != "none"
    is_wanted = job.needs.noise_share or job.direct_layer is True
    if not (job.style.reshapes or (is_array and is_wanted)):
        return
    sample, levels = prepared.sample(MAX_RELEVANCE_ROWS), job.style.positions("level")
    X, named = prepared.rows.X[sample], None if given_groups is None else given_groups[sample]
    subjects = find_subjects(X, levels)
    keys = find_keys(X, levels, named, subjects)
    keyed_columns = [key.positions[0] for key in keys if key.is_level]
    has_subjects = len(keyed_columns) < len(keys)
    if named is None and has_subjects:  # no split may part a subject
        prepared.revise(groups=keys[-1].groups(prepared.rows.X)[1])

    is_keyed = np.isin(encoder.groups, keyed_columns)[encoder.kept_inputs]
    is_dense = ~is_keyed & ~encoder.of_kind(PiecewiseLinear)[encoder.kept_inputs]
    found, unexplained, key_variances = _learn_scales(prepared, sample, is_dense, keys)
    if are_slight := bool(has_subjects and key_variances[-1] < SLIGHT):
        prepared.revise(groups=given_groups)
        found, unexplained, _ = _learn_scales(prepared, sample, is_dense, keys[:-1])
    inverse_scales = is_keyed * KEYED_RELEVANCE * (found.max(initial=0) or 1)
    inverse_scales[is_dense] = found
    by_column = np.zeros(X.shape[1])
    np.maximum.at(by_column, encoder.groups[encoder.kept_inputs], inverse_scales)
    by_column[keyed_columns] = np.inf
    candidates = Candidates.of(X[spaced(len(X), MAX_PAIR_ROWS)], job.style.kinds, by_column)
    prepared.relevance = Relevance(inverse_scales, is_dense, keys, subjects, are_slight, candidates)
    prepared.revise(unexplained=unexplained)


def screen(prepared: Prepared) -> None:
    """Shrink or drop the idle inputs, if held-out rows clearly gain by it."""
    if not (prepared.relevance and prepared.job.needs.screens and prepared.job.style.reshapes):
        return
    inverse_scales, encoder = prepared.relevance.inverse_scales, prepared.encoder
    idle = inverse_scales < IDLE * inverse_scales.max()
    if (factor := best_screening(prepared.problem, idle & (inverse_scales > 0))) == 1:
        return
    if factor:  # the Gaussian process is to stay as it is
        inverse_scales[idle] /= factor
    prepared.encode(encoder.screened(idle, factor))
    n_columns = len(np.unique(encoder.groups[prepared.encoder.kept_inputs]))
    prepared.revise(is_table=n_columns <= MAX_TABLE_COLUMNS)


def mute_group_names(prepared: Prepared) -> None:
    """Leave the levels that lie within the user's groups to their random effects alone.

    Held-out rows have only new ones. So they could not calibrate what a network made of the others.
    """
    if not (prepared.relevance and prepared.has_direct_layer):
        return
    keys = (key for key in prepared.relevance.keys if key.is_level)
    X, groups = prepared.rows.X, prepared.problem.groups
    named = [key.positions[0] for key in keys if is_nested(key, X, groups)]
    if named:
        prepared.encode(prepared.encoder.muted(np.isin(prepared.encoder.groups, named)))


def choose_likelihood(prepared: Prepared, validation: Checked | None) -> None:
    """Choose the likelihood, and scale the targets for it."""
    inverse_scales = prepared.relevance.inverse_scales if prepared.relevance else None
    prepared.revise(
        is_trending=is_trending(prepared.rows.X, prepared.rows.typical, prepared.job.style)
    )
    prepared.targets, likelihood, prepared.rivals = prepared.job.task.chosen(
        prepared.problem, prepared.rows, prepared.targets, validation, inverse_scales
    )
    prepared.revise(
        data=prepared.rows.with_inputs(prepared.problem.data.X, prepared.targets),
        likelihood=likelihood,
    )


def _subjects(prepared: Prepared) -> np.ndarray | None:
    """Return a label for each row's subject: many groups, or else any repeating numeric traits."""
    groups, key = prepared.problem.groups, prepared.relevance and prepared.relevance.subjects
    if groups is not None and len(np.unique(groups)) > FEW_LEVELS:
        return groups
    return key.groups(prepared.rows.X)[1] if key else None


def _has_corners(prepared: Prepared, boosted: Boosted) -> bool:
    """Tell whether the trees find anything that a smooth function misses."""
    if dense := prepared.dense:
        return dense.would_gain(boosted.held_out(prepared.problem.data.take(dense.sample))[0])
    return boosted.unexplained < prepared.problem.unexplained


def _add_ramps(prepared: Prepared, splits: Splits) -> None:
    """Add a piecewise-linear encoding of the numeric columns, with knots near some splits."""
    data, rows, encoder = prepared.problem.data, prepared.rows, prepared.encoder
    if ramps := encoder.ramps(rows.X[data.distinct[0]], splits, prepared.job.needs.ramp_height):
        prepared.encoder = encoder = encoder.plus(ramps)
        prepared.revise(data=replace(data, X=encoder.for_training(rows.X, rows.y)))


def add_trees(prepared: Prepared, is_new: bool) -> None:
    """Boost trees for the direct layer. A new fit's numeric columns get knots where they split."""
    problem, dense = prepared.problem, prepared.dense
    takes_ramps = is_new and problem.is_table and prepared.job.needs.ramp_height
    if not (takes_ramps or dense):
        return
    if not (boosted := boost(problem, _subjects(prepared), dense.solved.noise if dense else None)):
        return
    if not problem.withholds_rows:  # or the boosters have seen rows that flatter their share
        prepared.boosted = boosted
    prepared.revise(data=replace(problem.data, position=np.arange(len(problem.data))))
    prepared.revise(
        has_corners=_has_corners(prepared, boosted),
        unexplained=min(problem.unexplained, boosted.unexplained),
    )
    if takes_ramps and prepared.problem.has_corners:  # they would only blur a smooth function
        _add_ramps(prepared, boosted.splits)
