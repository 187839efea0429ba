"""Runs rows through a belief, with the compiled or the batched filter."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import torch
from scipy import sparse

from .._data.batches import DeviceRows
from .._data.rows import Rows, Schedule
from .._engines.choice import LAUNCH_WORK, Engine
from .._engines.devices import tensor
from .._engines.stopping import short_calls
from .._kernels import filtering as kernels
from .._likelihoods import Likelihood
from .._likelihoods.compiled import tilt_address
from .batched import filter_batch
from .belief import Belief
from .layout import Layout

N_SAMPLES = 100  # in the stochastic estimate of a softmax's Z
N_SETS = 16  # of such samples, which the rows take in turn
MAX_MEAN_VISITS, MIN_VISITS = 4, 1000  # in a pass: for each row, or else in all
UPDATE_WORK = 15  # multiply-adds for each weight that a row touches
RAMP = 16  # a batch holds at most one row for every so many seen


def ramped_bounds(n_rows: int, batch_size: int, rows_seen: int) -> np.ndarray:
    """Return batch bounds. Early batches are small, while each row changes much."""
    bounds = [0]
    while bounds[-1] < n_rows:
        size = min(max((rows_seen + bounds[-1]) // RAMP, 1), batch_size)
        bounds.append(min(bounds[-1] + size, n_rows))
    return np.array(bounds)


class Filter:
    """A filter over some rows."""

    def __init__(
        self,
        layout: Layout,
        likelihood: Likelihood,
        data: Rows,
        batch_size: int,
        engine: Engine,
    ) -> None:
        # A heavy row is visited several times, since one large step is far from the same.
        unit = max(data.total_weight / max(len(data) * MAX_MEAN_VISITS, MIN_VISITS), 1)
        self._visits = np.maximum(np.round(data.weight / unit), 1).astype(np.int64)
        # A message raised to a large power overshoots, unless the model is linear and Gaussian.
        # So the evidence is capped.
        self.discount = unit if likelihood.classifies or len(layout.sizes) > 2 else 1.0
        weight = data.weight / (self._visits * self.discount)
        data = replace(data, weight=weight.astype(np.float32))
        self.data, self.batch_size = data, batch_size
        self.device, self.compiled = engine
        # The noise's update is exact for one observation and overshoots for many.
        self.noise_share = 1 / max(float(data.weight.max()), 1.0)
        if not self.compiled:
            self.rows = DeviceRows(data, self.device)
        elif sparse.issparse(X := data.X):
            self._inputs = X.data, np.asarray(X.indices, np.int32), np.asarray(X.indptr, np.int64)
        else:
            self._inputs = X.reshape(-1), np.zeros(0, np.int32), np.zeros(0, np.int64)
        self.adopt(layout, likelihood)

    def adopt(self, layout: Layout, likelihood: Likelihood) -> None:
        """Go on with the same rows, and a network that may have further outputs."""
        self.layout = layout
        self.likelihood = likelihood if self.compiled else likelihood.on(self.device, torch.float64)
        if self.compiled:
            self._sizes, self._gains = np.array(layout.sizes), np.array(layout.gains, np.float32)
            self._scratch = kernels.workspace(self._sizes, N_SAMPLES)

    @property
    def row_work(self) -> float:
        """The multiply-adds in one row's update, or as many as would take its time."""
        arithmetic = UPDATE_WORK * self.layout.work(self.data.X.size / len(self.data))
        return arithmetic + (0 if self.compiled else LAUNCH_WORK / self.batch_size)

    def visits(self, rows: np.ndarray) -> np.ndarray:
        """Repeat each row as often as a pass visits it."""
        return np.repeat(rows, self._visits[rows])

    def orders(self, rows: np.ndarray, rng: np.random.Generator) -> Iterator[Any]:
        """Yield the visits to some rows in a new order for each pass, shuffled where they are."""
        visits = self.visits(rows)
        return (
            map(rng.permutation, repeat(visits)) if self.compiled else self.rows.orders(visits, rng)
        )

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        """Return the sets of normal numbers that a stochastic tilt takes."""
        if not self.likelihood.tilt_is_stochastic:
            return np.zeros((1, 1, 1), np.float32)
        shape = (N_SETS, self.likelihood.n_outputs, N_SAMPLES // 2)
        half = rng.standard_normal(shape, np.float32)
        # Mirrored pairs cancel the largest part of the variance gradient's noise.
        return np.concatenate([half, -half], axis=-1)

    def run(self, belief: Belief, rows: Any, rows_seen: int, rng: np.random.Generator) -> float:
        """Update the belief in place with rows in order, and return the sum of ln Z."""
        draws = self.draws(rng)
        if not self.compiled:
            bounds = ramped_bounds(len(rows), self.batch_size, rows_seen)
            return self.discount * self._run_batches(belief, Schedule(rows, bounds), draws)
        calls = short_calls(len(rows), self.row_work, N_SETS)
        return self.discount * sum(self._call(belief, rows[slice(*ends)], draws) for ends in calls)

    def _call(self, belief: Belief, rows: np.ndarray, draws: np.ndarray) -> float:
        return kernels.filter_rows(
            self._inputs,
            self.data.targets,
            self.data.weight,
            rows,
            self._sizes,
            self._gains,
            belief.means,
            belief.variances,
            belief.noise,
            tilt_address(self.likelihood),
            self.likelihood.table,
            draws,
            self.noise_share,
            self.layout.activation == "sign",
            self.layout.weights == "gaussian",
            self._scratch,
        )

    def _run_batches(self, belief: Belief, schedule: Schedule, draws: np.ndarray) -> float:
        state = means, variances, noise = [
            tensor(array, self.device) for array in belief.unpadded(self.layout)
        ]
        normals = tensor(draws, self.device).double()
        turns = torch.arange(len(schedule.rows), device=self.device) % len(draws)
        update = partial(filter_batch, self.layout, self.likelihood, means, variances, noise)
        evidence = self.rows.run(
            lambda batch, turn: update(batch, normals[turn], self.noise_share),
            schedule,
            turns.split(np.diff(schedule.bounds).tolist()),
        )
        belief.adopt(self.layout, *(part.cpu().numpy() for part in state))
        return float(evidence.sum())
