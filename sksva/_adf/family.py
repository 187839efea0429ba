"""What the four filtering estimators share: training, in passes or along a stream."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch

from .._estimator.parameters import with_parameters
from .._estimator.streaming import Change, Streaming
from .._likelihoods import restore
from .._problem import Problem
from .belief import Belief
from .ensemble import train_ensemble
from .filtering import Filter
from .folds import assign
from .layout import Layout
from .members import Member, stream_member
from .parameters import FilterParameters
from .posterior import FilterPosterior

FEW_ROWS = 5000


@with_parameters
class Filtering(FilterParameters, Streaming):
    """An ensemble of filters, each of which leaves one fold of the rows out."""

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

    def _train(self, problem: Problem) -> None:
        settings, n_members = self._settings(problem, self._layout(problem))
        holds_out = n_members > 1 or not settings.published or self.n_members == "auto"
        assignment = assign(problem, n_members, holds_out)
        budgets = [settings.n_passes]
        judged = bool(assignment.folds) or problem.validation is not None
        if judged and self.max_iter == "auto" and len(problem.data) < FEW_ROWS:
            # Many passes overfit a few noisy rows, so held-out rows choose how many.
            budgets = [settings.n_passes // k for k in (9, 3, 1) if settings.n_passes >= 4 * k]
        candidates = (
            train_ensemble(
                problem, replace(settings, n_passes=n), assignment, n_members, self.n_jobs
            )
            for n in budgets
        )
        best = next(candidates)
        for candidate in candidates:
            if candidate.loss > best.loss:
                break
            best = candidate
        self._record(problem, best.members)
        beliefs = Belief.stack([member.belief for member in best.members])
        self._store(settings.layout, beliefs, len(problem.data) * self.n_iter_)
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
        settings, n_members = self._settings(problem, layout)
        if change is None:
            rngs = problem.rng.spawn(n_members)
            members = Belief.stack(
                [Belief.initial(layout, likelihood, settings.published, r) for r in rngs]
            )
            self.n_iter_, self.log_marginal_likelihood_value_ = 1, 0.0
            self.history_ = {"log_evidence": np.empty(0)}
        else:
            members = Belief(**{k: np.array(v) for k, v in self._model["members"].items()})
        rows_seen, evidence = self._model.get("rows_seen", 0), []
        engine = Filter(layout, likelihood, data, settings.batch_size, settings.device)
        for arrays in zip(*vars(members).values(), strict=True):
            belief = Belief(*arrays)
            if change is not None and (change.targets or change.columns.any()):
                belief.reopen(layout, None if change.targets else change.columns)
                if change.targets:
                    belief.noise[:] = likelihood.initial_belief(settings.published)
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
