"""The filters' method: an ensemble, trained in passes or along a stream."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import Rows
from .._engines.choice import COMPILES, Load, choose_engine
from .._engines.devices import CPU, choose_device
from .._engines.parallel import side_by_side
from .._fit.holdout import HoldOut
from .._fit.problem import Change, Problem, Solution, resolve
from . import defaults
from .belief import Belief
from .filtering import UPDATE_WORK, Filter
from .layout import Layout
from .members import Member, MemberSettings, stream_member, train_team
from .posterior import FilterPosterior


def _entries_per_row(X: Any) -> float:
    return (X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)) / X.shape[0]


def _by_pass(records: list[np.ndarray]) -> np.ndarray:
    """Average the members' records over the passes that all made. A deadline may have cut some."""
    return np.mean([record[: min(map(len, records))] for record in records], axis=0)


def _report(problem: Problem, members: list[Member]) -> dict[str, Any]:
    evidence = _by_pass([member.evidence for member in members])
    evidence -= np.log(np.abs(problem.target_scale)).sum()
    history = {"log_evidence": evidence}
    if problem.validation is not None:
        history["validation_error"] = _by_pass([member.errors for member in members])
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
        automatic = defaults.hidden_layers(problem, not self.forgetting)
        sizes = (
            X.shape[1],
            *(automatic if self.hidden is None else self.hidden),
            likelihood.n_outputs,
        )
        return Layout(sizes, float(square + 1) ** -0.5, self.activation, self.weights)

    def _settings(self, problem: Problem, layout: Layout) -> tuple[MemberSettings, int]:
        """Settle every "auto", and return the number of members too."""
        n_rows, work = len(problem.data), layout.work(_entries_per_row(problem.data.X))
        has_kernel = layout.weights != "binary" and COMPILES
        singly = work <= defaults.MAX_ROW_BY_ROW or sparse.issparse(problem.data.X)
        singly = singly and has_kernel and choose_device(self.device) == CPU
        batch_size = resolve(self.batch_size, 1 if singly else defaults.batch_size(n_rows))
        automatic = problem.scaled_members(defaults.n_members(n_rows, work, layout.compact.size))
        n_members = resolve(self.n_members, automatic)
        n_passes = resolve(
            self.max_iter, defaults.n_passes(problem, not self.forgetting, bool(self.half_life))
        )
        is_compiled = has_kernel and batch_size == 1
        n_at_once = 1 if is_compiled or sparse.issparse(problem.data.X) else n_members
        in_a_step = 8 * layout.size + 12 * min(batch_size, n_rows) * sum(layout.sizes[1:])
        load = Load(
            problem.data.X,
            n_members * n_passes * n_rows * UPDATE_WORK * work,
            4 * n_members * layout.size + n_at_once * in_a_step,
            f"An ensemble of {n_members:,} networks of {layout.compact.size:,} weights",
            "Reduce effort, hidden_layer_sizes, n_members or batch_size.",
        )
        engine = choose_engine(self.device, is_compiled, load)
        settings = MemberSettings(
            layout, problem.likelihood, n_passes, batch_size, self.forgetting, engine, self.verbose
        )
        return replace(settings, learns_priors=problem.is_table and not self.half_life), n_members

    def _for_one_pass(self, problem: Problem, layout: Layout) -> tuple[MemberSettings, int]:
        return replace(self, max_iter=1)._settings(problem, layout)

    def _ensemble(self, plan: HoldOut, settings: MemberSettings, n_members: int) -> Solution:
        """Train every filter of a plan."""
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
        report = _report(problem, trained[-n_members:])

        def together(numbers: Any) -> FilterPosterior:
            beliefs = [
                belief for number in numbers for belief in trained[number].posterior.beliefs()
            ]
            rows_seen = len(problem.data) * report["n_iter_"]
            posterior = FilterPosterior.of(settings.layout, problem.likelihood, beliefs, rows_seen)
            return replace(posterior, single=problem.is_table or self.scaling == "standard")

        passes = min(report["n_iter_"], 1 / max(self.forgetting, 1e-9))
        kept = replace(together(range(-n_members, 0)), fitted_rows=passes * len(problem.data))
        return Solution(kept, None, report, plan.fold_models_of(together))

    def fit(self, problem: Problem, start: Solution | None) -> Solution:
        settings, n_members = self._settings(problem, self._layout(problem))
        holds_out = n_members > 1 or not settings.published or self.n_members == "auto"
        plan = HoldOut.members(problem, n_members, holds_out)
        solution = self._ensemble(plan, settings, n_members)
        return replace(solution, corrections=plan.fallback()) if holds_out else solution

    def as_a_start(self) -> "Filtering":
        """Return the method for a sample, from which ``further`` is to go on."""
        return replace(self, max_iter=resolve(self.max_iter, defaults.STARTING_PASSES))

    def further(
        self, member: FilterPosterior, rows: Rows, progress: float, seed: list[int]
    ) -> FilterPosterior:
        """Return a member after a shuffled block of more rows than ``fit`` could hold.

        It forgets as between passes, but ever less, so that it ends with many rows' evidence.
        """
        rng, (belief,) = np.random.default_rng(seed), member.beliefs()
        settings, _ = self._for_one_pass(Problem(rows, member.likelihood, rng), member.layout)
        current = Filter(
            member.layout, member.likelihood, rows, settings.batch_size, settings.engine
        )
        half_life = defaults.half_life(progress, member.rows_seen) if self.forgetting else None
        stream_member(current, belief, member.rows_seen, half_life, rng, True)
        new = FilterPosterior.of(
            member.layout, member.likelihood, [belief], member.rows_seen + len(rows)
        )
        return replace(new, single=member.single)

    def _averages(self, settings: MemberSettings, data: Rows) -> bool:
        """Whether a stream that began without ``fit`` predicts with the average of its means.

        Row by row, a network's means lean towards the latest rows. With a half-life that is
        wanted, and on sparse rows an average would cost more than the updates.
        """
        is_usual = self.scaling == "auto" and not (settings.published or self.half_life)
        is_network = len(settings.layout.sizes) > 2
        return is_usual and is_network and settings.batch_size == 1 and not sparse.issparse(data.X)

    def update(self, problem: Problem, start: Solution | None, change: Change) -> Solution:
        likelihood, data = problem.likelihood, problem.data
        if start is None:
            layout, rows_seen, corrections = self._layout(problem), 0, None
            settings, n_members = self._for_one_pass(problem, layout)
            rngs = problem.rng.spawn(n_members)
            beliefs = [Belief.initial(layout, likelihood, settings.published, rng) for rng in rngs]
            report: dict[str, Any] = {
                "n_iter_": 1,
                "n_members_": n_members,
                "log_marginal_likelihood_value_": 0.0,
                "history_": {"log_evidence": np.empty(0)},
            }
        else:
            assert isinstance(start.posterior, FilterPosterior)
            old = start.posterior.with_inputs(data.X.shape[1])
            layout, rows_seen, beliefs = old.layout, old.rows_seen, old.beliefs()
            settings, _ = self._for_one_pass(problem, layout)
            if self.half_life is not None and old.fitted_rows:
                # Keep as much evidence as a stream would hold, however long it had run.
                keep = min(self.half_life / np.log(2) / old.fitted_rows, 1)
                for belief in beliefs:
                    belief.forget(keep)
                    likelihood.forget(belief.noise, keep)
            report, corrections = dict(start.report), None if change.targets else start.corrections
        current = Filter(layout, likelihood, data, settings.batch_size, settings.engine)
        averages, evidence = self._averages(settings, data), []
        for belief in beliefs:
            if not averages:
                belief.average = None
            elif start is None:
                belief.average = belief.means.copy()
            if change.targets:
                belief.reopen(layout, None)
                belief.noise[:] = likelihood.initial_belief(settings.published)
            elif change.inputs.any():
                belief.reopen(layout, change.inputs)
            stream = rows_seen, self.half_life, problem.rng, self.scaling != "none"
            evidence.append(stream_member(current, belief, *stream))
            if change.targets or change.inputs.any():
                belief.smooth(1)  # the average was of weights in other units
        jacobian = data.total_weight * np.log(np.abs(problem.target_scale)).sum()
        report["log_marginal_likelihood_value_"] += float(np.mean(evidence) - jacobian)
        posterior = FilterPosterior.of(layout, likelihood, beliefs, rows_seen + len(data))
        if start:
            variance_factor = 1.0 if corrections is None else old.variance_factor
            posterior = replace(posterior, variance_factor=variance_factor, single=old.single)
        return Solution(posterior.tethered(data), corrections, report)
