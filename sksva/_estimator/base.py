"""The base of all estimators: scikit-learn's protocol around a fit and a fitted model."""

import functools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from .._columns.schema import Schema
from .._engines.devices import choose_device, usual_arithmetic
from .._engines.parallel import with_jobs
from .._engines.process import fit_settings
from .._fitted import Fitted
from .._functions import Drawn, draw
from .._parted import frames
from .._predictive.base import check_samples, make_rng
from .._predictive.pieces import join
from .._prepare import text
from .._prepare.job import Dependence, Job
from .._prepare.needs import MAX_TABLE_COLUMNS, Needs
from .._prepare.rows import Checked, Given
from .._prepare.task import Task
from .._problem import Method
from .._warnings import warn
from . import fitting, persistence
from .constraints import check_signs
from .features import check_features, table_of
from .mismatch import check_alike
from .parameters import (
    check_parameters,
    with_parameters,
)
from .shared import SharedParameters
from .validation import check_groups, check_length, check_order, check_splits, check_weights

Function = TypeVar("Function", bound=Callable[..., Any])
Built = TypeVar("Built")

MAX_DENSIFIED = 5e7  # cells of a sparse table
STRUCTURAL = (
    "activation",
    "hidden_layer_sizes",
    "image_shape",
    "initial_layer_sizes",
    "likelihood",
    "monotonic_cst",
    "n_members",
    "scaling",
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
class Estimator(SharedParameters):
    """Validates, seeds and pickles. All fitted state but public attributes is in ``_fitted``.

    A subclass for the task checks the targets, and one for the family gives a method and its needs.
    """

    _fits_parts: ClassVar[bool] = False  # whether ``fit`` takes a Dask frame
    # These can only be meant for this estimator, so routers need not be told.
    __metadata_request__fit: ClassVar = {"X_val": True, "y_val": True, "sample_weight_val": True}

    if TYPE_CHECKING:  # fitted state, which is not to become parameters
        n_features_in_: int = field(init=False)
        _fitted: Fitted = field(init=False)
        _schema: Schema | None = field(init=False)
    else:
        _schema = None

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

    def _check_features(self, X: Any, reset: bool, name: str = "X", learns: bool = False) -> Any:
        X, schema = check_features(self, X, self._schema, reset=reset, learns=learns, name=name)
        if reset or learns:
            self._schema = schema
            is_table = X.shape[1] <= MAX_TABLE_COLUMNS and X.shape[0] * X.shape[1] <= MAX_DENSIFIED
            if sparse.issparse(X) and is_table and self.scaling == "auto":
                X = X.toarray()
        return X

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
            self.verbose,
            signs,
        )

    def _with_words(self, given: Given, rows: Checked, is_new: bool, groups: Any = None) -> Checked:
        """Learn the words of any free text, and return the rows as the network is to see them."""
        if not (self._schema and self._schema.texts):
            return rows
        table, n_classes = table_of(given.X), len(getattr(self, "_classes", ())) or None
        if is_new:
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

    def _copy(self) -> Self:
        """Return an estimator with this state, which a later fit leaves alone."""
        other = object.__new__(type(self))
        other.__dict__ = dict(self.__dict__)
        return other

    def _read_part(self, part: frames.Part) -> Checked:
        """Check a partition. Levels that the sample lacked are no news."""
        if self._schema:
            self._schema = self._schema.unwary()
        return self._check_rows(Given(*part, suffix=" of a partition"), False, None)

    @all_or_nothing
    def _fit(self, given: Given, groups: Any, validation: Given | None) -> Any:
        sample = None
        if frames.is_parted(given.X):
            frames.check_fits(type(self).__name__, self._fits_parts, groups, self.cv)
            whole, rng = frames.Part(*given[:5]), make_rng(self.random_state)
            sample = frames.sample(whole, is_classifier(self), rng)
            given = Given(*sample.train)
            validation = validation or (sample.held and Given(*sample.held, suffix="_val"))
        old = self._old(getattr(self, "warm_start", False))
        every = self._check_rows(given, not old, old)
        frames.check_loaded(groups, "groups")
        check_order(given.X, groups, "groups")
        groups, kept = check_groups(groups, len(every.y)), every.weight > 0
        rows = self._with_words(given, every, True, groups).weighted()
        cv = check_splits(self.cv, every.X, every.y, groups, kept)
        held = validation and self._check_rows(validation, False, old).weighted("sample_weight_val")
        job, total = self._job(rows, old), rows.weight.sum()
        rows, old = job.task.continued(rows, old) if old else (rows, None)
        if held:
            check_alike(rows, held, job.style.positions("level"), not is_classifier(self))
        rest = self._rest(sample, rows) if sample and sample.parts else None
        groups = None if groups is None else groups[kept]
        told = Dependence(groups, cv, held, rest, sample.n_rows if sample else 0)
        self._fitted, solution = fitting.fit(job, rows, told, old, self._report)
        self.__dict__.update(solution.report)
        if solution.complaint:
            warn(
                f"{type(self).__name__} has not converged: {solution.complaint}.",
                ConvergenceWarning,
            )
        if len(rows.y) >= 20 and total < 2:
            warn(
                f"The sample weights sum to {total:.2g}, but weights count observations. "
                + (
                    "They were scaled to a mean of 1."
                    if job.task.can_memorise
                    else "The prior will outweigh the data: scale them to a mean of 1."
                )
            )

    @all_or_nothing
    def _partial_fit(self, given: Given) -> Any:
        old = self._old(True)
        rows = self._check_rows(given._replace(streams=True), not old, old)
        if old and not rows.weight.any():
            return
        rows = self._with_words(given._replace(streams=True), rows, not old).weighted()
        rows, old = self._job(rows, old).task.continued(rows, old) if old else (rows, None)
        was_sparse = old and old.encoder.stand_ins is None and old.encoder.keeps_sparsity
        if was_sparse and self.scaling == "auto":
            rows = rows._replace(X=sparse.csr_array(rows.X))
        self._fitted, solution = fitting.partial_fit(self._job(rows, old), rows, old, self._report)
        self.__dict__.update(solution.report)

    # Predicting.

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _require_fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return self._fitted

    def _distributions(self, X: Any, spread: bool) -> Iterator[Any]:
        """Yield the predictive distribution of validated rows, a chunk at a time."""
        return self._fitted.distributions(X, self.device, spread)

    @usual_arithmetic()
    def _summarise(
        self, X: Any, *summaries: Callable[[Any], np.ndarray], spread: bool = True, **per_row: Any
    ) -> list[np.ndarray]:
        """Return summaries of the distribution, without ever holding all of it."""
        if frames.is_parted(X):
            self._require_fitted()
            model, blank = self._copy(), np.zeros((1, len(self._owners)))

            def predict(part: Any, *values: Any) -> list[np.ndarray]:
                own = dict(zip(per_row, values, strict=True))
                return model._summarise(part, *summaries, spread=spread, **own)

            with warnings.catch_warnings(action="ignore"):
                examples = [own(next(self._distributions(blank, spread))) for own in summaries]
            return frames.lazily(predict, examples, X, *per_row.values())
        X = self._rows_to_predict(X, **per_row)
        results: list[np.ndarray] = []
        start = 0
        for part in self._distributions(X, spread, **per_row):
            values = [summary(part) for summary in summaries]
            if len(part) == X.shape[0]:
                return values
            results = results or [np.empty((X.shape[0], *v.shape[1:]), v.dtype) for v in values]
            for result, value in zip(results, values, strict=True):
                result[start : start + len(part)] = value
            start += len(part)
        return results

    @usual_arithmetic()
    def _whole(self, X: Any, **per_row: Any) -> Any:
        return join(list(self._distributions(self._rows_to_predict(X, **per_row), True, **per_row)))

    def _rows_to_predict(self, X: Any, **per_row: Any) -> Any:
        """Return validated rows, beside which some values are given, each by its keyword."""
        self._require_fitted()
        for name, values in per_row.items():
            check_order(X, values, name)
        return self._check_features(X, reset=False)

    def predict_dist(self, X: Any) -> Any:
        """Return the predictive distribution of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        distribution
            An object with ``mean``, ``std``, ``log_prob``, ``sample``, ``entropy`` and
            row indexing.
        """
        return self._whole(X)

    @usual_arithmetic()
    def _drawn(self, X: Any, n_samples: int, random_state: Any, **per_row: Any) -> Drawn:
        """Return functions and their noise, shaped (rows, targets or classes, draws)."""
        fitted, count = self._require_fitted(), check_samples(n_samples)
        X, seed = self._rows_to_predict(X, **per_row), int(make_rng(random_state).integers(2**63))
        results: list[np.ndarray] = []
        for part, drawn in draw(fitted, X, count, seed, self._offset(X, **per_row)):
            results = results or [np.empty((X.shape[0], *v.shape[1:])) for v in drawn]
            for result, values in zip(results, drawn, strict=True):
                result[part] = values
        return Drawn(*results)

    def _offset(self, X: Any) -> np.ndarray | None:
        """Return what is added to each row's predicting outputs."""
        return None

    @usual_arithmetic()
    def predict_novelty(self, X: Any) -> np.ndarray:
        """Tell how unlike the training rows each row is, in any column, relevant or not.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            A distance, as a ratio to the training rows' median.
        """
        if (novelty := self._require_fitted().novelty) is None:
            raise ValueError(
                "This model was saved by an earlier release, which kept no summary of the "
                "training rows. Fit it again to use predict_novelty."
            )
        return novelty(self._check_features(X, reset=False))

    @property
    def feature_relevance_(self) -> np.ndarray:
        """The factor on each scaled column."""
        fitted, owners = self._require_fitted(), self._owners
        factors = fitted.encoder.column_relevance(len(owners))
        for levels in fitted.layer.levels if fitted.layer else ():
            factors[levels.key.positions] = 1
        if fitted.monotone:
            factors[fitted.monotone.axes.positions] = 1
        largest = np.zeros(self.n_features_in_)
        np.maximum.at(largest, owners, factors)
        return largest

    @property
    def _owners(self) -> np.ndarray:
        """For each column of the matrix that X is read into, the position of the user's."""
        return self._schema.owners if self._schema else np.arange(self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> persistence.State:
        return persistence.dumped(self.__dict__)

    def __setstate__(self, state: persistence.State) -> None:
        self.__dict__.update(persistence.loaded(state))
