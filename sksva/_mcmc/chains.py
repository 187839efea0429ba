"""Runs a batch of chains: an optimiser's start, warm-up, then draws."""

from dataclasses import dataclass, replace
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from .._data.rows import Rows
from .._engines.choice import Engine
from .._engines.clock import Turns, paced, time_share, within
from .._engines.devices import generator, tensor
from .._engines.progress import progress
from .._likelihoods import Likelihood
from .._network.activations import ACTIVATIONS
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._network.start import optimised_start
from .._predictive.sanity import N_ATTEMPTS, is_wild
from .adaptation import STRAINED, Probe, force_limit, uncorrected_step
from .dynamics import TRANSITIONS, Motion
from .posterior import SampledPosterior
from .potential import Chains, Potential
from .prior import Prior

WARMUP_BLOCKS, N_RESTRAINTS = 24, 16
# Under a deadline: the share of the time for the start, and the fewest blocks of warm-up.
START_TIME, FEWEST_BLOCKS = 0.4, 4
MAX_RECOVERIES = 8  # of one block
# At an optimiser's end gradients are small, and understate the curvature. A full step would throw
# a network's chain far. So it starts at this share, and grows by this factor with each block.
FIRST_STEP_SHARE, STEP_GROWTH = 0.25, 1.25
MAX_CALL = 2000  # transitions in one call, which bounds the batches held in memory
FRICTION = 0.02
CHECKED_ROWS = 500
SHARED_CURVATURE = 0.1  # of the mean over a layer's units


@dataclass(frozen=True)
class ChainSettings:
    """How every chain of an estimator is run."""

    network: Architecture
    likelihood: Likelihood
    dynamics: str
    n_leapfrog: int
    noise_through_activation: bool
    temperature: float
    cooling: float  # a factor on it, which makes up for the noise of small batches
    step_size: float | None
    precondition: bool
    batch_size: int
    n_start: int
    n_warmup: int
    n_transitions: int
    n_draws: int
    prior: Prior
    start_precision: float  # of the optimiser's weights
    fixed_noise: np.ndarray | None
    initial_weights: np.ndarray | None
    engine: Engine
    verbose: int

    @property
    def device(self) -> torch.device:
        """Where the chains are."""
        return self.engine.device

    @property
    def corrected(self) -> bool:
        """Whether transitions have a Metropolis step."""
        return self.dynamics == "hamiltonian"

    @property
    def is_guarded(self) -> bool:
        """Whether a network's step is automatic, with no Metropolis step to keep it stable."""
        return bool(self.network.hidden) and self.step_size is None and not self.corrected


class Trace(NamedTuple):
    """What chains leave behind. Every array has a row per chain."""

    draws: np.ndarray  # (chains, draws, size)
    loss: np.ndarray  # (chains, draws): mean per row, since the draw before
    acceptance: np.ndarray
    divergences: np.ndarray
    step_size: np.ndarray
    n_transitions: np.ndarray  # after warm-up, which a deadline may have thinned


def _block_lengths(total: int, n_blocks: int) -> list[int]:
    bounds = np.linspace(0, total, min(n_blocks, total) + 1).round().astype(int)
    return [int(stop - start) for start, stop in pairwise(bounds)]


class _Runner:
    def __init__(
        self, settings: ChainSettings, data: Rows, n_chains: int, rng: np.random.Generator
    ) -> None:
        self.settings, self.rng, network = settings, rng, settings.network
        self.objective = Objective(network, settings.likelihood, data, settings.engine)
        friction = 1.0 if settings.dynamics == "overdamped" else FRICTION
        self.motion = Motion(
            Potential(self.objective, settings.temperature * settings.cooling),
            self.objective.rows.shuffler(settings.batch_size, rng),
            rng,
            generator(rng, settings.device),
            friction,
            settings.n_leapfrog,
            force_limit(self.objective, settings.batch_size, settings.temperature)
            if settings.precondition
            else np.inf,
            noise_map=ACTIVATIONS[network.activation].function
            if settings.noise_through_activation
            else None,
        )
        position = self._start(n_chains)
        self.mobile = torch.ones_like(position)
        if settings.fixed_noise is not None or settings.temperature == 0:
            network.noise(self.mobile).zero_()
        self.chains = Chains(
            position,
            self.motion.normal(position) * settings.temperature**0.5,
            self.mobile.clone(),
            settings.prior.initial(n_chains),
            position.new_full((n_chains, 1), settings.step_size or 0.0),
        )
        self.curvature: torch.Tensor | None = None
        self.tuned_step = self.chains.step.clone()
        self.recoveries = np.zeros(n_chains, np.int64)
        self.n_transitions = 0  # made so far
        self.sample = self.objective.on_rows(data.at_most(CHECKED_ROWS))
        self.loss = self._sample_loss()
        if not np.isfinite(self.loss).all():
            raise ValueError(
                "The chains diverged at their start: X or y is too large. Use scaling='auto'."
            )

    def _start(self, n_chains: int) -> torch.Tensor:
        """Return the given weights, or the ends of separate optimiser runs."""
        settings, network = self.settings, self.settings.network
        if settings.initial_weights is not None:
            position = tensor(np.tile(settings.initial_weights, (n_chains, 1)), settings.device)
        else:
            position = optimised_start(
                self.objective,
                n_chains,
                settings.n_start,
                settings.batch_size,
                self.rng,
                settings.start_precision,
            )
        if settings.fixed_noise is not None:
            network.noise(position).copy_(tensor(settings.fixed_noise, settings.device))
        return position

    def _sample_loss(self) -> np.ndarray:
        """Return each chain's summed loss, as a fixed sample of the rows estimates it."""
        return self.sample.gradient(self.chains.position)[0].cpu().numpy()

    def adapt(self, n_blocks: int) -> None:
        """Refresh the mass and the step size that suits it, after so many blocks of warm-up."""
        settings, chains, first = self.settings, self.chains, n_blocks == 0
        if settings.step_size is not None and not settings.precondition:
            return
        probe = Probe.at(self.objective, chains.position, self.rng)
        if settings.precondition:
            fresh = probe.diagonal()
            for layer in settings.network.layers(fresh) if settings.network.hidden else ():
                # A unit that is silent now may wake after the mass is frozen.
                layer.add_(layer.mean(dim=-1, keepdim=True), alpha=SHARED_CURVATURE)
            self.curvature = fresh if self.curvature is None else self.curvature.lerp(fresh, 0.5)
            chains.scale = self.mobile * (self.curvature + chains.precision + 1e-6).rsqrt()
        if settings.step_size is None and (first or not settings.corrected):
            largest, trace = probe.spectrum(chains.scale)
            largest += (chains.precision * chains.scale**2).amax(dim=1, keepdim=True)
            step = uncorrected_step(
                largest,
                trace,
                self.objective,
                settings.batch_size,
                self.motion.friction,
                settings.temperature,
            )
            if settings.is_guarded and settings.n_warmup >= WARMUP_BLOCKS:
                step *= min(FIRST_STEP_SHARE * STEP_GROWTH**n_blocks, 1)
            chains.step = step if first else (chains.step * step).sqrt()
            self.tuned_step = chains.step.clone()

    def restrain(self) -> None:
        """Shorten the tuned step while it is unstable: curvature rises as loose weights drift."""
        probe = Probe.at(self.objective, self.chains.position, np.random.default_rng(0))
        frequency = probe.spectrum(self.chains.scale)[0].sqrt()
        self.chains.step = (STRAINED / frequency).clamp(1e-3 * self.tuned_step, self.tuned_step)

    def _transit(self, length: int, motion: Motion) -> np.ndarray:
        """Make transitions, and return their report, shaped (3, chains)."""
        settings, reports = self.settings, []
        work = self.objective.step_work(settings.batch_size) * settings.n_leapfrog
        for steps in paced(length, work * len(self.recoveries), MAX_CALL):
            self.n_transitions += len(steps)
            report = TRANSITIONS[settings.dynamics](motion, self.chains, len(steps))
            reports.append(torch.stack(report))
        total = torch.stack(reports).sum(dim=0).cpu().numpy()
        return total / np.array([len(reports), len(reports), 1])[:, None]

    def _margin(self, settled: bool) -> float:
        """Return the rise in loss over one block that counts as divergence."""
        settings, n_rows = self.settings, self.objective.total_weight
        temperature = max(settings.temperature, 1)
        if settled and settings.step_size is None and not settings.corrected:
            # In equilibrium, the loss varies by the root of the number of fitted weights.
            return temperature * (n_rows / 2 + 6 * min(settings.network.size, n_rows) ** 0.5 + 20)
        return 10 * temperature * (n_rows + settings.network.size)

    def block(self, length: int, tuning: bool, settled: bool) -> tuple[np.ndarray, np.ndarray]:
        """Make transitions, and return their report and the positions that they end at.

        A chain that diverges goes back to where the block began, with half the step.
        """
        settings, motion, before = self.settings, self.motion, self.chains.copy()
        if tuning and settings.step_size is None:
            motion = replace(motion, target_acceptance=0.6 if settings.n_leapfrog == 1 else 0.8)
        highest = self.loss + self._margin(settled)
        for attempt in count():
            report = self._transit(length, motion)
            position = self.chains.position.cpu().numpy().copy()
            self.loss = self._sample_loss()
            failed = ~((self.loss < highest) & (np.abs(position).max(axis=1) < 1e10))
            if not failed.any():
                break
            self.recoveries += failed
            if settings.step_size is not None or attempt >= MAX_RECOVERIES:
                raise diverged(settings)
            cut = tensor(np.where(failed, 0.5, 1).astype(np.float32)[:, None], settings.device)
            before.step *= cut
            self.tuned_step *= cut
            before.momentum = motion.normal(before.momentum) * settings.temperature**0.5
            self.chains = before.copy()
        if settled and settings.prior.inferred and settings.temperature > 0:
            self.chains.precision = settings.prior.resample(position, self.rng)
        return report, position


def diverged(settings: ChainSettings) -> ValueError:
    """Return the error for chains that cannot be saved."""
    if settings.step_size is None:
        return ValueError(
            "The chains diverged again and again. Use scaling='auto', a larger batch_size, "
            "or a small step_size of your own."
        )
    return ValueError(
        f"The chains diverged. Lower step_size (now {settings.step_size:g}), or use 'auto'."
    )


def run_chains(
    settings: ChainSettings, data: Rows, n_chains: int, rng: np.random.Generator, label: str
) -> Trace:
    """Run a batch of chains, and start it anew if one of them goes wrong."""
    if (
        settings.step_size is not None
        or settings.initial_weights is not None
        or settings.temperature > 1
    ):
        return _attempt(settings, data, n_chains, rng, label)  # these may well fit badly
    for _ in range(N_ATTEMPTS):
        trace = _attempt(settings, data, n_chains, rng, label)
        chains = (
            SampledPosterior.of(settings.network, settings.likelihood, d[None]) for d in trace.draws
        )
        folds = np.ones((len(data), n_chains), bool) if data.folds is None else data.folds
        pairs = zip(chains, map(np.flatnonzero, folds.T), strict=True)
        if not any(is_wild(chain, settings.likelihood, data, rows) for chain, rows in pairs):
            return trace
    raise diverged(settings)


def _warm_up(runner: _Runner, bar: Any) -> None:
    """Make the transitions that tune the mass and the step."""
    settings = runner.settings
    lengths = _block_lengths(settings.n_warmup, WARMUP_BLOCKS)
    for index in (turns := Turns(len(lengths), FEWEST_BLOCKS)):
        n_blocks = index + 1
        # Straight after the optimiser the loss must rise, and unused weights are still
        # at zero, which a Gibbs step would take for a tiny prior scale.
        with within(turns.longest):
            runner.block(lengths[index], tuning=True, settled=n_blocks > len(lengths) / 6)
        if n_blocks < len(lengths) * (0.7 if settings.corrected else 1):
            runner.adapt(n_blocks)
        bar.set_postfix(loss=runner.loss.mean() / runner.objective.total_weight, refresh=False)
        bar.update(lengths[index])


def _draws(runner: _Runner, lengths: list[int], bar: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the report and the last positions of each block of transitions."""
    blocks, restrained_at = [], runner.n_transitions
    between_restraints = min(lengths) * max(len(lengths) // N_RESTRAINTS, 1)
    for number, length in enumerate(lengths):
        if (
            runner.settings.is_guarded
            and runner.n_transitions >= restrained_at + between_restraints
        ):
            runner.restrain()
            restrained_at = runner.n_transitions
        with time_share(1 / (len(lengths) - number)):
            blocks.append(runner.block(length, tuning=False, settled=True))
        bar.set_postfix(loss=runner.loss.mean() / runner.objective.total_weight, refresh=False)
        bar.update(length)
    return blocks


def _attempt(
    settings: ChainSettings, data: Rows, n_chains: int, rng: np.random.Generator, label: str
) -> Trace:
    total = settings.n_warmup + settings.n_transitions
    lengths = _block_lengths(settings.n_transitions, settings.n_draws)
    with progress(settings.verbose, total, label, "step") as bar:
        with time_share(START_TIME):
            runner = _Runner(settings, data, n_chains, rng)
        runner.adapt(0)
        with time_share(max(settings.n_warmup, 1) / total):
            _warm_up(runner, bar)
        early, before = runner.recoveries.copy(), runner.n_transitions
        blocks = _draws(runner, lengths, bar)
    reports, draws = (np.stack(part, axis=-2) for part in zip(*blocks, strict=True))
    loss, acceptance, divergences = (part.T for part in reports)
    if settings.step_size is not None and divergences.sum() > n_chains * settings.n_transitions / 2:
        raise diverged(settings)
    return Trace(
        draws,
        loss / (data.total_weight if data.folds is None else (data.weight @ data.folds)[:, None]),
        np.average(acceptance, axis=1, weights=lengths),
        divergences.sum(axis=1).astype(np.int64) + runner.recoveries - early,
        runner.chains.step[:, 0].cpu().numpy().astype(np.float64),
        np.full(n_chains, min(runner.n_transitions - before, settings.n_transitions)),
    )
