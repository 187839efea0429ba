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

from .._data.rows import Rows, chunks
from .._direct.levels import Levels
from .._direct.loss import Loss, centre, noise_level, residuals
from .._direct.stream import with_offsets
from .._engines.devices import CPU
from .._engines.process import fit_settings
from .._predictive.posterior import Posterior
from .._prepare.job import Prepared
from .._prepare.rows import Checked
from .._prepare.targets import moved_inside
from .._problem import Solution
from .frames import Part, Sample

BLOCK_CELLS = 3_000_000  # of the matrix, and four times as many inputs
LEAST_VISITS = 1_500_000  # of rows by each member, for which it may go through others' blocks too
MAX_PASSES, MAX_GROUPS = 4, 1_000_000
Reader = Callable[[Part], Checked]


@dataclass(frozen=True)
class Units:
    """What a worker needs to turn a partition into the network's rows."""

    read: Reader
    prepared: Prepared  # without its rows
    unit: float  # the weight of one observation
    levels: tuple[Levels, ...]

    def checked(self, part: Part, taken: np.ndarray) -> Checked:
        """Return the rows that have any weight, but for those at some positions."""
        rows = self.read(part)
        rows = rows.take(np.setdiff1d(np.flatnonzero(rows.weight), taken))
        rows = moved_inside(rows, self.prepared.targets, self.prepared.problem.likelihood)
        return rows._replace(weight=rows.weight / self.unit)

    def scaled(self, rows: Checked) -> Rows:
        """Return rows as the network sees them, with no wild input."""
        encoder = self.prepared.encoder
        inputs = np.empty((len(rows.y), encoder.n_kept), np.float32)
        for own in chunks(rows.X, encoder.width):
            inputs[own] = encoder.tamed(encoder.transform(rows.X[own]))[0]
        return with_offsets(self.levels, rows.with_inputs(inputs, self.prepared.targets), rows.X)


def _sums(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.column_stack([np.bincount(places, own, len(distinct)) for own in values.T])


def _group_sums(
    units: Units, posterior: Posterior, number: int, part: Part, taken: np.ndarray
) -> Any:
    """Return a partition's groups, and each one's rows, precision and weighted residuals."""
    rows, likelihood = units.checked(part, taken), units.prepared.problem.likelihood
    levels, found = units.levels[number], [(np.zeros(0), np.zeros((0, 2 + likelihood.n_targets)))]
    for own in chunks(rows.X, 8 * units.prepared.encoder.width):
        data = units.scaled(some := rows.take(np.arange(own.start, own.stop)))
        outputs, loss = posterior.of_rows(data, CPU), Loss(likelihood, replace(data, offset=None))
        noise = np.zeros(0) if likelihood.classifies else noise_level(likelihood, outputs)
        precisions = loss.curvature(centre(likelihood, outputs), noise).mean(axis=1)[:, None]
        pulls = precisions * residuals(likelihood, outputs, data)[0]
        found.append((levels.key(some.X), np.hstack([1 + 0 * precisions, precisions, pulls])))
    return _sums(*map(np.concatenate, zip(*found, strict=True)))


def _merged(levels: Levels, found: list[Any]) -> Levels:
    """Return the effects given all partitions' sums. A lone row's would tell its target."""
    keys, sums = _sums(*map(np.concatenate, zip(*found, strict=True)))
    kept = np.argsort(-sums[:, 0], kind="stable")[:MAX_GROUPS]
    kept = np.sort(kept[(sums[kept, 0] > 1) | np.isin(keys[kept], levels.keys)])
    return levels.plus(keys[kept], sums[kept, 1], sums[kept, 2:])


def _keyed(units: Units, seed: list[int], part: Part, taken: np.ndarray) -> Any:
    """Return a partition's rows as one frame of numbers, each with a random key."""
    rows = units.checked(part, taken)
    frame = pd.DataFrame(np.column_stack([own for own in rows if own is not None]), copy=False)
    keys = np.random.default_rng(seed).integers(2**62, size=len(frame))
    return frame.rename(columns=str).assign(key=keys)


def _learned(
    learn: Callable[..., Posterior], units: Units, member: Posterior, frame: Any, *more: Any
) -> Posterior:
    matrix = frame.drop(columns="key").to_numpy()[np.argsort(frame["key"].to_numpy())]
    parts: list[Any] = []
    for like in units.prepared.rows:  # which has the shapes of the parts
        width = 0 if like is None else math.prod(like.shape[1:])
        own, matrix = np.hsplit(matrix, [width])
        parts.append(None if like is None else own.reshape(len(own), *like.shape[1:]))
    with fit_settings():
        return learn(member, units.scaled(Checked(*parts)), *more) if len(frame) else member


@dataclass(frozen=True)
class Rest:
    """The rows beyond a sample, and how to read them."""

    sample: Sample
    read: Reader
    unit: float

    def _levels(self, units: Units, member: Posterior) -> tuple[Levels, ...]:
        pairs = list(zip(self.sample.parts, self.sample.taken, strict=True))
        for number in range(len(units.levels)):
            shared = dask.delayed(units, traverse=False), dask.delayed(member, traverse=False)
            found = [dask.delayed(_group_sums)(*shared, number, *own) for own in pairs]
            levels = list(units.levels)
            levels[number] = dask.delayed(_merged)(
                dask.delayed(levels[number], traverse=False), found
            ).compute()
            units = replace(units, levels=tuple(levels))
        return units.levels

    def _blocks(self, units: Units, n_members: int) -> list[Any]:
        rows, seed = units.prepared.rows, units.prepared.problem.split_seed
        width = sum(math.prod(own.shape[1:]) for own in rows if own is not None)
        cells = self.sample.n_rows * max(width, units.prepared.encoder.n_kept / 4)
        shared = dask.delayed(units, traverse=False)
        frames = [
            dask.delayed(_keyed)(shared, [seed, n], *own)
            for n, own in enumerate(zip(self.sample.parts, self.sample.kept_out, strict=True))
        ]
        meta = dict.fromkeys(map(str, range(width)), "float64") | {"key": "int64"}
        count = n_members * math.ceil(cells / BLOCK_CELLS / n_members)
        return (
            dask.dataframe.from_delayed(frames, meta).shuffle("key", npartitions=count).to_delayed()
        )

    def __call__(
        self, method: Any, prepared: Prepared, levels: tuple[Levels, ...], solution: Solution
    ) -> tuple[tuple[Levels, ...], Posterior]:
        """Return the groups' effects and the network, once they have learned from these rows."""
        problem, members = prepared.problem, solution.posterior.members()  # type: ignore[attr-defined]
        bare = replace(problem, data=problem.data.take(none := np.arange(0)), validation=None)
        shapes = prepared.rows.take(none)._replace(copies=None)
        units = Units(self.read, prepared._replace(problem=bare, rows=shapes), self.unit, levels)
        units = replace(units, levels=self._levels(units, members[0]))
        blocks, shared = self._blocks(units, len(members)), dask.delayed(units, traverse=False)
        visits = min(LEAST_VISITS / self.sample.n_rows, MAX_PASSES)
        n_steps, ends = max(round(visits * len(blocks)), len(blocks) // len(members)), []
        learn = dask.delayed(method.further, traverse=False)
        for number, member in enumerate(members):
            member = dask.delayed(member, traverse=False)
            for step in range(n_steps):
                place = step * len(members) + number + step * len(members) // len(blocks)
                seed, block = [problem.split_seed, number, step], blocks[place % len(blocks)]
                member = dask.delayed(_learned)(learn, shared, member, block, step / n_steps, seed)
            ends.append(member)
        return units.levels, type(members[0]).together(dask.compute(*ends))
