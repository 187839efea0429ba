"""The filters' method: an ensemble, trained in passes or along a stream."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._engines.choice import COMPILES, batch_growth, choose_engine
from .._engines.devices import CPU, choose_device, require_memory
from .._engines.parallel import side_by_side
from .._holdout import HoldOut
from .._predictive.calibration import for_ensemble, for_rows
from .._predictive.posterior import Outputs
from .._problem import Change, Problem, Solution, resolve
from .belief import Belief
from .exact import ExactPosterior
from .filtering import Filter
from .layout import Layout
from .members import Member, MemberSettings, stream_member, train_team
from .posterior import FilterPosterior

# With its bias, each of these layers fills the kernel's vectors exactly.
NARROW, WIDE, MANY_ROWS = (31, 31), (63, 63), 30_000
MIN_EXACT_ROWS, EXACT_ROWS = 5, 250  # between these, the last layer is exact
# Independent weights cannot cancel each other's errors, so on a table's many related inputs they
# overstate the doubt. Calibration starts from this share of it.
DOUBT = 0.2
MAX_MEMBERS = 8
ALL_MEMBERS_WEIGHTS = 2e7  # the members' weights together, at most
# Weight updates in one pass of all members: beyond the first there are only four, and
# beyond the second as few as one.
LIGHT_WORK, HEAVY_WORK = 4e8, 1e10
MAX_ROW_BY_ROW = 100_000  # weights per row beyond which batches are faster
PASSES = 85  # over 1,000 rows; they fall as the root of the rows
# Shares of the log loss, or nats a row, which are shares of the error. Seeds differ by the second.
LEAST_GAIN, TIE = 0.05, 0.02
# With fewer rows, in all or for each of a table's inputs, many passes can overfit.
FEW_ROWS, FEW_PER_INPUT, MIN_PASSES = 5000, 50, 2


def _entries_per_row(X: Any) -> float:
    return (X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)) / X.shape[0]


def _report(problem: Problem, members: list[Member]) -> dict[str, Any]:
    evidence = np.mean([member.evidence for member in members], axis=0)
    evidence -= np.log(np.abs(problem.target_scale)).sum()
    history = {"log_evidence": evidence}
    if problem.validation is not None:
        history["validation_error"] = np.mean([member.errors for member in members], axis=0)
    return {
        "n_iter_": len(evidence),
        "n_members_": len(members),
        "log_marginal_likelihood_value_": float(evidence[0] * problem.data.total_weight),
        "history_": history,
    }


@dataclass(frozen=True)
class Filtering:
    """An ensemble of filters, each of which leaves one fold of the rows out."""

    hidden: tuple[int, ...] | None  # None suits the problem
    activation: str
    weights: str
    forgetting: float
    half_life: float | None
    n_members: int | str
    max_iter: int | str
    batch_size: int | str
    scaling: str
    device: Any
    n_jobs: int | None
    verbose: int

    @property
    def may_be_exact(self) -> bool:
        """Whether the user has left everything to "auto" that an exact last layer would ignore."""
        unset = self.n_members == self.max_iter == self.batch_size == "auto"
        return unset and self.hidden is None and self.forgetting > 0 and self.half_life is None

    def _hidden(self, problem: Problem) -> tuple[int, ...]:
        if self.hidden is not None:
            return self.hidden
        if not self.forgetting:
            return WIDE if problem.likelihood.classifies else (23, 23)
        wide = problem.likelihood.classifies and not problem.is_table
        return WIDE if wide or len(problem.data) >= MANY_ROWS else NARROW

    def _layout(self, problem: Problem) -> Layout:
        X, likelihood = problem.data.X, problem.likelihood
        if not likelihood.suits_filters:
            raise ValueError(
                f"The filters cannot use likelihood={likelihood.name!r}. The Langevin, "
                "Hamiltonian, Growing and Backprop regressors have it."
            )
        # The papers divide by sqrt(columns + 1), which is the norm of a standardised row.
        # Other rows, such as sparse ones, can be far shorter.
        square = X.shape[1]
        if self.scaling != "standard" and len(problem.data) >= 30:
            values = X.data if sparse.issparse(X) else X.reshape(-1)
            square = min(
                square, round(np.einsum("i,i", values, values, dtype=float) / X.shape[0], 2)
            )
        sizes = (X.shape[1], *self._hidden(problem), likelihood.n_outputs)
        return Layout(sizes, float(square + 1) ** -0.5, self.activation, self.weights)

    def _settings(self, problem: Problem, layout: Layout) -> tuple[MemberSettings, int]:
        """Settle every "auto", and return the number of members too."""
        n_rows, work = len(problem.data), layout.work(_entries_per_row(problem.data.X))
        has_kernel = layout.weights != "binary" and COMPILES
        singly = work <= MAX_ROW_BY_ROW or sparse.issparse(problem.data.X)
        singly = singly and has_kernel and choose_device(self.device, 0) == CPU
        batch_size = resolve(
            self.batch_size,
            1 if singly else int(np.clip(n_rows // 128, 8, 256) * batch_growth(n_rows)),
        )
        engine = choose_engine(self.device, 10 * work * batch_size, has_kernel and batch_size == 1)
        by_work = min(max(LIGHT_WORK / (work * n_rows), 4), HEAVY_WORK / (work * n_rows))
        affordable = min(ALL_MEMBERS_WEIGHTS / layout.compact.size, by_work)
        n_members = resolve(self.n_members, int(np.clip(affordable, 1, MAX_MEMBERS)))
        require_memory(
            layout.size * (4 * n_members + 8 * (1 if engine.compiled else n_members)),
            engine.device,
            f"{n_members} networks of {layout.compact.size:,} weights",
            "Reduce hidden_layer_sizes or n_members.",
        )
        # Labels say less than real values do, and further passes only overfit them.
        most = 18 if problem.likelihood.classifies and not problem.is_table else 200
        n_passes = resolve(self.max_iter, int(np.clip(PASSES * (1000 / n_rows) ** 0.5, 10, most)))
        settings = MemberSettings(
            layout, problem.likelihood, n_passes, batch_size, self.forgetting, engine, self.verbose
        )
        return replace(settings, learns_priors=problem.is_table and not self.half_life), n_members

    def _ensemble(
        self, plan: HoldOut, settings: MemberSettings, n_members: int
    ) -> tuple[Solution, float]:
        """Train every filter of a plan, and return the held-out loss per row too."""
        problem, engine = plan.problem, settings.engine
        train = partial(train_team, settings, problem.data, problem.validation)
        # Sparse batches differ in their numbers of entries, so they cannot be stacked.
        apart = engine.compiled or sparse.issparse(problem.data.X)
        teams = [[rows] for rows in plan.training] if apart else [plan.training]
        threads = engine.compiled or engine.device != CPU or not apart
        results = side_by_side(
            train, teams, problem.rng, "member" if apart else "members", self.n_jobs, threads
        )
        trained = [member for team in results for member in team]

        def together(numbers: Any) -> FilterPosterior:
            beliefs = [own for number in numbers for own in trained[number].posterior.beliefs()]
            rows_seen = len(problem.data) * settings.n_passes
            posterior = FilterPosterior.of(settings.layout, problem.likelihood, beliefs, rows_seen)
            shrunk = settings.learns_priors and not settings.published and bool(plan.held)
            doubt = DOUBT if shrunk and not problem.likelihood.classifies else 1.0
            return replace(posterior, doubt=doubt, single=problem.is_table)

        judged, corrections, loss = plan.judge(together, engine.device), None, 0.0
        if judged:
            corrections, loss = plan.calibrate(judged)
            loss /= sum(len(part.rows) for part in judged)
            outputs = Outputs.stack([part.outputs for part in judged])
            corrections = for_ensemble(problem.likelihood, outputs, corrections, n_members)
        report = _report(problem, trained[-n_members:])
        passes = min(settings.n_passes, 1 / max(self.forgetting, 1e-9))
        kept = replace(together(range(-n_members, 0)), fitted_rows=passes * len(problem.data))
        return Solution(kept, corrections, report, judged), loss

    def _best_budget(self, plan: HoldOut, settings: MemberSettings, n_members: int) -> Solution:
        """Let held-out rows choose the number of passes, in steps of a factor of three."""

        def trial(n_passes: int) -> tuple[Solution, float]:
            return self._ensemble(plan, replace(settings, n_passes=n_passes), n_members)

        most = settings.n_passes
        first, *later = (most // k for k in (9, 3, 1) if most >= 4 * k)
        trials = [trial(first)]
        for n_passes in later:
            trials.append(trial(n_passes))
            (_, before), (_, loss) = trials[-2:]
            # The next gain would be smaller still, at thrice the cost.
            if before - loss < LEAST_GAIN * (loss if plan.problem.likelihood.classifies else 1):
                break
        if len(trials) == 2 and trials[0][1] < trials[1][1]:  # even the first may be too many
            fewer, loss = trial(max(first // 3, MIN_PASSES))
            trials.append((fewer, loss - TIE * (loss if plan.problem.likelihood.classifies else 1)))
        return min(trials, key=lambda pair: pair[1])[0]

    def _exact(self, problem: Problem) -> Solution:
        posterior = ExactPosterior.fit(problem.data, problem.likelihood)
        n_rows = len(problem.data)
        evidence = posterior.log_evidence / n_rows - np.log(np.abs(problem.target_scale)).sum()
        report = {
            "n_iter_": 1,
            "n_members_": len(posterior.points),
            "log_marginal_likelihood_value_": float(evidence * n_rows),
            "history_": {"log_evidence": np.array([evidence])},
        }
        return Solution(posterior, for_rows(problem.likelihood, problem.data.total_weight), report)

    def fit(self, problem: Problem, start: Solution | None) -> Solution:
        told = problem.validation or problem.cv is not None or problem.groups is not None
        plain = (
            problem.likelihood.conjugate
            and problem.data.upper is None
            and not (told or problem.frequencies)
        )
        if (
            self.may_be_exact
            and plain
            and problem.is_table
            and MIN_EXACT_ROWS <= len(problem.data) < EXACT_ROWS
        ):
            return self._exact(problem)
        settings, n_members = self._settings(problem, self._layout(problem))
        holds_out = n_members > 1 or not settings.published or self.n_members == "auto"
        plan = HoldOut.members(problem, n_members, holds_out)
        few = max(FEW_ROWS, FEW_PER_INPUT * problem.data.X.shape[1] * problem.is_table)
        if plan.held and self.max_iter == "auto" and len(problem.data) < few:
            return self._best_budget(plan, settings, n_members)
        best, _ = self._ensemble(plan, settings, n_members)
        return replace(best, corrections=plan.fallback()) if holds_out and not plan.held else best

    def update(self, problem: Problem, start: Solution | None, change: Change) -> Solution:
        if start is not None and isinstance(start.posterior, ExactPosterior):
            rows = start.posterior.followed_by(
                problem.data
            )  # it has its rows, so it is fitted anew
            return self.fit(replace(problem, data=rows, is_table=True), None)
        likelihood, data = problem.likelihood, problem.data
        if start is None:
            layout, rows_seen, corrections = self._layout(problem), 0, None
            settings, n_members = self._settings(problem, layout)
            rngs = problem.rng.spawn(n_members)
            beliefs = [Belief.initial(layout, likelihood, settings.published, rng) for rng in rngs]
            report: dict[str, Any] = {
                "n_iter_": 1,
                "n_members_": n_members,
                "log_marginal_likelihood_value_": 0.0,
                "history_": {"log_evidence": np.empty(0)},
            }
        else:
            old = start.posterior
            assert isinstance(old, FilterPosterior)
            old = old.with_inputs(data.X.shape[1])
            layout, rows_seen, beliefs = old.layout, old.rows_seen, old.beliefs()
            settings, _ = self._settings(problem, layout)
            if self.half_life is not None and old.fitted_rows:
                # Keep as much evidence as a stream would hold, however long it had run.
                keep = min(self.half_life / np.log(2) / old.fitted_rows, 1)
                for belief in beliefs:
                    belief.forget(keep)
                    likelihood.forget(belief.noise, keep)
            report, corrections = dict(start.report), None if change.targets else start.corrections
        current, evidence = (
            Filter(layout, likelihood, data, settings.batch_size, settings.engine),
            [],
        )
        for belief in beliefs:
            if change.targets:
                belief.reopen(layout, None)
                belief.noise[:] = likelihood.initial_belief(settings.published)
            elif change.inputs.any():
                belief.reopen(layout, change.inputs)
            stream = rows_seen, self.half_life, problem.rng, self.scaling != "none"
            evidence.append(stream_member(current, belief, *stream))
        jacobian = data.total_weight * np.log(np.abs(problem.target_scale)).sum()
        report["log_marginal_likelihood_value_"] += float(np.mean(evidence) - jacobian)
        posterior = FilterPosterior.of(layout, likelihood, beliefs, rows_seen + len(data))
        if start and isinstance(start.posterior, FilterPosterior) and corrections is not None:
            posterior = replace(posterior, doubt=start.posterior.doubt)
        return Solution(posterior, corrections, report)
