"""How every regressor is fitted: its targets, its likelihood, and the checks of its total."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special, stats

from .._data.targets import TargetScaler
from .._data.tracking import recent_share
from .._fitted import Fitted
from .._likelihoods import REGRESSION, Likelihood, shortlist
from .._likelihoods.shortlist import Candidate
from .._predictive.calibration import Calibration
from .._problem import Problem, Solution
from .._warnings import warn
from . import bounds, totals
from .base import MAX_SCORES, Estimator
from .choosing import choose
from .parameters import Parameter, with_parameters
from .regression_methods import RegressionMethods
from .rows import Checked, Given
from .target_checks import as_targets, check_extras, check_support, check_whole
from .targets import fit_targets, moved_inside, outside

# This share of the latest so many rows may lie outside an automatic likelihood's range.
MAX_STRAYS, STRAY_MEMORY = 0.1, 1000


@with_parameters
class Regressor(RegressionMethods, Estimator):
    """Turns targets into a likelihood."""

    likelihood: str = "auto"

    _parameters: ClassVar = {
        "likelihood": Parameter(
            "The law of the target. 'heteroscedastic' is Gaussian with a spread that depends on "
            "the input, and 'student_t' withstands outlying targets. 'poisson' and "
            "'negative_binomial' are for counts, 'gamma' and 'lognormal' for positive amounts, "
            "'hurdle' for amounts that are often zero, and 'beta' for shares. 'mixture' has "
            "several modes, and is not for the filters. With 'auto', the target's range and shape "
            "give a short list, and held-out rows choose.",
            "auto",
            *REGRESSION,
        )
    }
    _attributes: ClassVar = {
        "n_outputs_ : int": "The number of targets.",
        "likelihood_ : str": "The likelihood in use, which 'auto' may have chosen.",
    }
    # These can only be meant for this estimator, so routers need not be told.
    __metadata_request__fit: ClassVar = {"exposure": True, "y_upper": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        y_upper: Any = None,
    ) -> Self:
        """Fit the model. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, in any units.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row counts as.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate. None is 1.
        y_upper : array-like of the shape of y, default=None
            Each target lies from ``y`` to this. Equal values are exact, ``inf`` is
            right-censored, and ``-inf`` in ``y`` is left-censored.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(Given(X, y, sample_weight, exposure, y_upper))

    @property
    def likelihood_(self) -> str:
        """The name of the likelihood in use."""
        return self._require_fitted().likelihood.name

    # What a family may change.

    def _noise_varies(self, n_rows: int) -> bool:
        """Tell whether the usual likelihood has input-dependent noise."""
        return False

    def _looks_at_target(self) -> bool:
        """Tell whether the likelihood is to be chosen. A linear model stays linear."""
        return self.likelihood == "auto" and self.scaling != "none" and bool(self._hidden())

    def _can_memorise(self) -> bool:
        kind = REGRESSION.get(self.likelihood)
        learns_noise = kind is None or kind.has_noise or bool(kind.noise_blocks)
        return learns_noise and super()._can_memorise()

    def _can_use(self, likelihood: Likelihood, n_rows: int) -> bool:
        return True

    def _usual(self, exposure: Any, noise_varies: bool) -> type[Likelihood]:
        if self.likelihood != "auto":
            return REGRESSION[self.likelihood]
        return shortlist.usual(noise_varies, exposure is not None)

    # The steps of a fit.

    def _encode(self, y: Any, name: str, reset: bool) -> np.ndarray:
        y = as_targets(y, name)
        if reset:
            self.n_outputs_ = y.shape[1]
        elif y.shape[1] != self.n_outputs_:
            raise ValueError(
                f"{name} has {y.shape[1]} targets, but the model has {self.n_outputs_}."
            )
        return y

    def _check_targets(self, rows: Checked, given: Given, likelihood: Likelihood | None) -> Checked:
        kind = self._usual(given.exposure, False) if likelihood is None else type(likelihood)
        rows, name = check_extras(rows, given, kind), "y" + given.suffix
        if self.likelihood != "auto" or rows.exposure is not None:
            check_support(rows, kind, name)
        if self.likelihood == "auto" and likelihood is None and rows.exposure is not None:
            check_whole(rows, name)
        return rows

    def _admitted(self, rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> Checked:
        return moved_inside(rows, targets, likelihood)

    def _continued(self, rows: Checked, old: Fitted | None) -> tuple[Checked, Fitted | None]:
        """Let an automatic likelihood take any target: a stray as the nearest that it can."""
        if old is None:
            return rows, None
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
        rows = self._admitted(rows, old.targets, old.likelihood)
        likelihood = old.likelihood.including(old.targets.transform(rows.typical))
        return rows, replace(
            old, targets=old.targets.including(rows.typical), likelihood=likelihood
        )

    def _target_scores(self, rows: Checked) -> np.ndarray:
        rates = rows.typical / (1 if rows.exposure is None else rows.exposure[:, None])
        return special.ndtri(stats.rankdata(rates[:, :MAX_SCORES], axis=0) / (len(rates) + 1))

    def _fit_targets(self, rows: Checked) -> tuple[TargetScaler, Likelihood]:
        kind = self._usual(rows.exposure, self._noise_varies(len(rows.y)))
        return fit_targets(Candidate(kind), rows, self.scaling)

    def _chosen(
        self, problem: Problem, rows: Checked, targets: TargetScaler, held: Checked | None
    ) -> tuple[TargetScaler, Likelihood]:
        best = targets, problem.likelihood
        if not self._looks_at_target() or rows.exposure is not None:
            return best
        known = [rows] if held is None else [rows, held]
        y, censored = (
            np.vstack([part.typical for part in known]),
            any(p.upper is not None for p in known),
        )
        others = (fit_targets(c, rows, self.scaling) for c in shortlist.challengers(y, censored))
        usable = [units for units in (best, *others) if self._can_use(units[1], len(rows.y))] or [
            best
        ]
        targets, likelihood = choose(problem, rows, usable) if len(usable) > 1 else usable[0]
        return replace(targets, bounds=bounds.possible(known), lenient=True), likelihood

    def _believed(
        self, targets: TargetScaler, problem: Problem, solution: Solution, calibration: Calibration
    ) -> TargetScaler:
        return replace(targets, bounds=bounds.borne_out(targets, problem, solution, calibration))

    def _calibration(
        self, problem: Problem, solution: Solution, rows: Checked, targets: TargetScaler
    ) -> Calibration:
        calibration, data = Calibration(solution.corrections), problem.data
        if data.upper is None and len(data) >= shortlist.MIN_ROWS:
            if self._looks_at_target():
                calibration = replace(calibration, shift=totals.Total.of(problem, solution).shift())
            elif self.likelihood != "auto":
                self._review(totals.Total.of(problem, solution), problem.likelihood, rows, targets)
        return replace(calibration, correlation=totals.correlation(problem, solution, calibration))

    def _review(
        self, total: totals.Total, likelihood: Likelihood, rows: Checked, targets: TargetScaler
    ) -> None:
        """Warn if the likelihood that the user named plainly does not suit the targets."""
        if complaint := likelihood.complaint(total.predicted, total.rows.y, total.rows.weight):
            warn(complaint)
        if means := total.far_off(targets):
            warn(
                f"With likelihood={likelihood.name!r} the predictions do not add up: they average "
                f"{means[0]:.4g}, and the targets {means[1]:.4g}. If totals matter, use "
                f"likelihood={shortlist.better(rows.y, likelihood)!r}, or 'auto'."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        kind = REGRESSION.get(str(self.likelihood))
        tags.target_tags.positive_only = kind is not None and kind.support.low == 0
        return tags
