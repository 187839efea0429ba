"""Trains one member: over many passes, or along a stream."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows
from .._engines.choice import Engine
from .._kernels.prior import refine_prior
from .._likelihoods import Likelihood
from .._network.warm_up import WarmUp
from .._predictive.sanity import N_ATTEMPTS, is_wild
from .._progress import progress
from .belief import PRIOR_GAMMA, PRIOR_VARIANCE, TYPICAL_VARIANCE, Belief
from .filtering import Filter
from .layout import Layout
from .posterior import FilterPosterior

NOISE_KEPT = 0.5  # of the evidence about the noise, between passes
DECAYS_PER_HALF_LIFE = 16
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
    """A trained belief, and its mean ln Z and validation error in each pass."""

    belief: Belief
    evidence: np.ndarray
    errors: np.ndarray


def _validation_error(current: Filter, belief: Belief, rows: Rows) -> float:
    likelihood = current.likelihood
    outputs = FilterPosterior.of(current.layout, likelihood, [belief]).of_rows(rows, current.device)
    fitted = likelihood.predictive(*outputs)
    if likelihood.classifies:
        errors = fitted.mean().argmax(axis=1) != rows.y[:, 0]
    else:
        mean = fitted._mean()
        errors = (mean - (rows.y if rows.upper is None else mean.clip(rows.y, rows.upper))) ** 2
        errors = errors.mean(axis=1)
    return float(np.average(errors, weights=rows.weight))


def train_member(
    settings: MemberSettings,
    data: Rows,
    validation: Rows | None,
    rows: np.ndarray,
    rng: np.random.Generator,
    label: str,
) -> Member:
    """Train a member on some of the rows, and start it anew if it goes wrong."""
    for _ in range(N_ATTEMPTS):
        member = _attempt(settings, data, validation, rows, rng, label)
        posterior = member and FilterPosterior.of(
            settings.layout, settings.likelihood, [member.belief]
        )
        if member and posterior and not is_wild(posterior, settings.likelihood, data):
            return member
    raise ValueError(DIVERGED)


def _attempt(
    settings: MemberSettings,
    data: Rows,
    validation: Rows | None,
    rows: np.ndarray,
    rng: np.random.Generator,
    label: str,
) -> Member | None:
    warm_up, final = WarmUp(settings.likelihood), settings.layout
    n_warm = 0 if settings.published else warm_up.length(settings.n_passes)
    layout = replace(final, sizes=warm_up.sizes(final.sizes)) if n_warm else final
    likelihood = warm_up.simple if n_warm else settings.likelihood
    current = Filter(layout, likelihood, data, settings.batch_size, settings.engine)
    belief = Belief.initial(layout, likelihood, settings.published, rng)
    refines = settings.published and layout.weights == "gaussian"
    if refines:
        gamma, sites = np.array(PRIOR_GAMMA), np.zeros((layout.size, 4))
        sites[:, 0] = 1 / PRIOR_VARIANCE
    priors = np.full((layout.sizes[0] + 1, 1), PRIOR_VARIANCE, np.float32)
    visits, evidence, errors = current.visits(rows), np.empty(settings.n_passes), []
    with progress(settings.verbose, settings.n_passes, label, "pass") as bar:
        for number in range(settings.n_passes):
            if number and number == n_warm:
                if settings.learns_priors:  # any input may set the noise
                    np.maximum(priors, TYPICAL_VARIANCE, out=priors)
                    belief.reopen_idle(layout)
                belief, likelihood = belief.widened(layout, final, warm_up), settings.likelihood
                current = Filter(final, likelihood, data, settings.batch_size, settings.engine)
            if number and settings.forgetting:
                if settings.learns_priors:
                    belief.regress(current.layout, 1 - settings.forgetting, priors)
                else:
                    belief.forget(1 - settings.forgetting)
                likelihood.forget(belief.noise, NOISE_KEPT)
            evidence[number] = current.run(
                belief, rng.permutation(visits), number * len(visits), rng
            )
            if not np.isfinite(evidence[number]):
                return None
            if refines:
                refine_prior(belief.means, belief.variances, sites, gamma)
            if validation is not None:
                errors.append(_validation_error(current, belief, validation))
            bar.update()
    return Member(belief, evidence / data.weight[rows].sum(dtype=np.float64), np.array(errors))


def stream_member(
    current: Filter,
    belief: Belief,
    rows_seen: int,
    half_life: float | None,
    rng: np.random.Generator,
) -> float:
    """Filter a stream's next rows in order, and return the sum of ln Z.

    Evidence decays at fixed counts of the stream's rows, so that the way the stream is
    cut into batches does not matter.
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
        stop = min(checkpoint, end)
        visits = current.visits(np.arange(position, stop) - rows_seen)
        evidence += current.run(belief, visits, position, rng)
        if not np.isfinite(evidence):
            raise ValueError(DIVERGED)
        if stop == checkpoint and half_life is None:
            current.likelihood.forget(belief.noise, 0.25)
        elif stop == checkpoint and half_life is not None:
            keep = 0.5 ** (period / half_life)
            belief.forget(keep)
            current.likelihood.forget(belief.noise, keep)
        position = stop
    return evidence
