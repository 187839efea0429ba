"""The base of all estimators: scikit-learn's protocol around a fit."""

import functools
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from .._columns.words import Words
from .._engines.clock import now
from .._engines.devices import choose_device, usual_arithmetic
from .._engines.parallel import with_jobs
from .._engines.process import fit_settings
from .._engines.warnings import quietly, warn
from .._fit import recipe, text, time_limit
from .._fit.job import FitArguments, Job, Timetable
from .._fit.needs import Needs
from .._fit.problem import Method, Solution
from .._fit.rows import Checked, Given
from .._fit.task import Task
from .._model.fitted import Fitted
from .._parted import frames
from .._predictive.base import make_rng
from .arguments import Arguments
from .constraints import check_signs
from .dates import stray_date
from .features import table_of
from .mismatch import check_alike
from .parameters import check_parameters, with_parameters
from .predictor import Predictor
from .target_checks import check_some_ends, wild_targets
from .validation import check_groups, check_length, check_order, check_splits, check_weights

Function = TypeVar("Function", bound=Callable[..., Any])
Built = TypeVar("Built")

STRUCTURAL = (
    "activation",
    "hidden_layer_sizes",
    "image_shape",
    "initial_layer_sizes",
    "likelihood",
    "monotonic_cst",
    "n_members",
    "scaling",
    "series",
    "softmax",
    "weights",
)


def all_or_nothing(method: Function) -> Function:
    """Run a method on a draft of the estimator, and adopt the draft if it succeeds."""

    @functools.wraps(method)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        check_parameters(self)
        draft = self._copy()
        with usual_arithmetic(), fit_settings(), with_jobs(getattr(self, "n_jobs", 1)):
            method(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return run  # type: ignore[return-value]


@with_parameters
class Estimator(Predictor):
    """Validates what a fit is given, and keeps its result.

    A subclass for the task checks the targets, and one for the family gives a method and its needs.
    """

    _fits_parts: ClassVar[bool] = False  # whether ``fit`` takes a Dask frame
    # These can only be meant for this estimator, so routers need not be told.
    __metadata_request__fit: ClassVar = {"X_val": True, "y_val": True, "sample_weight_val": True}

    # What the task supplies.

    def _encode(self, given: Given, reset: bool) -> np.ndarray:
        """Return targets as numbers, shaped (rows, targets)."""
        raise NotImplementedError

    def _check_targets(self, rows: Checked, given: Given, old: Fitted | None) -> Checked:
        """Return rows with all that was given about their targets."""
        raise NotImplementedError

    def _task(self, needs: Needs, old: Fitted | None) -> Task:
        raise NotImplementedError

    # What the family supplies.

    def _needs(self) -> Needs:
        raise NotImplementedError

    def _method(self) -> Method:
        """Return the algorithm, with this estimator's parameters."""
        raise NotImplementedError

    def _build(self, kind: type[Built], **given: Any) -> Built:
        """Return a dataclass whose other fields are the parameters of the same names."""
        names = (field.name for field in fields(kind))  # type: ignore[arg-type]
        return kind(**{name: getattr(self, name) for name in names if name not in given}, **given)

    # Fitting.

    def _check_rows(self, given: Given, reset: bool, old: Fitted | None) -> Checked:
        suffix = given.suffix
        X = self._check_features(given.X, reset, "X" + suffix, given.streams)
        if given.y is None:
            raise ValueError(
                f"{type(self).__name__} requires y{suffix} to be passed, but the target "
                f"y{suffix} is None."
            )
        for name, values in given.per_row.items():
            frames.check_loaded(values, name)
            check_order(given.X, values, name)
        y = self._encode(given, reset)
        check_length(y, X.shape[0], "y" + suffix)
        weight = check_weights(given.weight, len(y), "sample_weight" + suffix)
        return self._check_targets(Checked(X, y, weight), given, old)

    def _structure(self) -> dict[str, Any]:
        present = (name for name in STRUCTURAL if hasattr(self, name))
        return {name: np.ravel(getattr(self, name)).tolist() for name in present}

    def _old(self, resumes: bool) -> Fitted | None:
        """Return the model that training goes on from, unless a parameter forbids that."""
        choose_device(self.device)
        if not (resumes and self.__sklearn_is_fitted__()):
            return None
        for name, value in self._structure().items():
            if value != self._fitted.structure[name]:
                raise ValueError(
                    f"{name} has changed since the model was fitted, so training cannot go on "
                    "from it. Change it back, or call fit without warm_start."
                )
        return self._fitted

    def _job(self, rows: Checked, old: Fitted | None) -> Job:
        needs, streams = self._needs(), hasattr(self, "partial_fit")
        style = needs.style(self._schema, rows.X.shape[1], sparse.issparse(rows.X))
        if (signs := check_signs(self, self._schema, needs.takes_constraints)) is not None:
            needs, style = needs.constrained(), style.as_numbers(np.flatnonzero(signs))
        task, method = self._task(needs, old), self._method()
        return Job(
            task,
            needs,
            style,
            method,
            self.random_state,
            self._structure(),
            self.direct_layer,
            streams,
            float(self.effort),
            self.device,
            self.verbose,
            signs,
        )

    def _with_words(self, given: Given, rows: Checked, is_new: bool, groups: Any = None) -> Checked:
        """Learn the words of any free text, and return the rows as the network is to see them."""
        if not (self._schema and self._schema.texts):
            return rows
        table, n_classes = table_of(given.X), len(getattr(self, "_classes", ())) or None
        if is_new and all(isinstance(words, Words) for words in self._schema.texts.values()):
            warns = isinstance(self.text_features, str) and not given.streams
            self._schema, rows = text.with_words(
                self._schema, table, rows, n_classes, groups, warns
            )
        else:
            self._schema = text.after_batch(self._schema, table, rows, n_classes)
        return rows

    @property
    def _report(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k.endswith("_") and not k.startswith("_")}

    def _rest(self, sample: frames.Sample, rows: Checked) -> Any:
        from .._parted.rest import Rest

        return Rest(sample, self._copy()._read_part, float(rows.weight.mean()))

    def _read_part(self, part: frames.Part) -> Checked:
        """Check a partition. Levels that the sample lacked are no news."""
        if self._schema:
            self._schema = self._schema.unwary()
        with frames.naming_places(part):
            return self._check_rows(Given(*part[:5], is_training=False), False, None)

    def _learn(
        self,
        passed: Arguments,
        old: Fitted | None,
        timetable: Timetable,
        sample: frames.Sample | None = None,
    ) -> Solution:
        """Fit the rows whose weight is not zero. ``sample`` stands for further rows, on workers."""
        every, groups, kept = passed.rows, passed.groups, passed.rows.weight > 0
        rows = self._with_words(passed.given, every, True, groups).weighted()
        with frames.naming_places(passed.held_part):
            held = passed.validation and self._check_rows(passed.validation, False, old)
        held = held and held.weighted("sample_weight_val")
        job = self._job(rows, old)
        rows, old = job.task.continued(rows, old) if old else (rows, None)
        if held:
            check_alike(rows, held, job.style.positions("level"), not is_classifier(self))
        rest = self._rest(sample, rows) if sample and sample.parts else None
        groups = None if groups is None else groups[kept]
        arguments = FitArguments(
            groups, passed.kept_splits, held, rest, sample.n_rows if sample else 0
        )
        self._fitted, solution = recipe.fit(job, rows, arguments, old, self._report, timetable)
        self.__dict__.update(solution.report)
        if len(rows.y) >= 20 and (total := every.weight.sum()) < 2:
            warn(
                f"The sample weights sum to {total:.2g}, but weights count observations. "
                + (
                    "They were scaled to a mean of 1."
                    if job.task.can_memorise
                    else "The prior will outweigh the data: scale them to a mean of 1."
                )
            )
        return solution

    def _learn_in_time(self, passed: Arguments, old: Fitted | None, began: float) -> Solution:
        """Do as ``_learn``, with less effort, fewer rows and fewer steps if ``max_time`` asks."""
        assert self.max_time is not None
        n_rows = len(passed.rows.weighted().y)
        sampled = functools.partial(
            passed.sampled, classifies=is_classifier(self), schema=self._schema
        )

        def rehearse(count: int, timetable: Timetable) -> None:
            understudy = self._copy().set_params(verbose=0, random_state=0)
            if self.device == "auto":  # CUDA's start would pass for a cost of each row
                understudy.set_params(device="cpu")
            with quietly():
                understudy._learn(sampled(count), old, timetable)

        count, timetable = time_limit.plan_fit(rehearse, n_rows, self.effort, began, self.max_time)
        solution = self._learn(sampled(count), old, timetable)
        cuts = [f"effort={timetable.effort:.2g}"] * (timetable.effort < self.effort)
        cuts += [f"about {count:,} of the {n_rows:,} rows"] * (count < n_rows)
        cuts += ["fewer steps than planned"] * timetable.is_cut
        if not cuts:
            return solution
        cause = f"max_time={self.max_time:g} cut the fit short: it used {', and '.join(cuts)}."
        warn(f"{cause} The model is whole and calibrated.", ConvergenceWarning)
        return replace(solution, complaint="")  # whose remedy, more steps, would not help

    @all_or_nothing
    def _fit(self, given: Given, groups: Any, validation: Given | None) -> Any:
        began, sample, train_part, held_part = now(), None, None, None
        if frames.is_parted(given.X):
            frames.check_fits(type(self).__name__, self._fits_parts, groups, self.cv)
            if self.max_time is not None:
                raise ValueError("max_time needs rows in memory. With Dask, lower effort instead.")
            sample = frames.sample(given[:5], is_classifier(self), make_rng(self.random_state))
            train_part, given = sample.train, Given(*sample.train[:5])
            if sample.held and not validation:
                held_part, validation = sample.held, Given(*sample.held[:5], is_training=False)
        old = self._old(getattr(self, "warm_start", False))
        with frames.naming_places(train_part):
            every = self._check_rows(given, not old, old)
        if not old:
            check_some_ends(every)
        frames.check_loaded(groups, "groups")
        check_order(given.X, groups, "groups")
        groups = check_groups(groups, len(every.y))
        cv = check_splits(self.cv, every.X, every.y, groups)
        passed = Arguments(given, every, groups, cv, validation, held_part)
        if self.max_time is None:
            solution = self._learn(passed, old, Timetable(), sample)
        else:
            solution = self._learn_in_time(passed, old, began)
        likelihood = self._fitted.likelihood
        if not (likelihood.classifies or likelihood.expects_outliers) and (
            wild := wild_targets(every, self._fitted)
        ):
            warn(train_part.with_places(wild) if train_part else wild)
        if stray := stray_date(self, every):
            warn(train_part.with_places(stray) if train_part else stray)
        if solution.complaint:
            warn(
                f"{type(self).__name__} has not converged: {solution.complaint}.",
                ConvergenceWarning,
            )

    @all_or_nothing
    def _partial_fit(self, given: Given) -> Any:
        old = self._old(True)
        every = self._check_rows(given._replace(streams=True), not old, old)
        if old and not every.weight.any():
            return
        rows = self._with_words(given._replace(streams=True), every, not old).weighted()
        rows, old = self._job(rows, old).task.continued(rows, old) if old else (rows, None)
        was_sparse = old and old.encoder.stand_ins is None and old.encoder.keeps_sparsity
        if was_sparse and self.scaling == "auto":
            rows = rows._replace(X=sparse.csr_array(rows.X))
        self._fitted, solution = recipe.partial_fit(self._job(rows, old), rows, old, self._report)
        if stray := stray_date(self, every):
            warn(stray)
        self.__dict__.update(solution.report)
