"""Trains members: over many passes, or along a stream."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows
from .._engines.choice import Engine
from .._engines.clock import Turns, time_share, within
from .._engines.progress import progress
from .._kernels.prior import refine_prior
from .._likelihoods import Likelihood
from .._network.warm_up import SHARE, WarmUp
from .._predictive.sanity import N_ATTEMPTS, is_wild
from .belief import PRIOR_GAMMA, PRIOR_VARIANCE, TYPICAL_VARIANCE, Belief
from .filtering import Filter
from .layout import Layout
from .posterior import FilterPosterior
from .team import run_team

NOISE_KEPT = 0.5  # of the evidence about the noise, between passes
# The share of the passes before priors are learned. Sooner, they would switch off inputs that only
# matter together.
FREE_PASSES = 0.15
FEWEST_PASSES = 2  # under a deadline, with each likelihood. If need be, they cover only some rows.
DECAYS_PER_HALF_LIFE = 16
# The average of a stream's means fades over this share of its rows, or so many if that is fewer.
AVERAGED_SHARE, AVERAGED_ROWS, AVERAGING_STEPS = 0.2, 200, 5
DIVERGED = (
    "The filter diverged: X, y or sample_weight is too large for it. Use scaling='auto', or a "
    "smaller batch_size."
)


@dataclass(frozen=True)
class MemberSettings:
    """How every member of an estimator is trained."""

    layout: Layout
    likelihood: Likelihood
    n_passes: int
    batch_size: int
    forgetting: float
    engine: Engine
    verbose: int
    learns_priors: bool = False

    @property
    def published(self) -> bool:
        """Whether the start and the prior are those of the papers."""
        return self.forgetting == 0


class Member(NamedTuple):
    """A trained belief, and its mean ln Z and validation error in each pass.

    The belief has no padding, which depends on the vector width of the worker's processor.
    """

    posterior: FilterPosterior
    evidence: np.ndarray
    errors: np.ndarray


def _validation_error(current: Filter, belief: Belief, rows: Rows) -> float:
    likelihood = current.likelihood
    outputs = FilterPosterior.of(current.layout, likelihood, [belief]).of_rows(rows, current.device)
    fitted = likelihood.predictive(*outputs)
    if likelihood.classifies:
        errors = fitted._errors(rows.y)
    else:
        mean = fitted._mean()
        errors = (mean - (rows.y if rows.upper is None else mean.clip(rows.y, rows.upper))) ** 2
        errors = errors.mean(axis=1)
    return float(np.average(errors, weights=rows.weight))


def train_team(
    settings: MemberSettings,
    data: Rows,
    validation: Rows | None,
    team: list[np.ndarray],
    rng: np.random.Generator,
    label: str,
) -> list[Member]:
    """Train a member on each set of rows, and start anew any that goes wrong."""
    rngs, trained = [rng] if len(team) == 1 else rng.spawn(len(team)), {}
    for _ in range(N_ATTEMPTS):
        left = {n: (team[n], rngs[n]) for n in range(len(team)) if n not in trained}
        rows, generators = zip(*left.values(), strict=True)
        members = _attempt(settings, data, validation, rows, generators, label)
        for number, member in zip(left, members, strict=True):
            is_finite = np.isfinite(member.evidence).all()
            if is_finite and not is_wild(member.posterior, settings.likelihood, data, team[number]):
                trained[number] = member
        if len(trained) == len(team):
            return [trained[number] for number in range(len(team))]
    raise ValueError(DIVERGED)


class _Learner:
    """A member's belief and prior, and what becomes of them between passes."""

    def __init__(self, settings: MemberSettings, first: Filter, rng: np.random.Generator) -> None:
        self.settings, layout = settings, first.layout
        self.belief = Belief.initial(layout, first.likelihood, settings.published, rng)
        self.priors = np.full((layout.sizes[0] + 1, 1), PRIOR_VARIANCE, np.float32)
        self.refines = settings.published and layout.weights == "gaussian"
        if self.refines:
            self.gamma, self.sites = np.array(PRIOR_GAMMA), np.zeros((layout.size, 4))
            self.sites[:, 0] = 1 / PRIOR_VARIANCE

    def widen(self, layout: Layout, warm_up: WarmUp) -> None:
        if self.settings.learns_priors:  # any input may set the noise
            np.maximum(self.priors, TYPICAL_VARIANCE, out=self.priors)
            self.belief.reopen_idle(layout)
        self.belief = self.belief.widened(layout, self.settings.layout, warm_up)

    def forget(self, current: Filter, n_made: int) -> None:
        if self.settings.learns_priors and n_made >= FREE_PASSES * self.settings.n_passes:
            self.belief.regress(current.layout, 1 - self.settings.forgetting, self.priors)
        else:
            self.belief.forget(1 - self.settings.forgetting)
        current.likelihood.forget(self.belief.noise, NOISE_KEPT)

    def refine(self) -> None:
        if self.refines:
            refine_prior(self.belief.means, self.belief.variances, self.sites, self.gamma)


def _attempt(
    settings: MemberSettings,
    data: Rows,
    validation: Rows | None,
    team: Sequence[np.ndarray],
    rngs: Sequence[np.random.Generator],
    label: str,
) -> list[Member]:
    warm_up, final = WarmUp(settings.likelihood), settings.layout
    n_warm = 0 if settings.published else warm_up.length(settings.n_passes)
    layout = replace(final, sizes=warm_up.sizes(final.sizes)) if n_warm else final
    likelihood = warm_up.simple if n_warm else settings.likelihood
    current = Filter(layout, likelihood, data, settings.batch_size, settings.engine)
    learners = [_Learner(settings, current, rng) for rng in rngs]
    shuffled = list(map(current.orders, team, rngs))
    beliefs, evidence, errors = [learner.belief for learner in learners], [], []
    weights = np.array([data.weight[rows].sum(dtype=np.float64) for rows in team])

    def make_pass(number: int) -> None:
        for learner in learners if number and settings.forgetting else ():
            learner.forget(current, number)
        orders = list(map(next, shuffled))
        evidence.append(run_team(current, beliefs, orders, number, rngs) / weights)
        errors.append(np.full(len(team), np.nan))
        for member in np.flatnonzero(np.isfinite(evidence[-1])):
            learners[member].refine()
            if validation is not None:
                errors[-1][member] = _validation_error(current, beliefs[member], validation)
        bar.set_postfix(loss=-evidence[-1].mean(), refresh=False)
        bar.update()

    def make_passes(numbers: range) -> None:
        for turn in (turns := Turns(len(numbers), FEWEST_PASSES)):
            if evidence and not np.isfinite(evidence[-1]).any():
                return
            with within(turns.longest):
                make_pass(numbers[turn])

    with progress(settings.verbose, settings.n_passes, label, "pass") as bar:
        if n_warm:
            with time_share(SHARE):
                make_passes(range(n_warm))
            for learner in learners:
                learner.widen(layout, warm_up)
            beliefs = [learner.belief for learner in learners]
            current.adopt(final, settings.likelihood)
        make_passes(range(n_warm, settings.n_passes))
    posteriors = [
        FilterPosterior.of(current.layout, current.likelihood, [belief]) for belief in beliefs
    ]
    records = np.transpose(evidence), np.transpose(errors)
    return [Member(*parts) for parts in zip(posteriors, *records, strict=True)]


def stream_member(
    current: Filter,
    belief: Belief,
    rows_seen: int,
    half_life: float | None,
    rng: np.random.Generator,
    is_scaled: bool,
) -> float:
    """Filter a stream's next rows in order, and return the sum of ln Z.

    Evidence decays at fixed counts of the stream's rows, so that the way the stream is
    cut into batches does not matter to it.
    """
    position, end, evidence = rows_seen, rows_seen + len(current.data), 0.0
    period = max(int((half_life or 0) / DECAYS_PER_HALF_LIFE), 1)
    while position < end:
        if half_life is None:
            # Early errors say little about today's noise: each time the stream has
            # doubled in length, most of the evidence about the noise goes.
            checkpoint = 2 ** position.bit_length()
        else:
            checkpoint = (position // period + 1) * period
        fade = min(AVERAGED_SHARE * position, AVERAGED_ROWS) + 1
        stride = end if belief.average is None else math.ceil(fade / AVERAGING_STEPS)
        stop = min(checkpoint, end, position + stride)
        visits = current.visits(np.arange(position, stop) - rows_seen)
        evidence += current.run(belief, visits, position, rng)
        if not np.isfinite(evidence):
            raise ValueError(DIVERGED)
        belief.smooth(-math.expm1((position - stop) / fade))
        if stop == checkpoint and half_life is None:
            current.likelihood.forget(belief.noise, 0.25)
        elif stop == checkpoint and half_life is not None:
            keep = 0.5 ** (period / half_life)
            belief.forget(keep)
            if is_scaled and len(current.layout.sizes) > 2:  # others may need large weights
                belief.rein(keep)
            current.likelihood.forget(belief.noise, keep)
        position = stop
    return evidence
