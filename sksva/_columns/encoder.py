"""The one map from the user's columns to a network's inputs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from .._data.moments import blurred
from .._data.rows import chunks, spaced
from .._engines.devices import CPU, require_memory
from .._engines.symbols import Symbol
from .._model.storage import Stored
from .base import Column, Style, saturated
from .calendar import Calendar
from .contrasts import Contrasts
from .cycles import Cycles
from .date_range import DateRange
from .indicators import Indicators
from .level_means import LevelMeans
from .numbers import Numbers
from .piecewise import PiecewiseLinear, Splits

KINDS: tuple[type[Column], ...] = (Numbers, Indicators, LevelMeans, Cycles)
MAX_ADDED = 20_000  # inputs beyond one for each column
N_STAND_INS = 8
# The furthest that a clipped input lies beyond the training range. The fewer the rows, the more
# often an ordinary one lies beyond that, so below so many rows the slack grows.
SLACK, SLACK_ROWS, MAX_SLACK = 3.0, 750, 15.0
TWO_VALUED_ROWS = 100


def _stand_ins(X: np.ndarray, style: Style) -> np.ndarray:
    """Return values that are spread over each column's cells, in an order of its own.

    Levels have no order, so they are spread over their mean targets.
    """
    if style.pixels > 1:  # an image has no gaps to fill
        return np.zeros((N_STAND_INS, X.shape[1]))
    rows, levels = spaced(len(X), max(1_000_000 // X.shape[1], 100)), style.positions("level")
    scores = style.targets()[1][rows, 0] if len(levels) and style.targets else np.zeros(len(rows))
    values = np.full((N_STAND_INS, X.shape[1]), np.nan)
    for position, cells in enumerate(X[rows].astype(np.float64).T):
        known = cells >= 0 if position in levels else ~np.isnan(cells)
        middles = np.arange(1, 2 * N_STAND_INS, 2) * known.sum() // (2 * N_STAND_INS)
        if known.any() and position in levels:
            codes = cells[known].astype(np.int64)
            means = np.bincount(codes, scores[known])[codes] / np.bincount(codes)[codes]
            values[:, position] = codes[np.lexsort([codes, means])[middles]]
        elif known.any():
            values[:, position] = blurred(np.sort(cells[known]), middles)
    return np.random.default_rng(0).permuted(values, axis=0)


def _checked_width(columns: tuple[Column, ...], n_columns: int) -> tuple[Column, ...]:
    if (width := sum(column.width for column in columns)) > n_columns + MAX_ADDED:
        raise ValueError(
            f"The {n_columns:,} columns would become {width:,} inputs, and levels, gaps and times "
            f"may add at most {MAX_ADDED:,}. Drop some columns, or fill in their gaps."
        )
    return columns


@dataclass(frozen=True)
class Encoder(Stored, tag="encoder"):
    """Lays the inputs of each kind of column side by side, and then mutes some.

    ``muting`` is a factor on each input. With ``kept``, the positions of some inputs, the
    others are dropped. ``stand_ins`` has rows of typical cells, to put in place of unknown ones.
    """

    columns: tuple[Column, ...]
    muting: np.ndarray | None = None
    kept: np.ndarray | None = None
    stand_ins: np.ndarray | None = None
    level_columns: np.ndarray | None = None
    reach: np.ndarray | None = None  # (2, kept inputs): the range of the training rows
    slack: Any = SLACK  # for each kept input, or for all
    date_ranges: tuple[DateRange, ...] = ()
    unseen: np.ndarray | None = None  # (2, scores of free text): their columns, and unseen shares'

    @classmethod
    def fit(cls, X: Any, weight: np.ndarray, style: Style) -> "Encoder":
        """Return the encoder of some training rows."""
        columns = tuple(filter(None, (kind.fit(X, weight, style) for kind in KINDS)))
        stand_ins = None if sparse.issparse(X) else _stand_ins(X, style)
        levels = style.positions("level")
        columns, unseen = _checked_width(columns, X.shape[1]), None
        if len(shares := style.positions("unseen")):
            scores = style.positions("score")
            unseen = np.stack([scores, shares[np.searchsorted(shares, scores)]])
        return cls(columns, stand_ins=stand_ins, level_columns=levels, unseen=unseen)

    @cached_property
    def _replaceable(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether each column's gaps take stand-ins, and whether its negative cells do."""
        assert self.stand_ins is not None
        typical = ~np.isnan(self.stand_ins[0])  # an identifier has no typical cell
        gaps = typical.copy()
        for column in self.columns:
            for position in np.unique(column.groups).tolist():
                gaps[position] &= not column.knows(position, np.nan)
        levels = () if self.level_columns is None else self.level_columns
        return gaps, typical & np.isin(np.arange(len(typical)), levels)

    def to_replace(self, X: Any) -> Any:
        """Tell which cells of dense rows take stand-ins."""
        gaps, levels = self._replaceable
        cells = (np.isnan(X) & gaps) | ((X < 0) & levels)
        if self.unseen is None:
            return cells
        return cells | ((X > 0) & np.isin(np.arange(len(gaps)), self.unseen[1]))

    def unknown(self, X: Any) -> np.ndarray | None:
        """Tell which cells are new levels, or gaps in a column that had none. None means none."""
        if sparse.issparse(X):
            return None
        cells = np.isnan(X) if self.stand_ins is None else self.to_replace(X)
        if self.stand_ins is None and cells.any():
            raise ValueError(
                f"Input X contains NaN, first in column {np.argwhere(cells)[0, 1]}. "
                "This model was fitted on sparse rows, or by an earlier release, and cannot "
                "take gaps. Fill them in first."
            )
        return cells if cells.any() else None

    def versions(self, X: np.ndarray, unknown: np.ndarray) -> list[np.ndarray]:
        """Return copies of some rows, with each row of stand-ins in their unknown cells."""
        assert self.stand_ins is not None
        versions = [np.where(unknown, values, X) for values in self.stand_ins]
        if self.unseen is not None:  # unseen words add their share of a score's variance
            scores, shares = self.unseen
            for version, values in zip(versions, self.stand_ins, strict=True):
                version[:, scores] = X[:, scores] + np.sqrt(X[:, shares]) * values[scores]
        for column in self.columns:
            versions = [
                column.consistent(v, unknown, n, len(versions)) for n, v in enumerate(versions)
            ]
        return versions

    @property
    def groups(self) -> np.ndarray:
        """For each input, dropped or not, the position of the column that it comes from."""
        return np.concatenate([column.groups for column in self.columns])

    @property
    def _active(self) -> np.ndarray:
        return np.concatenate([column.active for column in self.columns])

    @property
    def input_relevance(self) -> np.ndarray:
        """The factor on each input, which is 0 if it is dropped or has been constant."""
        factors = self._active * (1 if self.muting is None else self.muting)
        return factors * (1 if self.kept is None else np.isin(np.arange(len(factors)), self.kept))

    def column_relevance(self, n_columns: int) -> np.ndarray:
        """Return the largest factor among each column's inputs."""
        largest = np.zeros(n_columns)
        np.maximum.at(largest, self.groups, self.input_relevance)
        for column in self.columns:
            if isinstance(column, Contrasts):  # each draws on several columns
                factors = self.input_relevance[self.of_kind(Contrasts)] * (column.axes != 0)
                np.maximum.at(largest, column.positions, factors.max(axis=1))
        return largest

    def screened(self, idle: np.ndarray, factor: float) -> "Encoder":
        """Return the encoder with a factor on some inputs, where zero drops them."""
        idle = idle & (self._active > 0)  # a stream may yet wake a constant
        if factor:
            return replace(self, muting=np.where(idle, factor, 1.0))
        return replace(self, kept=np.flatnonzero(~idle))

    def without(self, positions: np.ndarray) -> "Encoder":
        """Return the encoder whose inputs tell nothing of some columns, but for their gaps."""
        reveals = np.isin(self.groups, positions) & ~self.of_kind(Indicators)
        for column in self.columns:
            if isinstance(column, Contrasts):
                reveals[self.of_kind(Contrasts)] = np.isin(column.positions, positions).any()
        return self.muted(reveals)

    def muted(self, inputs: np.ndarray) -> "Encoder":
        """Return the encoder whose inputs are zero where a mask says."""
        return replace(
            self, muting=np.where(inputs, 0.0, 1.0 if self.muting is None else self.muting)
        )

    def with_effects(self, keyed: list[int]) -> "Encoder":
        """Return the encoder without stand-ins for new levels of the columns that are keys."""
        if self.level_columns is None:
            return self
        return replace(self, level_columns=self.level_columns[~np.isin(self.level_columns, keyed)])

    def following(
        self, X: Any, weight: np.ndarray, style: Style, settling: bool
    ) -> tuple["Encoder", np.ndarray]:
        """Return the encoder after a stream's batch, and which kept inputs have changed.

        New levels and gaps get new inputs, at the end.
        """
        X = self._held(X)
        columns, moved = zip(*(c.following(X, weight, settling) for c in self.columns), strict=True)
        encoder, changed = replace(self, columns=columns), self._select(np.concatenate(moved))
        if self.stand_ins is not None and not sparse.issparse(X):
            fresh = np.vstack([_stand_ins(X, style)[: len(X)], self.stand_ins])[:N_STAND_INS]
            renews = settling | np.isnan(self.stand_ins)
            renews[:, style.positions("score")] = True  # which grow as the words are learned
            keeps = np.isnan(fresh) | ~renews
            encoder = replace(encoder, stand_ins=np.where(keeps, self.stand_ins, fresh))
        if (more := Indicators.later(X, style, columns)) is None:
            return encoder, changed
        _checked_width((*columns, more), X.shape[1])
        return encoder.plus(more), np.append(changed, np.zeros(more.width, bool))

    def plus(self, more: Column) -> "Encoder":
        """Return the encoder with further inputs, at the end."""
        added = self.width + np.arange(more.width)
        return replace(
            self,
            columns=(*self.columns, more),
            muting=None if self.muting is None else np.append(self.muting, np.ones(more.width)),
            kept=None if self.kept is None else np.append(self.kept, added),
        )

    def ramps(self, X: np.ndarray, splits: Splits, height: float) -> PiecewiseLinear | None:
        """Return ramps for the numeric columns that are kept, given splits of kept inputs."""
        if not isinstance(numbers := self.columns[0], Numbers):
            return None
        is_open = (np.arange(self.width) < numbers.width) & (self.input_relevance > 0)
        inputs = self.kept_inputs[splits.positions]
        is_ramped = is_open[inputs]
        splits = Splits(
            self.groups[inputs[is_ramped]], splits.rows[is_ramped], splits.gains[is_ramped]
        )
        return (
            PiecewiseLinear.from_splits(X, self.groups[is_open], splits, height)
            if is_open.any()
            else None
        )

    def contrasts(self, X: np.ndarray, sample: np.ndarray, scores: np.ndarray) -> Contrasts | None:
        """Return the contrasts among the numeric columns, given a sample's target scores."""
        if not isinstance(numbers := self.columns[0], Numbers):
            return None
        return Contrasts.selected(X, numbers.groups[numbers.varies > 0], sample, scores)

    def of_kind(self, *kinds: type[Column]) -> np.ndarray:
        """Tell for each input, dropped or not, whether it is of one of these kinds."""
        return np.concatenate([np.full(c.width, isinstance(c, kinds)) for c in self.columns])

    @property
    def is_derived(self) -> np.ndarray:
        """For each input, dropped or not, whether it is a ramp or a contrast."""
        return self.of_kind(PiecewiseLinear, Contrasts)

    @cached_property
    def width(self) -> int:
        """The number of inputs, dropped or not."""
        return sum(column.width for column in self.columns)

    @property
    def kept_inputs(self) -> np.ndarray:
        """The positions of the inputs that a network gets."""
        return self._select(np.arange(self.width))

    @property
    def n_kept(self) -> int:
        """The number of inputs that a network gets."""
        return self.width if self.kept is None else len(self.kept)

    @cached_property
    def keeps_sparsity(self) -> bool:
        """Whether zeros stay zeros."""
        return self.kept is None and all(column.keeps_sparsity for column in self.columns)

    def _select(self, values: Any) -> Any:
        return values if self.kept is None else values.take(self.kept, axis=-1)

    def is_past(self, X: Any) -> Any:
        """Return a column that is 1 for rows with no date in the future, and otherwise 0."""
        return math.prod(
            np.where(dates.is_later(X)[:, None], 0.0, 1.0) for dates in self.date_ranges
        )

    def _held(self, X: Any) -> Any:
        return reduce(lambda rows, date_range: date_range(rows), self.date_ranges, X)

    def _inputs(self, column: Column, X: Any, held: Any, y: np.ndarray | None) -> Any:
        """Return one kind's inputs. Only the calendar and short cycles go on into the future."""
        if isinstance(column, Calendar):
            return column.transform(X)
        inputs = column.transform(held) if y is None else column.for_training(held, y)
        if not (self.date_ranges and isinstance(column, Cycles)):
            return inputs
        longest = sum(dates.longest * dates.moves[column.positions] for dates in self.date_ranges)
        return np.where(column.periods <= longest, column.transform(X), inputs)

    def unmuted(self, X: Any, y: np.ndarray | None = None) -> Any:
        """Return all inputs, as if none were screened out."""
        if sparse.issparse(X) and not self.keeps_sparsity:
            X = X.toarray()
        held = self._held(X)
        parts = [self._inputs(column, X, held, y) for column in self.columns]
        join = sparse.hstack if sparse.issparse(X) else np.hstack
        return parts[0] if len(parts) == 1 else join(parts)

    def _every_input(self, X: Any, y: np.ndarray | None = None) -> Any:
        inputs = self.unmuted(X, y)
        if self.muting is not None and sparse.issparse(inputs):
            values = inputs.data * self.muting[inputs.indices]
            return sparse.csr_array((values, inputs.indices, inputs.indptr), inputs.shape)
        return inputs if self.muting is None else inputs * self.muting

    def transform(self, X: Any) -> Any:
        """Return the kept inputs, in float64. A CSR matrix stays one if it can."""
        return self._select(self._every_input(X))

    def having_seen(self, inputs: np.ndarray, changed: np.ndarray | None = None) -> "Encoder":
        """Return the encoder with a reach that includes some rows' kept inputs."""
        low, high = inputs.min(axis=0), inputs.max(axis=0)
        if self.reach is not None:
            old = np.pad(self.reach, [(0, 0), (0, len(low) - self.reach.shape[1])])
            old = old if changed is None else np.where(changed, 0, old)
            low, high = np.minimum(low, old[0]), np.maximum(high, old[1])
        slack = np.full(len(low), np.clip(SLACK * SLACK_ROWS / len(inputs), SLACK, MAX_SLACK))
        if self.reach is not None:
            slack[: self.reach.shape[1]] = self.slack
        elif len(inputs) >= TWO_VALUED_ROWS:  # two values show no trend to follow
            slack[((inputs == low) | (inputs == high)).all(axis=0) & (high > low)] = SLACK / 30
        return replace(self, reach=np.stack([low, high]).astype(np.float64), slack=slack)

    def clipped(self, inputs: Any) -> tuple[Any, Any]:
        """Return inputs that lie little beyond the reach, and the distance that they lost, if any.

        A network extrapolates in a straight line, so one wild cell would decide its row's mean.
        """
        if self.reach is None or sparse.issparse(inputs):
            return inputs, None
        if isinstance(inputs, Symbol):  # it cannot pick out the wild cells
            clipped = saturated(inputs, self.reach[0], self.reach[1], self.slack)
            return clipped, inputs - clipped
        rows, columns = np.nonzero(
            (inputs < self.reach[0] - 1e-6) | (inputs > self.reach[1] + 1e-6)
        )
        if not len(rows):
            return inputs, None
        wild, (low, high) = inputs[rows, columns], self.reach[:, columns]
        slack = np.broadcast_to(self.slack, inputs.shape[1])[columns]
        clipped = inputs.copy()
        clipped[rows, columns] = saturated(wild, low, high, slack)
        return clipped, inputs - clipped

    def for_training(self, X: Any, y: np.ndarray) -> Any:
        """Return the kept inputs in float32, with no full-size copy in float64."""
        if sparse.issparse(X) and self.keeps_sparsity:
            return self._every_input(X).astype(np.float32)
        what, remedy = (
            f"Encoding {X.shape[0]:,} rows as {self.n_kept:,} inputs",
            "Use fewer, or Dask.",
        )
        require_memory(2 * X.shape[0] * self.n_kept, CPU, what, remedy)
        inputs = np.empty((X.shape[0], self.n_kept), np.float32)
        # Slices that stay in the cache, down to a few hundred rows, are three times as quick.
        for part in chunks(X, max(min(16 * self.width, 8000), self.width)):
            inputs[part] = self._select(self._every_input(X[part], y[part]))
        return inputs
