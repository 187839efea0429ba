"""Trains one member: over many passes, or along a stream."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from .._data.rows import Rows
from .._kernels.prior import refine_prior
from .._likelihoods import Likelihood
from .._predictive.calibration import distribution
from .._predictive.posterior import held_out_outputs
from .._progress import progress
from .belief import PRIOR_GAMMA, PRIOR_VARIANCE, Belief
from .filtering import Filter
from .layout import Layout
from .posterior import FilterPosterior

NOISE_KEPT = 0.5  # of the evidence about the noise, between passes
WARM_SHARE = 0.7  # of the passes, for a likelihood that begins as a simpler one
DECAYS_PER_HALF_LIFE = 16


@dataclass(frozen=True)
class MemberSettings:
    """How every member of an estimator is trained."""

    layout: Layout
    likelihood: Likelihood
    n_passes: int
    batch_size: int
    forgetting: float
    device: torch.device
    verbose: int

    @property
    def published(self) -> bool:
        """Whether the start and the prior are those of the papers."""
        return self.forgetting == 0


class Member(NamedTuple):
    """A trained belief, and its mean ln Z and validation error in each pass."""

    belief: Belief
    evidence: np.ndarray
    errors: np.ndarray


def _validation_error(settings: MemberSettings, belief: Belief, rows: Rows) -> float:
    posterior = FilterPosterior(settings.layout, settings.likelihood, belief, settings.device)
    outputs = held_out_outputs(posterior, rows.X, settings.device)
    fitted = distribution(settings.likelihood, outputs, None)
    if settings.likelihood.classifies:
        errors = fitted.mean().argmax(axis=1) != rows.y[:, 0]
    else:
        errors = ((fitted._mean() - rows.y) ** 2).mean(axis=1)
    return float(np.average(errors, weights=rows.weight))


def _warm_up(settings: MemberSettings) -> MemberSettings:
    """Return the settings of the first passes."""
    if settings.published or not int(WARM_SHARE * settings.n_passes):
        return settings
    simple = settings.likelihood.warm_up()
    sizes = (*settings.layout.sizes[:-1], simple.n_outputs)
    return replace(settings, layout=replace(settings.layout, sizes=sizes), likelihood=simple)


def train_member(
    settings: MemberSettings,
    data: Rows,
    validation: Rows | None,
    rows: np.ndarray,
    rng: np.random.Generator,
    label: str,
) -> Member:
    """Train a member on some of the rows."""
    stage = _warm_up(settings)
    engine = Filter(stage.layout, stage.likelihood, data, settings.batch_size, settings.device)
    belief = Belief.initial(stage.layout, stage.likelihood, settings.published, rng)
    refines = settings.published and settings.layout.weights == "gaussian"
    if refines:
        gamma, sites = np.array(PRIOR_GAMMA), np.zeros((settings.layout.size, 4))
        sites[:, 0] = 1 / PRIOR_VARIANCE
    visits, evidence, errors = engine.visits(rows), np.empty(settings.n_passes), []
    with progress(settings.verbose, settings.n_passes, label, "pass") as bar:
        for number in range(settings.n_passes):
            if number == int(WARM_SHARE * settings.n_passes) and stage.layout != settings.layout:
                log_std = stage.likelihood.believed_noise(belief.noise[None])[0]
                belief = belief.with_noise_outputs(
                    stage.layout, settings.layout, log_std, settings.likelihood
                )
                stage = settings
                engine = Filter(
                    stage.layout, stage.likelihood, data, settings.batch_size, settings.device
                )
            if number and settings.forgetting:
                belief.forget(1 - settings.forgetting)
                stage.likelihood.forget(belief.noise, NOISE_KEPT)
            evidence[number] = engine.run(
                belief, rng.permutation(visits), number * len(visits), rng
            )
            check_evidence(evidence[number])
            if refines:
                refine_prior(belief.means, belief.variances, sites, gamma)
            if validation is not None:
                errors.append(_validation_error(stage, belief, validation))
            bar.update()
    return Member(belief, evidence / data.weight[rows].sum(dtype=np.float64), np.array(errors))


def check_evidence(evidence: float) -> None:
    """Raise ValueError if a pass has overflowed."""
    if not np.isfinite(evidence):
        raise ValueError(
            "The filter diverged: X or y is too large for it. Use scaling='auto', or a "
            "smaller batch_size."
        )


def stream_member(
    engine: Filter,
    belief: Belief,
    rows_seen: int,
    half_life: float | None,
    rng: np.random.Generator,
) -> float:
    """Filter a stream's next rows in order, and return the sum of ln Z.

    Evidence decays at fixed counts of the stream's rows, so that the way the stream is
    cut into batches does not matter.
    """
    position, end, evidence = rows_seen, rows_seen + len(engine.data), 0.0
    period = max(int((half_life or 0) / DECAYS_PER_HALF_LIFE), 1)
    while position < end:
        if half_life is None:
            # Early errors say little about today's noise: each time the stream has
            # doubled in length, most of the evidence about the noise goes.
            checkpoint = 2 ** position.bit_length()
        else:
            checkpoint = (position // period + 1) * period
        stop = min(checkpoint, end)
        visits = engine.visits(np.arange(position, stop) - rows_seen)
        evidence += engine.run(belief, visits, position, rng)
        check_evidence(evidence)
        if stop == checkpoint and half_life is None:
            engine.likelihood.forget(belief.noise, 0.25)
        elif stop == checkpoint and half_life is not None:
            keep = 0.5 ** (period / half_life)
            belief.forget(keep)
            engine.likelihood.forget(belief.noise, keep)
        position = stop
    return evidence
