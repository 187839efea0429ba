"""Workers teach a sample's fit the other rows: first the groups' effects, then the members.

The rows are shuffled into blocks by keys that depend only on their places. So partitions may be
sorted, and a task that is run again gives the same result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.dataframe
import numpy as np
import pandas as pd

from .._columns.encoder import Encoder
from .._columns.field import FEW_LEVELS
from .._data.rows import Rows, chunks
from .._data.targets import TargetScaler
from .._engines.devices import CPU
from .._engines.process import fit_settings
from .._fit.prepared import Prepared
from .._fit.problem import Solution
from .._fit.rows import Checked
from .._fit.targets import moved_inside
from .._likelihoods import Likelihood
from .._predictive.posterior import Posterior
from .._terms.base import Query, Term, with_offsets
from .._terms.levels import Levels, Sums
from .._terms.loss import precisions, residuals
from .frames import Part, Sample

BLOCK_CELLS = 3_000_000  # of the matrix, and four times as many inputs
LEAST_VISITS = 1_500_000  # of rows by each member, for which it may go through others' blocks too
MAX_PASSES, MAX_GROUPS = 4, 1_000_000
LATEST_ROWS, LATEST_CELLS = 400_000, 10_000_000  # that come back for each time column
Reader = Callable[[Part], Checked]


@dataclass(frozen=True)
class Units:
    """What a worker needs to turn a partition into the network's rows."""

    read: Reader
    encoder: Encoder
    targets: TargetScaler
    likelihood: Likelihood
    shapes: Checked  # no rows, in arrays of the right shapes
    unit: float  # the weight of one observation
    levels: tuple[Levels, ...]
    monotone: Term | None

    def checked(self, part: Part, taken: np.ndarray) -> Checked:
        """Return the rows that have any weight, but for those with some ranks in their order."""
        rows, others = self.read(part), np.delete(part.order(), taken)
        rows = rows.take(others[rows.weight[others] > 0])
        rows = moved_inside(rows, self.targets, self.likelihood)
        return rows._replace(weight=rows.weight / self.unit)

    def scaled(self, rows: Checked) -> Rows:
        """Return rows as the network sees them, with no wild input."""
        encoder = self.encoder
        inputs = np.empty((len(rows.y), encoder.n_kept), np.float32)
        for chunk in chunks(rows.X, encoder.width):
            inputs[chunk] = encoder.clipped(encoder.transform(rows.X[chunk]))[0]
        query = Query(rows.X, inputs, self.likelihood)
        terms = filter(None, (*self.levels, self.monotone))
        return with_offsets(terms, rows.with_inputs(inputs, self.targets), query)


def _joined(found: list[Sums]) -> Sums:
    return Sums(*map(np.concatenate, zip(*found, strict=True))).merged()


def _group_sums(
    units: Units, posterior: Posterior, levels: Levels, part: Part, taken: np.ndarray
) -> Sums:
    """Return what a partition's rows say of some groups' effects."""
    rows, likelihood = units.checked(part, taken), units.likelihood
    found = [Sums(np.zeros(0), np.zeros((0, 2 + likelihood.n_targets)))]
    for chunk in chunks(rows.X, 8 * units.encoder.width):
        data = units.scaled(some := rows.take(np.arange(chunk.start, chunk.stop)))
        outputs = posterior.of_rows(data, CPU)
        weight = precisions(likelihood, outputs, data).mean(axis=1, keepdims=True)
        feature = levels.feature(Query(some.X, data.X, likelihood))
        found.append(levels.sums(some.X, feature, weight, residuals(likelihood, outputs, data)[0]))
    return _joined(found)


def _merged(levels: Levels, found: list[Sums]) -> Levels:
    """Return the effects given all partitions' sums, for the groups that have enough rows."""
    keys, table = _joined(found)
    kept = np.argsort(-table[:, 0], kind="stable")[:MAX_GROUPS]
    return levels.plus(Sums(keys[kept], table[kept]), levels.fewest_rows)


def _is_latest(X: np.ndarray, starts: dict[int, float]) -> np.ndarray:
    return np.any([X[:, position] >= start for position, start in starts.items()], axis=0)


def _latest(units: Units, starts: dict[int, float], part: Part) -> Checked:
    rows = units.checked(part, np.zeros(0, np.int64))
    return rows.take(_is_latest(rows.X, starts))


def _keyed(units: Units, seed: list[int], part: Part, taken: np.ndarray) -> Any:
    """Return a partition's rows as one frame of numbers, each with a random key."""
    rows = units.checked(part, taken)
    frame = pd.DataFrame(
        np.column_stack([array for array in rows if array is not None]), copy=False
    )
    keys = np.random.default_rng(seed).integers(2**62, size=len(frame))
    return frame.rename(columns=str).assign(key=keys)


def _learned(
    learn: Callable[..., Posterior], units: Units, member: Posterior, frame: Any, *more: Any
) -> Posterior:
    matrix = frame.drop(columns="key").to_numpy()[np.argsort(frame["key"].to_numpy())]
    parts: list[Any] = []
    for like in units.shapes:
        width = 0 if like is None else math.prod(like.shape[1:])
        block, matrix = np.hsplit(matrix, [width])
        parts.append(None if like is None else block.reshape(len(block), *like.shape[1:]))
    with fit_settings():
        return learn(member, units.scaled(Checked(*parts)), *more) if len(frame) else member


@dataclass(frozen=True)
class Rest:
    """The rows beyond a sample, and how to read them."""

    sample: Sample
    read: Reader
    unit: float

    def _levels(self, units: Units, network: Posterior) -> tuple[Levels, ...]:
        pairs = list(zip(self.sample.parts, self.sample.taken, strict=True))
        for number, term in enumerate(units.levels):
            # The sample has enough rows of each of a few levels.
            if not term.key.is_level or (term.is_pair and len(term.keys) <= FEW_LEVELS):
                continue
            shared = [dask.delayed(value, traverse=False) for value in (units, network, term)]
            found = [dask.delayed(_group_sums)(*shared, *pair) for pair in pairs]
            levels = list(units.levels)
            levels[number] = dask.delayed(_merged)(
                dask.delayed(term, traverse=False), found
            ).compute()
            units = replace(units, levels=tuple(levels))
        return units.levels

    def _blocks(self, units: Units, n_members: int, seed: int) -> list[Any]:
        width = sum(math.prod(array.shape[1:]) for array in units.shapes if array is not None)
        cells = self.sample.n_rows * max(width, units.encoder.n_kept / 4)
        shared = dask.delayed(units, traverse=False)
        frames = [
            dask.delayed(_keyed)(shared, [seed, n], *pair)
            for n, pair in enumerate(zip(self.sample.parts, self.sample.kept_out, strict=True))
        ]
        meta = dict.fromkeys(map(str, range(width)), "float64") | {"key": "int64"}
        count = n_members * math.ceil(cells / BLOCK_CELLS / n_members)
        return (
            dask.dataframe.from_delayed(frames, meta).shuffle("key", npartitions=count).to_delayed()
        )

    def _units(self, prepared: Prepared, levels: tuple[Levels, ...]) -> Units:
        shapes = prepared.rows.take(np.arange(0))._replace(copies=None)
        maps = prepared.encoder, prepared.targets, prepared.problem.likelihood
        return Units(self.read, *maps, shapes, self.unit, levels, prepared.monotone)

    def with_latest(self, prepared: Prepared) -> Checked:
        """Return all rows of the latest dates, and the sample's earlier ones, for forecasts."""
        rows, starts = prepared.rows._replace(copies=None), {}
        share = min(LATEST_ROWS, LATEST_CELLS / rows.X.shape[1]) / self.sample.n_rows
        for position in prepared.job.style.positions("time").tolist():
            if len(times := np.sort(rows.X[np.isfinite(rows.X[:, position]), position])):
                start = times[-1 - int(share * len(times))] if share < 1 else -np.inf
                if times[-1] > start:  # or one date has too many rows
                    starts[position] = np.nextafter(start, np.inf)
        if not starts:
            return rows
        units = dask.delayed(self._units(prepared, ()), traverse=False)
        found = dask.compute(*(dask.delayed(_latest)(units, starts, p) for p in self.sample.parts))
        columns = zip(rows.take(~_is_latest(rows.X, starts)), *found, strict=True)
        joined: list[Any] = [
            None if parts[0] is None else np.concatenate(parts) for parts in columns
        ]
        return Checked(*joined)

    def __call__(
        self, prepared: Prepared, solution: Solution
    ) -> tuple[tuple[Levels, ...], Posterior]:
        """Return the groups' effects and the network, once they have learned from these rows."""
        problem, members = prepared.problem, solution.posterior.members()  # type: ignore[attr-defined]
        units = self._units(prepared, prepared.levels)
        units = replace(units, levels=self._levels(units, solution.posterior))
        blocks = self._blocks(units, len(members), problem.split_seed)
        shared = dask.delayed(units, traverse=False)
        visits = min(LEAST_VISITS / self.sample.n_rows, MAX_PASSES)
        n_steps, ends = max(round(visits * len(blocks)), len(blocks) // len(members)), []
        learn = dask.delayed(prepared.job.method.further, traverse=False)
        for number, member in enumerate(members):
            member = dask.delayed(member, traverse=False)
            for step in range(n_steps):
                place = step * len(members) + number + step * len(members) // len(blocks)
                seed, block = [problem.split_seed, number, step], blocks[place % len(blocks)]
                member = dask.delayed(_learned)(learn, shared, member, block, step / n_steps, seed)
            ends.append(member)
        return units.levels, type(members[0]).together(dask.compute(*ends))
