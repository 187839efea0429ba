"""The members' view of the outputs: one Gaussian each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .._data.batches import Inputs
from .._data.rows import Rows
from .._engines.devices import CPU, tensor
from .._engines.panels import Panels, limited
from .._engines.symbols import in_turns
from .._kernels import codes
from .._kernels.prediction import exact_outputs, output_moments
from .._likelihoods import Likelihood
from .._network.passes import affine
from .._predictive.posterior import N_FUNCTIONS, Outputs, Posterior
from .belief import PRIOR_VARIANCE, Belief
from .layout import Layout
from .moments import propagate

MAX_DRAWN = 200_000  # weights and units of the drawn networks that run together: a cache's worth
TETHERED_ROWS = 1000  # an average has caught up with earlier ones
NUMPY_WORK = 3e5  # below this many multiply-adds, PyTorch's cost per call dominates


@dataclass(frozen=True)
class FilterPosterior(Posterior, tag="filters"):
    """The beliefs of some members, along a first axis, laid out as ``layout.compact``."""

    layout: Layout
    likelihood: Likelihood
    means: np.ndarray
    variances: np.ndarray
    noise: np.ndarray
    rows_seen: int
    fitted_rows: float = 0.0  # the rows' worth of evidence from ``fit``, until a stream goes on
    variance_factor: float = 1.0  # on the predicting outputs' variances
    single: bool = False  # whether float32 will do, as it does for standardised inputs
    latest: np.ndarray | None = None  # where a stream's means are, if ``means`` is their average

    @classmethod
    def of(
        cls, layout: Layout, likelihood: Likelihood, beliefs: Sequence[Belief], rows_seen: int = 0
    ) -> "FilterPosterior":
        """Return the posterior of beliefs, without their padding."""
        means = np.stack([layout.unpadded(belief.means) for belief in beliefs])
        variances = np.stack([layout.unpadded(belief.variances) for belief in beliefs])
        noise = np.stack([belief.noise for belief in beliefs])
        averages = [
            layout.unpadded(belief.average) for belief in beliefs if belief.average is not None
        ]
        if not averages:
            return cls(layout, likelihood, means, variances, noise, rows_seen)
        return cls(
            layout, likelihood, np.stack(averages), variances, noise, rows_seen, latest=means
        )

    def members(self) -> list["FilterPosterior"]:
        """Return each member on its own."""
        each = zip(self.means[:, None], self.variances[:, None], self.noise[:, None], strict=True)
        return [replace(self, means=m, variances=v, noise=noise) for m, v, noise in each]

    @classmethod
    def together(cls, members: Sequence["FilterPosterior"]) -> "FilterPosterior":
        """Undo ``members``."""
        names = ("means", "variances", "noise")
        arrays: Any = {n: np.concatenate([getattr(member, n) for member in members]) for n in names}
        return replace(members[0], **arrays)

    def with_inputs(self, count: int) -> "FilterPosterior":
        """Return the posterior with so many inputs, where new ones have their prior."""
        network, prior = (
            self.layout.compact,
            PRIOR_VARIANCE if self.layout.weights == "gaussian" else 1,
        )
        if count == network.sizes[0]:
            return self
        return replace(
            self,
            layout=replace(self.layout, sizes=network.with_inputs(count).sizes),
            means=network.more_inputs(self.means, count, 0),
            variances=network.more_inputs(self.variances, count, prior),
            latest=None if self.latest is None else network.more_inputs(self.latest, count, 0),
        )

    def beliefs(self) -> list[Belief]:
        """Return a copy of each member's belief, to train further."""
        arrays = [self.means, self.variances]
        if self.latest is not None:
            arrays = [self.latest, self.variances, self.means]
        padded = np.zeros((len(arrays), len(self.means), self.layout.size), np.float32)
        for flat, compact in zip(padded, arrays, strict=True):
            self.layout.fill(flat, compact)
        each = zip(*padded[:2], np.array(self.noise), *padded[2:], strict=True)
        return [Belief(*arrays) for arrays in each]

    def tethered(self, rows: Rows) -> "FilterPosterior":
        """Pull each average to within one std of its filter's own outputs, on the last rows.

        The filter's noise and variances allow for no more. A larger gap is drift, or a new input.
        """
        if self.latest is None:
            return self
        rows = rows.take(np.arange(len(rows))[-TETHERED_ROWS:])
        (averaged, *_), (mean, variance, _) = (
            replace(self, means=means, single=True).of_rows(rows, CPU)
            for means in (self.means, self.latest)
        )
        assert variance is not None
        gaps = np.abs(averaged - mean) / np.sqrt(variance)
        kept = 1 / gaps.max(axis=(1, 2)).clip(min=1).astype(np.float32)
        return replace(self, means=self.latest + kept[:, None] * (self.means - self.latest))

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.layout.sizes[1:-1]

    @property
    def work(self) -> int:
        return 3 * self.means.size

    @property
    def footprint(self) -> int:
        hidden = 0 if self.single else sum(self.layout.sizes[1:-1])
        return 4 * len(self.means) * (hidden + self.layout.sizes[-1]) + 64 * self.layout.sizes[-1]

    @property
    def spared(self) -> int:
        return self.single * 4 * len(self.means) * sum(self.hidden)

    def _reported(self, means: Any, variances: Any) -> Outputs:
        if self.layout.weights != "gaussian":
            # EBP's variance is a fixed step size, and must not shift the prediction.
            means = self.likelihood.keep_mean(means, variances)
        if self.variance_factor != 1:
            predicts = np.arange(self.likelihood.n_outputs) < self.likelihood.n_targets
            variances = variances * np.where(predicts, self.variance_factor, 1)
        return Outputs(means, variances, self.likelihood.believed_noise(self.noise)[:, None])

    def formula(self, x: Any) -> Outputs:
        layers, x = self.layout.compact.layers, limited(x) if self.single else x
        moments = [
            propagate(self.layout, layers(self.means[members]), layers(self.variances[members]), x)
            for members in in_turns(x, len(self.means), 12 * max(self.layout.sizes[1:]))
        ]
        return self._reported(*map(np.concatenate, zip(*moments, strict=True)))

    def outputs(self, x: Inputs, spread: bool) -> Outputs:
        layout = self.layout
        if self.single and (panels := Panels.of(x, layout.sizes, len(self.means))):
            moments = self.means, self.variances, self.means**2, np.array(layout.gains, np.float32)
            sign = layout.activation == "sign"
            return self._reported(*panels.run(output_moments, *moments, sign, n_results=2))
        if isinstance(x, torch.Tensor) and x.is_cpu and len(x) * self.work <= NUMPY_WORK:
            return self.formula(x.numpy())
        means, variances = (
            layout.compact.layers(self._on(x.device, n)) for n in ("means", "variances")
        )
        mean, variance = propagate(layout, means, variances, limited(x) if self.single else x)
        return self._reported(mean.cpu().numpy(), variance.cpu().numpy())

    def functions(self, x: Inputs) -> Outputs:
        """Draw networks from each member, and give their outputs that member's moments."""
        n_members = len(self.means)
        count, (mean, variance, noise) = max(N_FUNCTIONS // n_members, 4), self.outputs(x, True)
        assert variance is not None
        each = [self._drawn_outputs(x, mean.shape[1], n, count) for n in range(n_members)]
        drawn = np.array(each, np.float64)
        drawn -= drawn.mean(axis=1, keepdims=True)
        drawn *= np.sqrt(variance[:, None]) / (drawn.std(axis=1, keepdims=True) + 1e-150)
        drawn += mean[:, None]
        return Outputs(drawn.reshape(-1, *mean.shape[1:]), None, noise.repeat(count, axis=0))

    def _drawn_outputs(self, x: Inputs, n_rows: int, member: int, count: int) -> np.ndarray:
        """Return the outputs of so many networks that are drawn from a member."""
        network, is_relu = self.layout.compact, self.layout.activation == "relu"
        if self.single and is_relu and (panels := Panels.of(x, network.sizes, count)):
            return panels.run(exact_outputs, self._drawn(member, range(count)), codes.RELU)[0]
        size = MAX_DRAWN // (network.size + n_rows * max(network.sizes[1:]))
        size, parts = max(size * isinstance(x, torch.Tensor), 1), []
        for start in range(0, count, size):
            values: Any = x
            weights = self._drawn(member, range(start, min(start + size, count)))
            for number, layer in enumerate(network.layers(weights)):
                if number:
                    values = values.relu_() if is_relu else values.sign()
                values = affine(values, tensor(layer, x.device))
            parts.append(values.cpu().numpy().reshape(len(weights), n_rows, -1))
        return np.concatenate(parts)

    def _drawn(self, member: int, places: range) -> np.ndarray:
        """Return a member's weights, moved by its stds in fixed directions, times their gains."""
        size = self.means.shape[1]
        bits = [np.random.PCG64([member, place]).random_raw(size // 64 + 1) for place in places]
        flips = np.unpackbits(np.array(bits, "<u8").view(np.uint8), axis=1)[:, :size]
        signs = 2 * flips.astype(np.float32) - 1
        weights = self.means[member] + np.sqrt(self.variances[member]) * signs
        for layer, gain in zip(self.layout.compact.layers(weights), self.layout.gains, strict=True):
            layer *= gain
        return weights
