"""The base of all estimators: the recipe of a fit."""

import functools
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from .._columns.encoder import Encoder
from .._data.targets import TargetScaler
from .._engines.devices import choose_device, usual_arithmetic
from .._fitted import Fitted, Stream
from .._functions import anchored
from .._likelihoods import Likelihood
from .._novelty import Novelty
from .._predictive.calibration import Calibration
from .._problem import Method, Problem, Solution
from .._warnings import warn
from . import persistence
from .mismatch import check_alike
from .parameters import (
    BOOL,
    COLUMNS,
    SEED,
    Parameter,
    check_parameters,
    instance,
    integer,
    with_parameters,
)
from .preparing import Preparer
from .rows import Checked, Given
from .validation import check_groups, check_length, check_order, check_splits, check_weights

Function = TypeVar("Function", bound=Callable[..., Any])
Built = TypeVar("Built")

MAX_SCORES = 8  # targets or classes whose means describe a level
STRUCTURAL = (
    "activation",
    "hidden_layer_sizes",
    "image_shape",
    "initial_layer_sizes",
    "likelihood",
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
        draft = object.__new__(type(self))
        draft.__dict__ = dict(self.__dict__)
        with usual_arithmetic():
            method(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return run  # type: ignore[return-value]


@with_parameters
class Estimator(Preparer):
    """Validates, scales, seeds and pickles, and leaves the rest to subclasses.

    A task class turns targets into numbers and picks the likelihood. A family class
    builds the method that trains. All fitted state that is not a public attribute
    is in ``_fitted``.
    """

    max_iter: int | str = "auto"
    batch_size: int | str = "auto"
    scaling: str = "auto"
    categorical_features: Any = "from_dtype"
    device: Any = "auto"
    random_state: Any = None
    verbose: int = 0

    _parameters: ClassVar[dict[str, Parameter]] = {
        "max_iter": Parameter(
            "The number of passes over the data. 'auto' makes more of them on fewer rows.",
            integer(1),
            "auto",
        ),
        "batch_size": Parameter(
            "The most rows in one step. 'auto' depends on the data and the network.",
            integer(1),
            "auto",
        ),
        "scaling": Parameter(
            "'standard' standardises X and a real-valued y, and 'none' leaves both alone. "
            "'auto' also tames skewed columns and wild cells, and drops irrelevant "
            "columns for good. Sparse X is never centred. Results are always in the user's units.",
            "auto",
            "standard",
            "none",
        ),
        "categorical_features": Parameter(
            "The columns that have levels. 'from_dtype' takes a frame's category, enum and text "
            "columns, but for text whose cells are all numbers without leading zeros. None takes "
            "no column.",
            COLUMNS,
            "from_dtype",
            None,
        ),
        "device": Parameter(
            "A PyTorch device, such as 'cpu' or 'cuda:1'. 'auto' takes a GPU if there is "
            "one and the job is large enough to gain from it.",
            instance("str or torch.device", str, torch.device),
        ),
        "random_state": Parameter(
            "The seed of every random choice. No global generator is used.",
            SEED,
            instance("NumPy generator", np.random.RandomState, np.random.Generator),
            None,
        ),
        "verbose": Parameter("Whether to show a progress bar.", integer(0), BOOL),
    }
    _attributes: ClassVar[dict[str, str]] = {
        "n_iter_ : int": "The number of iterations run, as ``max_iter`` counts them.",
        "feature_relevance_ : ndarray of shape (n_features,)": "The factor on each scaled "
        "column: 1, less if it seemed irrelevant, and 0 if it was dropped or constant.",
        "n_features_in_ : int": "The number of columns seen in fitting.",
        "feature_names_in_ : ndarray of str": "Their names, if X was a data frame.",
    }

    # What a task class supplies.

    def _encode(self, y: Any, name: str, reset: bool) -> np.ndarray:
        """Return targets as numbers, shaped (rows, targets)."""
        raise NotImplementedError

    def _reweigh(self, y: np.ndarray, weight: np.ndarray, reset: bool) -> np.ndarray:
        """Return the weights that training uses."""
        return weight

    def _check_targets(self, rows: Checked, given: Given, likelihood: Likelihood | None) -> Checked:
        """Return rows with all that was given about their targets, checked for a likelihood."""
        return rows

    def _admitted(self, rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> Checked:
        """Return later rows as a likelihood that was chosen without them can take them."""
        return rows

    def _continued(self, rows: Checked, old: Fitted | None) -> tuple[Checked, Fitted | None]:
        """Return further rows, and the model to go on from, or None to start anew."""
        return rows, old

    def _calibration(
        self, problem: Problem, solution: Solution, rows: Checked, targets: TargetScaler
    ) -> Calibration:
        """Return all that corrects a solution's distribution."""
        return Calibration(solution.corrections)

    def _believed(
        self, targets: TargetScaler, problem: Problem, solution: Solution, calibration: Calibration
    ) -> TargetScaler:
        """Return the targets' units, with only the bounds that the fit bears out."""
        return targets

    def _first_stream(
        self, rows: Checked, targets: TargetScaler, likelihood: Likelihood
    ) -> Stream | None:
        """Return what ``partial_fit`` needs to go on from these rows, if there is one."""
        return None

    # What a family class supplies.

    def _method(self) -> Method:
        """Return the algorithm, with this estimator's parameters."""
        raise NotImplementedError

    def _build(self, kind: type[Built], **given: Any) -> Built:
        """Return a dataclass whose other fields are the parameters of the same names."""
        names = (field.name for field in fields(kind))  # type: ignore[arg-type]
        return kind(**{name: getattr(self, name) for name in names if name not in given}, **given)

    def _resumes(self) -> bool:
        """Tell whether ``fit`` goes on from the fitted model."""
        return False

    # Fitting.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, in any units.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row counts as.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(Given(X, y, sample_weight))

    def _check_rows(self, given: Given, reset: bool, likelihood: Likelihood | None) -> Checked:
        suffix = given.suffix
        X = self._check_features(given.X, reset, "X" + suffix, given.streams)
        if given.y is None:
            raise ValueError(
                f"{type(self).__name__} requires y{suffix} to be passed, but the target "
                f"y{suffix} is None."
            )
        for name, values in given.per_row.items():
            check_order(given.X, values, name)
        y = self._encode(given.y, "y" + suffix, reset)
        check_length(y, X.shape[0], "y" + suffix)
        weight = check_weights(given.weight, len(y), "sample_weight" + suffix)
        return self._check_targets(
            Checked(X, y, self._reweigh(y, weight, reset)), given, likelihood
        )

    def _structure(self) -> dict[str, Any]:
        present = (name for name in STRUCTURAL if hasattr(self, name))
        return {name: np.ravel(getattr(self, name)).tolist() for name in present}

    def _check_structure(self) -> None:
        """Raise ValueError if a parameter has changed that further training cannot honour."""
        for name, value in self._structure().items():
            if value != self._fitted.structure[name]:
                raise ValueError(
                    f"{name} has changed since the model was fitted, so training cannot go on "
                    "from it. Change it back, or call fit without warm_start."
                )

    def _solution(self) -> Solution:
        """Return the fitted model as a method takes it, to go on from."""
        report = {k: v for k, v in vars(self).items() if k.endswith("_") and not k.startswith("_")}
        return Solution(self._fitted.posterior, self._fitted.calibration.corrections, report)

    def _adopt(
        self,
        problem: Problem,
        solution: Solution,
        calibration: Calibration,
        encoder: Encoder,
        targets: TargetScaler,
        stream: Stream | None,
        rows: Checked,
        old: Fitted | None,
    ) -> None:
        steps = encoder, solution.posterior, problem.likelihood, calibration, targets
        novelty = None  # a model of format 1 or 2 has no summary of its first rows
        if not old or old.novelty:
            levels = self._style(rows.X).positions("level")
            novelty = Novelty.of(rows.X, levels, old.novelty if old else None)
        self._fitted = Fitted(*steps, self._structure(), problem.split_seed, stream, None, novelty)
        self.__dict__.update(solution.report)

    @all_or_nothing
    def _fit(self, given: Given, groups: Any = None, validation: Given | None = None) -> Any:
        choose_device(self.device, 0)
        old = self._fitted if self._resumes() else None
        if old:
            self._check_structure()
        known = old.likelihood if old else None
        every = self._check_rows(given, not old, known)
        rows, kept = every.weighted(), every.weight > 0
        check_order(given.X, groups, "groups")
        groups = check_groups(groups, len(kept))
        cv = check_splits(getattr(self, "cv", "auto"), every.X, every.y, groups, kept)
        groups = None if groups is None else groups[kept]
        held = validation and self._check_rows(validation, False, known).weighted(
            "sample_weight_val"
        )

        rows, old = self._continued(rows, old)
        if held:
            check_alike(rows, held, self._style(rows.X).positions("level"), not is_classifier(self))
        total = rows.weight.sum()
        problem, encoder, targets, rows = self._prepared(rows, held, groups, old)
        likelihood = problem.likelihood
        held = held and held._replace(weight=held.weight / held.weight.mean())
        watched = held and self._admitted(held, targets, likelihood).scaled(encoder, targets)
        problem = replace(problem, target_scale=targets.scale, validation=watched, cv=cv)

        solution = self._method().fit(problem, self._solution() if old else None)
        calibration = self._calibration(problem, solution, rows, targets)
        targets = targets if old else self._believed(targets, problem, solution, calibration)
        stream = old.stream if old else self._first_stream(rows, targets, likelihood)
        if stream and not old and self._can_memorise() and not problem.frequencies:
            stream = replace(stream, unit=float(total / len(rows.y)))
        self._adopt(problem, solution, calibration, encoder, targets, stream, rows, old)
        self._fitted = anchored(self._fitted, problem.data)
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
                    if self._can_memorise()
                    else "The prior will outweigh the data: scale them to a mean of 1."
                )
            )

    @property
    def feature_relevance_(self) -> np.ndarray:
        """The factor on each scaled column."""
        return self._require_fitted().encoder.column_relevance(self.n_features_in_)

    # Protocols.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> persistence.State:
        return persistence.dumped(self.__dict__)

    def __setstate__(self, state: persistence.State) -> None:
        self.__dict__.update(persistence.loaded(state))
