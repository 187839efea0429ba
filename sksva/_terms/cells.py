"""Hashed cells of random grids, which follow near neighbours and sharp rules and keep no row.

A grid is a list of random cuts, and a row's cell is the side that it takes of each. Two rows share
the cell of k cuts with a chance of about exp(-k * distance), so ridge regression on the cells is
kriging with a Laplace kernel (Rahimi and Recht, 2007). The first few cuts of each grid give a
coarse scale, and more give finer ones. All cells' weights are added up in one hashed table.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.rows import chunks, spaced
from .._engines.choice import COMPILES
from .._engines.parallel import shared_out
from .._engines.symbols import in_turns, looked_up
from .._kernels.cells import BLOCK, cell_codes, cell_sums, number_cells
from .._likelihoods import Likelihood
from .._model.storage import Stored
from .base import Batch, Moments, Query, Term

N_GRIDS, DEPTHS = 64, (3, 8, 20)
RIDGE, N_STEPS = 0.5, 10
LEAST_SUBJECTS = 5  # in a cell that is kept
SLOTS_PER_ROW, LEAST_SLOTS = 128, 2**20  # the second is shared among the targets
MAX_PLACING_ROWS = 5000
ROUNDING = 1e-9  # of an input's range
APART = 2**40  # each grid's codes lie below the next one's
LARGEST_ENTRY = np.iinfo(np.int16).max


def _thresholds(values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw cuts between an input's values: half by the rows on both sides, and half by the gap."""
    values, counts = np.unique(values.astype(np.float64), return_counts=True)
    below, gaps = np.cumsum(counts)[:-1] / counts.sum(), np.diff(values)
    masses = counts[:-1] + counts[1:], gaps * np.sqrt(below * (1 - below))
    # Rounding must not decide a row's side, as it would among a cycle's zeros.
    kept = [mass * (gaps > ROUNDING * gaps.sum()) for mass in masses]
    chosen = rng.choice(len(gaps), count, p=sum(mass / mass.sum() for mass in kept) / 2)
    return values[chosen] + gaps[chosen] * rng.uniform(0.2, 0.8, count)


@dataclass(frozen=True)
class Grids(Stored, tag="grids"):
    """Each cut's input and threshold, and the number that it adds to the code of a row above it.

    All are shaped (cuts, grids). A scale's code starts from its entry in ``salts``.
    """

    positions: np.ndarray
    thresholds: np.ndarray
    steps: np.ndarray
    depths: np.ndarray
    salts: np.ndarray  # (scales, grids)

    @classmethod
    def draw(
        cls, x: np.ndarray, inverse_scales: np.ndarray, rng: np.random.Generator
    ) -> "Grids | None":
        """Cut each input in proportion to the root of its spread in length scales, if any has."""
        x, shape = x[spaced(len(x), MAX_PLACING_ROWS)], (DEPTHS[-1], N_GRIDS)
        rates = np.sqrt(
            inverse_scales * np.abs(x - np.median(x, axis=0)).mean(axis=0), dtype=np.float64
        )
        if not rates.any():
            return None
        positions, thresholds = (
            rng.choice(len(rates), shape, p=rates / rates.sum()),
            np.empty(shape),
        )
        for position in np.unique(positions):
            is_here = positions == position
            thresholds[is_here] = _thresholds(x[:, position], is_here.sum(), rng)
        steps, salts = (rng.integers(2**32, size=(n, N_GRIDS)) for n in (shape[0], len(DEPTHS)))
        salts += APART * np.arange(N_GRIDS)
        return cls(positions, thresholds, steps, np.array(DEPTHS), salts)

    def formula(self, x: Any, grids: slice = slice(None)) -> Any:
        """Return some grids' codes, shaped (rows, scales, grids), as whole float64 numbers."""
        is_above = x[:, self.positions[:, grids]] > self.thresholds[:, grids]
        added = is_above * self.steps[:, grids].astype(np.float64)
        sums = [added[:, :depth].sum(axis=1) for depth in self.depths.tolist()]
        return np.stack(sums, 1) + self.salts[:, grids]

    def blocked(self, x: np.ndarray) -> np.ndarray:
        """Return the codes by a compiled loop, shaped (blocks, scales, grids, a block's rows)."""
        rows = np.zeros((-(-len(x) // BLOCK) * BLOCK, x.shape[1]))
        rows[: len(x)] = x
        blocks = rows.reshape(-1, BLOCK, x.shape[1]).mT
        codes = np.empty((len(blocks), *self.salts.shape, BLOCK))
        tables = self.positions, self.thresholds, self.steps, self.depths, self.salts
        arrays: Any = [np.require(a, None, ["C", "W"]) for a in (blocks, *tables)]
        cell_codes(*arrays, np.empty(BLOCK), codes)  # type: ignore[call-arg]
        return codes

    def codes(self, x: Any) -> Any:
        """Do as ``formula``, quickly if the rows are an array."""
        if not (COMPILES and isinstance(x, np.ndarray)):
            return self.formula(x)
        by_grid = np.moveaxis(self.blocked(x), 0, 2).reshape(*self.salts.shape, -1)
        return np.moveaxis(by_grid[..., : len(x)], -1, 0)


def _conjugate_residuals(times: Callable[[np.ndarray], np.ndarray], left: np.ndarray) -> np.ndarray:
    """Solve a symmetric system roughly, for each column of a right-hand side.

    The residual is the error of the kriged values. Conjugate gradients would let it rise and fall.
    """
    solution, direction, image, norm = 0 * left, 0 * left, 0 * left, 1.0
    for _ in range(N_STEPS):
        product = times(left)
        before, norm = norm, (left * product).sum(axis=0)
        direction, image = (
            new + norm / (before + 1e-30) * old
            for new, old in ((left, direction), (product, image))
        )
        step = (left * image).sum(axis=0) / ((image**2).sum(axis=0) + 1e-30)
        solution, left = solution + step * direction, left - step * image
    return solution


def _numbered(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct codes, in any order, and each code's place among them."""
    if not COMPILES:
        return np.unique(codes, return_inverse=True)
    distinct, places = np.empty(codes.size), np.empty(codes.T.shape, np.int32)
    slots = np.full(4 << len(codes).bit_length(), -1, np.int32)
    count = number_cells(np.ascontiguousarray(codes.T), slots, distinct, places)
    return distinct[:count].copy(), places.T


class Scale(NamedTuple):
    """The cells that some rows lie in at one scale, as a matrix shaped (rows, cells)."""

    codes: np.ndarray
    members: Any

    @classmethod
    def of(cls, codes: np.ndarray, subjects: np.ndarray) -> "Scale":
        """Return the cells that hold enough subjects, given rows' codes shaped (rows, grids).

        The leading rows each have a subject, numbered from 0. Any further rows count for nothing.
        """
        distinct, places = _numbered(codes)
        values = np.full(codes.size, N_GRIDS**-0.5, np.float32)
        starts = np.arange(0, codes.size + 1, codes.shape[1], dtype=np.int32)
        members = sparse.csr_array((values, places.ravel(), starts))
        rows = np.arange(len(subjects))
        shape = subjects.max() + 1, len(codes)
        by_subject = sparse.csr_array((np.ones(len(rows), "f"), (subjects, rows)), shape) @ members
        kept = np.flatnonzero(np.bincount(by_subject.indices) >= LEAST_SUBJECTS)
        return cls(distinct[kept], members[:, kept])

    @property
    def overlap(self) -> float:
        """The chance that two of the rows share a cell."""
        counts, n_rows = np.bincount(self.members.indices), self.members.shape[0]
        return float(counts @ (counts - 1.0) / (N_GRIDS * n_rows * max(n_rows - 1, 1)))

    def krige(self, residuals: np.ndarray, weight: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
        """Return each row's dual coefficient, for each column of residuals and their weights."""
        shared, root = self.members, np.sqrt(weight, dtype=np.float32)
        # In a grid whose cell was not kept, a row counts as alone, which adds only to the diagonal.
        alone = 1 - np.diff(shared.indptr) / N_GRIDS
        diagonal = (ridge + weight * alone[:, None]).astype(np.float32)

        def times(values: np.ndarray) -> np.ndarray:
            return root * (shared @ (shared.T @ (root * values))) + diagonal * values

        return root * _conjugate_residuals(times, (root * residuals).astype(np.float32))


def kriging_weight(likelihood: Likelihood, weight: np.ndarray) -> np.ndarray:
    """Return residuals' weights as the cells take them: log odds have a scale of their own."""
    return weight if likelihood.classifies else weight / weight.mean(axis=0)


@dataclass(frozen=True)
class Cells(Term, tag="cells"):
    """A table of weights, shaped (targets, slots), in whole multiples of a ``unit``."""

    grids: Grids
    table: np.ndarray
    unit: float
    limit: float  # of an output
    factors: np.ndarray  # that held-out rows gave each scale
    overlaps: np.ndarray

    name = "cells"

    @classmethod
    def empty(
        cls, grids: Grids, scales: list[Scale], factors: np.ndarray, n_targets: int, limit: float
    ) -> "Cells":
        """Return a table of zeros with room for the rows of some scales."""
        room = SLOTS_PER_ROW * scales[0].members.shape[0]
        size = 2 ** round(np.log2(min(room, max(room, LEAST_SLOTS) / n_targets)))
        overlaps = np.array([scale.overlap + N_GRIDS / size for scale in scales])
        return cls(grids, np.zeros((n_targets, size), np.int16), 0.0, limit, factors, overlaps)

    def _slots(self, codes: Any) -> Any:
        size = self.table.shape[1]
        return (codes - size * np.floor(codes / size)).astype(np.int64)

    def plus(self, scales: list[Scale], coefficients: list[np.ndarray]) -> "Cells":
        """Return the cells with some rows' dual coefficients added, scale by scale."""
        table = self.table * np.float32(self.unit)
        for scale, dual, factor in zip(scales, coefficients, self.factors, strict=True):
            weights, slots = (
                factor / N_GRIDS**0.5 * (scale.members.T @ dual),
                self._slots(scale.codes),
            )
            for row, column in zip(table, weights.T, strict=True):
                np.add.at(row, slots, column.astype(np.float32))
        unit = float(np.abs(table).max()) / LARGEST_ENTRY + 1e-30
        return replace(self, table=np.round(table / unit).astype(np.int16), unit=unit)

    def moments(self, query: Query, centre: Any) -> Moments:
        # Cells recall neighbours in time too, which say nothing of the future.
        return Moments(query.is_past * self(query.x))

    def updated(self, batch: Batch) -> tuple["Cells", Batch]:
        """Krige further rows' residuals, as firmly as the rows seen have already set the cells."""
        query, (errors, weight) = batch.query, batch.residuals
        weight = query.is_past * kriging_weight(query.likelihood, weight)
        scales = scales_of(self.grids, query.x, np.unique(query.x, axis=0, return_inverse=True)[1])
        ridges = RIDGE + batch.seen * self.overlaps
        duals = [scale.krige(errors, weight, r) for scale, r in zip(scales, ridges, strict=True)]
        return self.plus(scales, duals), batch

    def __call__(self, x: Any) -> Any:
        """Return what the cells add to the outputs, shaped (rows, targets)."""
        if COMPILES and isinstance(x, np.ndarray):
            codes = self.grids.blocked(x).reshape(-1, self.grids.salts.size, BLOCK)
            sums: Any = np.zeros((len(codes), len(self.table), BLOCK))
            cell_sums(codes, np.require(self.table, None, ["C", "W"]), sums)
            sums = sums.mT.reshape(-1, len(self.table))[: len(x)]
        else:
            sums, (n_cuts, n_grids) = np.zeros(len(self.table)), self.grids.positions.shape
            for grids in in_turns(x, n_grids, 3 * n_cuts):
                slots = self._slots(self.grids.formula(x, grids))
                entries = [
                    looked_up(entries_of, slots).sum(axis=2).sum(axis=1)
                    for entries_of in self.table
                ]
                sums = sums + np.stack(entries, 1)
        return (self.unit * sums).clip(-self.limit, self.limit)


def scales_of(grids: Grids, x: np.ndarray, subjects: np.ndarray) -> list[Scale]:
    """Return the cells of some rows at each scale."""
    codes = np.concatenate([grids.codes(x[part]) for part in chunks(x, grids.positions.size)])
    return shared_out(lambda scale: Scale.of(scale, subjects), codes.swapaxes(0, 1))
