"""What the four filtering estimators share: members, folds and effort."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse

from .._devices import CPU, choose_device, require_memory
from .._estimator.holdout import HoldingOut
from .._estimator.parameters import (
    HIDDEN_LAYER_SIZES,
    N_JOBS,
    Parameter,
    integer,
    resolve,
    widths,
    with_parameters,
)
from .._estimator.streaming import Change, Streaming
from .._likelihoods import restore
from .._problem import Problem
from .belief import Belief
from .ensemble import train_ensemble
from .filtering import Filter
from .folds import assign
from .layout import Layout
from .members import Member, Recipe, stream_member
from .posterior import FilterPosterior

MAX_MEMBERS = 8
ALL_MEMBERS_WEIGHTS = 2e7  # the members' weights together, at most
# Weight updates in one pass of all members: beyond the first there are only four, and
# beyond the second as few as one.
LIGHT_WORK, HEAVY_WORK = 4e8, 1e10
MAX_ROW_BY_ROW = 100_000  # weights per row beyond which batches are faster
FEW_ROWS = 5000
PASSES = 100  # over 1,000 rows; they fall as the root of the rows


def _entries_per_row(X: Any) -> float:
    return (X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)) / X.shape[0]


@with_parameters
class Filtering(HoldingOut, Streaming):
    """An ensemble of filters, each of which leaves one fold of the rows out."""

    hidden_layer_sizes: Any = (50,)
    n_members: int | str = "auto"
    n_jobs: int | None = None

    _parameters: ClassVar = {
        "hidden_layer_sizes": HIDDEN_LAYER_SIZES,
        "n_members": Parameter(
            "The number of filters. Each leaves out a fold of the rows, on which the error "
            "bars are calibrated; but a single one that forgets nothing is the published "
            "algorithm, on all rows. 'auto' is 8, and fewer for a large model.",
            integer(1),
            "auto",
        ),
        "batch_size": Parameter(
            "The most rows in one update. 1 is exact filtering, which is compiled on the "
            "CPU. 'auto' is 1 unless the layers are wide or ``device`` names a GPU.",
            integer(1),
            "auto",
        ),
        "n_jobs": N_JOBS,
    }
    _attributes: ClassVar = {
        "n_members_ : int": "The number of filters.",
        "log_marginal_likelihood_value_ : float": "The first pass's sum of ln Z, in the "
        "user's units, averaged over members and scaled up to all rows. "
        "``partial_fit`` adds to it. The first pass of ``fit`` holds input-dependent noise "
        "constant, unless ``forgetting=0``.",
        "history_ : dict of ndarray": "For each pass of ``fit``, 'log_evidence' is the "
        "mean ln Z of a row before its update. With ``X_val``, 'validation_error' is the "
        "members' mean error rate, or their mean squared error on scaled targets.",
    }

    def _hidden(self) -> tuple[int, ...]:
        return widths(self.hidden_layer_sizes)

    def _neurons(self) -> tuple[str, str]:
        """Return the layout's activation and its kind of weights."""
        raise NotImplementedError

    def _forgetting(self) -> float:
        return 0.0

    def _half_life(self) -> float | None:
        return None

    def _mutes_columns(self, X: Any) -> bool:
        # In a stream that drifts, any column may come to matter.
        return self._half_life() is None and super()._mutes_columns(X)

    def _layout(self, problem: Problem) -> Layout:
        X = problem.data.X
        # The papers divide by sqrt(columns + 1), which is the norm of a standardised row.
        # Other rows, such as sparse ones, can be far shorter.
        square = X.shape[1]
        if self.scaling != "standard" and len(problem.data) >= 30:
            values = X.data if sparse.issparse(X) else X.reshape(-1)
            square = min(
                square, round(np.einsum("i,i", values, values, dtype=float) / X.shape[0], 2)
            )
        sizes = (X.shape[1], *self._hidden(), problem.likelihood.n_outputs)
        return Layout(sizes, float(square + 1) ** -0.5, *self._neurons())

    def _recipe(self, problem: Problem, layout: Layout) -> tuple[Recipe, int]:
        """Settle every "auto", and return the number of members too."""
        n_rows, work = len(problem.data), layout.work(_entries_per_row(problem.data.X))
        on_gpu = choose_device(self.device, 0) != CPU
        compiled = work <= MAX_ROW_BY_ROW or sparse.issparse(problem.data.X)
        compiled = compiled and not on_gpu and layout.weights != "binary"
        batch_size = resolve(
            self.batch_size, 1 if compiled else int(np.clip(n_rows // 128, 8, 256))
        )
        device = choose_device(self.device, 10 * work * batch_size)
        by_work = min(max(LIGHT_WORK / (work * n_rows), 4), HEAVY_WORK / (work * n_rows))
        affordable = min(ALL_MEMBERS_WEIGHTS / layout.size, by_work)
        n_members = resolve(self.n_members, int(np.clip(affordable, 1, MAX_MEMBERS)))
        require_memory(
            layout.size * (4 * n_members + 8),
            device,
            f"{n_members} networks of {layout.size:,} weights",
            "Reduce hidden_layer_sizes or n_members.",
        )
        # Labels say less than real values do, and further passes only overfit them.
        most = 18 if problem.likelihood.classifies else 200
        n_passes = resolve(self.max_iter, int(np.clip(PASSES * (1000 / n_rows) ** 0.5, 10, most)))
        recipe = Recipe(
            layout,
            problem.likelihood,
            n_passes,
            batch_size,
            self._forgetting(),
            device,
            self.verbose,
        )
        return recipe, n_members

    def _train(self, problem: Problem) -> None:
        recipe, n_members = self._recipe(problem, self._layout(problem))
        holds_out = n_members > 1 or not recipe.published or self.n_members == "auto"
        assignment = assign(problem, n_members, holds_out)
        budgets = [recipe.n_passes]
        judged = bool(assignment.folds) or problem.validation is not None
        if judged and self.max_iter == "auto" and len(problem.data) < FEW_ROWS:
            # Many passes overfit a few noisy rows, so held-out rows choose how many.
            budgets = [recipe.n_passes // k for k in (9, 3, 1) if recipe.n_passes >= 4 * k]
        candidates = (
            train_ensemble(problem, replace(recipe, n_passes=n), assignment, n_members, self.n_jobs)
            for n in budgets
        )
        best = next(candidates)
        for candidate in candidates:
            if candidate.loss > best.loss:
                break
            best = candidate
        self._record(problem, best.members)
        beliefs = Belief.stack([member.belief for member in best.members])
        self._store(recipe.layout, beliefs, len(problem.data) * self.n_iter_)
        self._model["calibration"] = best.corrections
        if holds_out and not judged:
            self._model["calibration"] = problem.fallback_calibration()

    def _store(self, layout: Layout, members: Belief, rows_seen: int) -> None:
        self._model.update(layout=vars(layout), members=vars(members), rows_seen=rows_seen)
        self.n_members_ = len(members.means)

    def _record(self, problem: Problem, members: list[Member]) -> None:
        evidence = np.mean([member.evidence for member in members], axis=0)
        evidence -= np.log(problem.target_scale).sum()
        self.n_iter_ = len(evidence)
        self.log_marginal_likelihood_value_ = float(evidence[0] * problem.data.total_weight)
        self.history_ = {"log_evidence": evidence}
        if problem.validation is not None:
            self.history_["validation_error"] = np.mean([m.errors for m in members], axis=0)

    def _update(self, problem: Problem, change: Change | None) -> None:
        likelihood, data = problem.likelihood, problem.data
        layout = self._layout(problem) if change is None else Layout(**self._model["layout"])
        recipe, n_members = self._recipe(problem, layout)
        if change is None:
            rngs = problem.rng.spawn(n_members)
            members = Belief.stack(
                [Belief.initial(layout, likelihood, recipe.published, r) for r in rngs]
            )
            self.n_iter_, self.log_marginal_likelihood_value_ = 1, 0.0
            self.history_ = {"log_evidence": np.empty(0)}
        else:
            members = Belief(**{k: np.array(v) for k, v in self._model["members"].items()})
        rows_seen, evidence = self._model.get("rows_seen", 0), []
        engine = Filter(layout, likelihood, data, recipe.batch_size, recipe.device)
        for arrays in zip(*vars(members).values(), strict=True):
            belief = Belief(*arrays)
            if change is not None and (change.targets or change.columns.any()):
                belief.reopen(layout, None if change.targets else change.columns)
                if change.targets:
                    belief.noise[:] = likelihood.initial_belief(recipe.published)
                    self._model["calibration"] = None
            evidence.append(
                stream_member(engine, belief, rows_seen, self._half_life(), problem.rng)
            )
        self._store(layout, members, rows_seen + len(data))
        jacobian = data.total_weight * np.log(problem.target_scale).sum()
        self.log_marginal_likelihood_value_ += float(np.mean(evidence) - jacobian)

    def _posterior(self, device: torch.device) -> FilterPosterior:
        model = self._model
        layout, members = Layout(**model["layout"]), Belief(**model["members"])
        return FilterPosterior(layout, restore(model["likelihood"]), members, device)
