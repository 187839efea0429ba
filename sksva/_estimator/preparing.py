"""From checked rows to a problem: weights, inputs, advice and the likelihood."""

from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._columns.base import Style
from .._columns.encoder import Encoder
from .._data.evidence import find_copies, tempered
from .._data.rows import spaced
from .._data.targets import TargetScaler
from .._fitted import Fitted
from .._likelihoods import Likelihood
from .._predictive.base import spawning_rng
from .._problem import Problem
from .._relevance import learn_relevance
from .advice import bends, tree_splits, useful
from .prediction import Predictor
from .rows import Checked
from .validation import check_size

MAX_TABLE_COLUMNS = 700  # more are pixels or words
MAX_DENSIFIED = 5e7  # cells of a sparse table
MIN_RAMP_ROWS, MAX_ADVISING_ROWS = 250, 20_000
MAX_CONTRAST_ROWS = 3000


class Prepared(NamedTuple):
    """A problem, the maps that gave it, and its rows with the weights that it uses."""

    problem: Problem
    encoder: Encoder
    targets: TargetScaler
    rows: Checked


class Preparer(Predictor):
    """The steps of a fit that come before the family's method."""

    scaling: str
    random_state: Any

    # What a task class supplies.

    def _target_scores(self, rows: Checked) -> np.ndarray:
        """Return columns of numbers whose means tell a column's levels apart."""
        raise NotImplementedError

    def _fit_targets(self, rows: Checked) -> tuple[TargetScaler, Likelihood]:
        """Return the targets' scaler and their likelihood."""
        raise NotImplementedError

    def _chosen(
        self, problem: Problem, rows: Checked, targets: TargetScaler, held: Checked | None
    ) -> tuple[TargetScaler, Likelihood]:
        """Return the scaler and the likelihood again, now that the inputs are known."""
        return targets, problem.likelihood

    def _can_memorise(self) -> bool:
        """Tell whether a heavy row could pass for one without noise. See ``_data.evidence``."""
        return bool(self._hidden()) and self.scaling != "none"

    # What a family class supplies.

    def _hidden(self) -> tuple[int, ...]:
        """Return the widths that training starts with."""
        raise NotImplementedError

    def _ramp_height(self) -> float:
        """Return the height of a table's ramps, or 0 if the method takes no advised inputs."""
        return 0.0

    def _wants_lines(self, n_rows: int) -> bool:
        """Tell whether the method gains from straight copies of the columns that were bent."""
        return False

    def _style(self, X: Any) -> Style:
        # A linear model stays linear in the user's features, with one prior for all.
        bends = self.scaling == "auto" and bool(self._hidden()) and not sparse.issparse(X)
        kinds = tuple(field.kind for field in self._schema.fields) if self._schema else ()
        clocks = self._schema.clocks if self._schema else ()
        is_table = bends and X.shape[1] <= MAX_TABLE_COLUMNS
        return Style(self.scaling, bends, kinds=kinds, clocks=clocks, is_table=is_table)

    def _densifies(self, X: Any) -> bool:
        narrow = X.shape[1] <= MAX_TABLE_COLUMNS and X.shape[0] * X.shape[1] <= MAX_DENSIFIED
        return narrow and self.scaling == "auto"

    def _mutes_columns(self, X: Any) -> bool:
        return self._style(X).reshapes

    # The steps.

    def _first_encoder(self, rows: Checked, style: Style) -> Encoder:
        style = style._replace(targets=lambda: (rows.y, self._target_scores(rows)))
        return Encoder.fit(rows.X, rows.weight, style)

    def _prepared(
        self, rows: Checked, held: Checked | None, groups: np.ndarray | None, old: Fitted | None
    ) -> Prepared:
        """Return the problem of some rows, in the units of any model that is to go on."""
        rng, style, given = spawning_rng(self.random_state), self._style(rows.X), rows.weight
        rows = rows._replace(weight=tempered(given) if self._can_memorise() else check_size(given))
        if old:
            encoder, targets, likelihood = old.encoder, old.targets, old.likelihood
        else:
            encoder, (targets, likelihood) = (
                self._first_encoder(rows, style),
                self._fit_targets(rows),
            )
        seed = old.split_seed if old else int(rng.integers(2**63))

        data = rows.scaled(encoder, targets)
        labels, count = find_copies(data, rows.weight, given)
        if self._can_memorise():
            weight = check_size(given) if count is None else rows.weight * (count / len(given))
            rows = rows._replace(weight=weight)
        rows = rows._replace(copies=labels)
        problem = Problem(rows.with_inputs(data.X, targets), likelihood, rng, seed, groups=groups)
        problem = replace(problem, is_table=style.is_table, frequencies=count is None)
        del data

        prepared = Prepared(problem, encoder, targets, rows)
        del problem
        if not old:
            for step in (
                self._with_contrasts,
                self._muted,
                self._with_likelihood,
                self._with_ramps,
            ):
                prepared = step(prepared, held)
        if prepared.encoder.reach is not None or (
            not old and style.reshapes and not likelihood.classifies
        ):
            return prepared._replace(encoder=prepared.encoder.having_seen(prepared.problem.data.X))
        return prepared

    def _with_contrasts(self, prepared: Prepared, held: Checked | None) -> Prepared:
        problem, encoder, _, rows = prepared
        if not (problem.is_table and self._ramp_height()):
            return prepared
        distinct = _distinct(rows)
        sample = distinct[spaced(len(distinct), MAX_CONTRAST_ROWS)]
        more = encoder.contrasts(rows.X, sample, self._target_scores(rows.take(sample)))
        return prepared if more is None else _encoded(prepared, encoder.plus(more))

    def _muted(self, prepared: Prepared, held: Checked | None) -> Prepared:
        if not self._mutes_columns(prepared.rows.X):
            return prepared
        relevance = learn_relevance(prepared.problem)
        if relevance is None:
            return prepared
        # So small a pilot misses a weak input that acts through a threshold.
        problem, some = prepared.problem, _distinct(prepared.rows)
        scores = self._target_scores(prepared.rows.take(some))
        relevance = np.maximum(relevance, useful(problem.data.X[some], scores, problem.split_seed))
        return _encoded(prepared, prepared.encoder.muted(relevance))

    def _with_likelihood(self, prepared: Prepared, held: Checked | None) -> Prepared:
        problem, encoder, targets, rows = prepared
        targets, chosen = self._chosen(problem, rows, targets, held)
        data = rows.with_inputs(problem.data.X, targets)
        return Prepared(replace(problem, data=data, likelihood=chosen), encoder, targets, rows)

    def _with_ramps(self, prepared: Prepared, held: Checked | None) -> Prepared:
        problem, encoder, _, rows = prepared
        if not (problem.is_table and self._ramp_height()):
            return prepared
        distinct = _distinct(rows)
        more = [encoder.unbent(rows.X) if self._wants_lines(len(rows.y)) else None]
        if len(distinct) >= MIN_RAMP_ROWS:
            some = spaced(len(distinct), MAX_ADVISING_ROWS)
            scores = self._target_scores(rows.take(distinct[some]))
            data, real = problem.data.take(distinct[some]), not problem.likelihood.classifies
            if bends(
                data.X,
                [scores, data.y] if real and data.upper is None else [scores],
                problem.split_seed,
            ):
                splits = tree_splits(data.X, scores, problem.split_seed)
                splits = splits._replace(rows=some[splits.rows])
                more.append(encoder.ramps(rows.X[distinct], splits, self._ramp_height()))
        if not any(more):
            return prepared
        return _encoded(prepared, reduce(Encoder.plus, filter(None, more), encoder))


def _distinct(rows: Checked) -> np.ndarray:
    """Return the first of each row's copies, from which trees would learn its noise."""
    assert rows.copies is not None
    return np.sort(np.unique(rows.copies, return_index=True)[1])


def _encoded(prepared: Prepared, encoder: Encoder) -> Prepared:
    data = prepared.rows.scaled(encoder, prepared.targets)
    return prepared._replace(problem=replace(prepared.problem, data=data), encoder=encoder)
