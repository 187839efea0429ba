"""Regression: the targets' units, the choice of likelihood, and the checks of the total."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special, stats

from .._data.moments import WILD
from .._data.targets import TargetScaler
from .._data.tracking import Tracker, recent_share
from .._engines.warnings import warn
from .._likelihoods import REGRESSION, Likelihood, shortlist
from .._likelihoods.ordinal import Ordinal
from .._likelihoods.shortlist import Candidate
from .._likelihoods.support import REALS
from .._model.fitted import Fitted, Stream
from . import bounds, review
from .anchoring import with_anchor
from .needs import Needs
from .problem import OutOfFold, Problem
from .rows import Checked
from .targets import fit_targets, in_units, moved_inside, outside, target_moments
from .task import MAX_SCORES, Followed, Task
from .trials import best_likelihood

# This share of the latest so many rows may lie outside an automatic likelihood's range.
MAX_STRAYS, STRAY_MEMORY = 0.1, 1000


def usual(name: str, exposure: Any, noise_varies: bool) -> type[Likelihood]:
    """Return the likelihood that was named, or the one that others must beat."""
    return (
        shortlist.usual(noise_varies, exposure is not None) if name == "auto" else REGRESSION[name]
    )


@dataclass(frozen=True)
class Regression(Task):
    """``likelihood`` is the parameter's value."""

    likelihood: str
    needs: Needs

    @property
    def _is_automatic(self) -> bool:
        """Whether the likelihood is to be chosen. A linear model stays linear."""
        needs = self.needs
        is_open = self.likelihood == "auto" and needs.chooses_likelihood
        return is_open and needs.scaling != "none" and needs.is_network

    @property
    def can_memorise(self) -> bool:
        kind, needs = REGRESSION.get(self.likelihood), self.needs
        has_noise = kind is None or kind.has_noise or bool(kind.noise_blocks)
        return (
            has_noise and not needs.noise_is_known and needs.is_network and needs.scaling != "none"
        )

    def values(self, rows: Checked) -> np.ndarray:
        return rows.typical[:, :MAX_SCORES] / (
            1 if rows.exposure is None else rows.exposure[:, None]
        )

    def scores(self, rows: Checked) -> np.ndarray:
        return special.ndtri(stats.rankdata(self.values(rows), axis=0) / (len(rows.y) + 1))

    def first(self, rows: Checked) -> tuple[TargetScaler, Likelihood]:
        kind = usual(self.likelihood, rows.exposure, self.needs.noise_varies)
        return fit_targets(Candidate(kind), rows, self.needs.scaling)

    def chosen(
        self,
        problem: Problem,
        rows: Checked,
        targets: TargetScaler,
        held: Checked | None,
        inverse_scales: np.ndarray | None,
    ) -> tuple[TargetScaler, Likelihood, dict[str, float]]:
        best = targets, problem.likelihood
        if not self._is_automatic or rows.exposure is not None:
            return *best, {}
        known = [rows] if held is None else [rows, held]
        y, censored = (
            np.vstack([part.typical for part in known]),
            any(p.upper is not None for p in known),
        )
        listed, ends = [Candidate(type(problem.likelihood))], bounds.possible(known)
        are_lifetimes = censored and ends is not None and bool((ends[0] == 0).all())
        if len(problem.selector.held):  # or no rival could be judged
            listed = shortlist.candidates(listed[0], y, censored, are_lifetimes)
        if problem.is_trending:
            listed = [candidate for candidate in listed if candidate.kind is not Ordinal]
        every = (fit_targets(candidate, rows, self.needs.scaling) for candidate in listed)
        usable = [units for units in every if self.needs.can_use(units[1])] or [best]
        (targets, likelihood), scores = best_likelihood(
            problem, rows, usable, inverse_scales, not are_lifetimes
        )
        if likelihood.support is REALS and np.isneginf(rows.y).any() and (y > 0).all():
            warn(
                "Every finite end of the target is positive, but -inf in y lets it be negative, "
                "and so may the predictions be. For an amount under a detection limit, give y=0."
            )
        return replace(targets, bounds=ends, lenient=True), likelihood, scores

    def continued(self, rows: Checked, old: Fitted) -> tuple[Checked, Fitted | None]:
        """Let an automatic likelihood take any target: a stray as the nearest that it can."""
        if old.targets.lenient:
            beyond, stream = outside(rows, old.targets, old.likelihood).max(axis=1), old.stream
            share = beyond.mean()
            if stream is not None:
                share = recent_share(stream.outside, beyond, min(stream.rows, STRAY_MEMORY))
                old = replace(old, stream=replace(stream, outside=float(share)))
            cause = f"Some targets lie outside the range of likelihood_={old.likelihood.name!r}"
            if share > MAX_STRAYS:
                warn(f"{cause}, and too many to be strays. The model starts anew from these rows.")
                return rows, None
            if beyond.any():
                warn(f"{cause}, so each counts as the nearest one seen. Name another likelihood.")
        rows = moved_inside(rows, old.targets, old.likelihood)
        likelihood = old.likelihood.including(old.targets.transform(rows.typical))
        return rows, replace(
            old, targets=old.targets.including(rows.typical), likelihood=likelihood
        )

    def finished(
        self, fitted: Fitted, rows: Checked, out_of_fold: OutOfFold | None, is_new: bool
    ) -> Fitted:
        if self.likelihood != "auto" and rows.upper is None and len(rows.y) >= shortlist.MIN_ROWS:
            review.check_total(fitted, rows)
        if not fitted.posterior.has_spread:
            return fitted
        if is_new:
            bounded = replace(fitted.targets, bounds=bounds.borne_out(fitted, rows))
            fitted = replace(fitted, targets=bounded)
        fitted = review.with_correlation(review.with_ceiling(fitted, rows), rows, out_of_fold)
        return with_anchor(fitted, rows)

    def first_stream(self, rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> Stream:
        if likelihood.expects_outliers and self.needs.scaling == "auto":
            reach = WILD * targets.scale
            rows = rows._replace(y=rows.y.clip(targets.center - reach, targets.center + reach))
        moments = target_moments(rows)
        # A constant's tiny scale must give way as soon as the target varies.
        units = TargetScaler.from_moments(moments, constant_scale=1e-7)
        stream = super().first_stream(rows, targets, likelihood)
        return replace(stream, targets=Tracker.start(moments), units=units)

    def followed(self, rows: Checked, stream: Stream, old: Fitted | None) -> Followed:
        if old is None or stream.targets is None:
            # In one pass, a noise that may vary would explain away what is not yet learned.
            candidate = Candidate(usual(self.likelihood, rows.exposure, noise_varies=False))
            tracker = self.first_stream(
                rows, *fit_targets(candidate, rows, self.needs.scaling)
            ).targets
            assert tracker is not None
            if self.needs.scaling == "auto" and candidate.kind.support is REALS:
                tracker = Tracker.settling(rows.typical, rows.weight)
        else:
            candidate = Candidate(type(old.likelihood), old.targets.center, old.targets.scale)
            exposure = np.ones(len(rows.y)) if rows.exposure is None else rows.exposure
            rates = rows.typical / exposure[:, None]
            tracker = stream.targets.plus(rates, rows.weight * exposure, stream.settled)
        fresh = TargetScaler.from_moments(tracker.moments, constant_scale=1)
        moved = (
            self.needs.scaling != "none"
            and stream.units is not None
            and stream.units.far_from(fresh)
        )
        if old and ((stream.settled and not moved) or old.likelihood.support.values is not None):
            return Followed(replace(stream, targets=tracker), old.targets, old.likelihood)
        targets, likelihood = in_units(
            candidate, rows, tracker.moments, fresh, self.needs.scaling, False
        )
        if old:
            targets = replace(old.targets, center=targets.center, scale=targets.scale)
        return Followed(replace(stream, targets=tracker, units=fresh), targets, likelihood, moved)
