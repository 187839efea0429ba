"""The base of all estimators: the recipe of a fit."""

import copy
import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import torch
from scipy import sparse

from .._data.moments import Moments
from .._data.rows import Rows, spaced
from .._data.scaling import FeatureScaler, TargetScaler
from .._data.splits import only_columns
from .._engines.devices import choose_device
from .._likelihoods import Likelihood, restore
from .._predictive.base import make_rng
from .._predictive.pieces import join
from .._problem import Problem
from .._relevance import learn_relevance
from . import persistence
from .parameters import BOOL, Parameter, check_parameters, instance, integer, with_parameters
from .prediction import Predictor
from .validation import check_groups, check_length, check_offsets, check_splits, check_weights

Method = TypeVar("Method", bound=Callable[..., Any])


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


class Checked(NamedTuple):
    """Validated rows in the user's units. Labels are class numbers."""

    X: Any
    y: np.ndarray
    weight: np.ndarray

    def weighted(self, name: str = "sample_weight") -> "Checked":
        """Return the rows whose weight is not zero."""
        kept = self.weight > 0
        if not kept.any():
            raise ValueError(f"Every {name} is zero. Give some row a positive weight.")
        return self if kept.all() else Checked(*(part[kept] for part in self))


def all_or_nothing(method: Method) -> Method:
    """Run a method on a draft of the estimator, and adopt the draft if it succeeds."""

    @functools.wraps(method)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        check_parameters(self)
        draft = copy.copy(self)
        method(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return run  # type: ignore[return-value]


@with_parameters
class Estimator(Predictor):
    """Validates, scales, seeds and pickles, and leaves the rest to subclasses.

    A task class turns targets into numbers and picks the likelihood. A family class
    trains, and reports its outputs. All fitted state that is not a public attribute
    is in ``_model``, as builtins and arrays.
    """

    max_iter: int | str = "auto"
    batch_size: int | str = "auto"
    scaling: str = "auto"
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
        "device": Parameter(
            "A PyTorch device, such as 'cpu' or 'cuda:1'. 'auto' takes a GPU if there is "
            "one and the job is large enough to gain from it.",
            instance("str or torch.device", str, torch.device),
        ),
        "random_state": Parameter(
            "The seed of every random choice. No global generator is used.",
            integer(0),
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

    def _fit_targets(self, y: np.ndarray, weight: np.ndarray) -> tuple[TargetScaler, Likelihood]:
        """Return the targets' scaler and their likelihood."""
        raise NotImplementedError

    # What a family class supplies.

    def _hidden(self) -> tuple[int, ...]:
        """Return the widths that training starts with."""
        raise NotImplementedError

    def _train(self, problem: Problem) -> None:
        """Set the family's attributes and its entries in ``_model``."""
        raise NotImplementedError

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
        return self._fit(X, y, sample_weight)

    def _check_rows(self, X: Any, y: Any, weight: Any, reset: bool, suffix: str = "") -> Checked:
        X = self._check_features(X, reset, "X" + suffix)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y{suffix} to be passed, but the target "
                f"y{suffix} is None."
            )
        y = self._encode(y, "y" + suffix, reset)
        check_length(y, X.shape[0], "y" + suffix)
        return Checked(X, y, check_weights(weight, len(y), "sample_weight" + suffix))

    def _fit_scaler(self, X: Any, weight: np.ndarray, moments: Moments) -> FeatureScaler:
        scaler = FeatureScaler.from_moments(moments, self.scaling, not sparse.issparse(X))
        if sparse.issparse(X) and self.scaling != "none" and len(weight) >= 20:
            check_offsets(moments)
        return scaler.warped(X, weight, moments) if self._reshapes_columns(X) else scaler

    def _reshapes_columns(self, X: Any) -> bool:
        # A linear model stays linear in the user's features, with one prior for all.
        return self.scaling == "auto" and bool(self._hidden()) and not sparse.issparse(X)

    def _mutes_columns(self, X: Any) -> bool:
        return self._reshapes_columns(X)

    def _start_model(self, rows: Checked, moments: Moments, scaler: FeatureScaler) -> None:
        targets, likelihood = self._fit_targets(rows.y, rows.weight)
        self._model = {
            "scaler": vars(scaler),
            "targets": vars(targets),
            "likelihood": likelihood.state,
            "calibration": None,
            "centred": not sparse.issparse(rows.X),
            "structure": self._structure(),
        }

    def _structure(self) -> dict[str, Any]:
        present = (name for name in STRUCTURAL if hasattr(self, name))
        return {name: np.ravel(getattr(self, name)).tolist() for name in present}

    def _check_structure(self) -> None:
        """Raise ValueError if a parameter has changed that further training cannot honour."""
        for name, value in self._structure().items():
            if value != self._model["structure"][name]:
                raise ValueError(
                    f"{name} has changed since the model was fitted, so training cannot go on "
                    "from it. Change it back, or call fit without warm_start."
                )

    def _scaled(self, rows: Checked) -> Rows:
        scaler = FeatureScaler(**self._model["scaler"])
        data = Rows(
            scaler.for_training(rows.X),
            TargetScaler(**self._model["targets"]).transform(rows.y).astype(np.float32, "C"),
            rows.weight.astype(np.float32),
        )
        return data if scaler.kept is None else only_columns(data, scaler.kept)

    def _problem(self, rows: Checked, rng: np.random.Generator) -> Problem:
        # A resumed fit must hold out the same rows as before.
        seed = self._model.setdefault("split_seed", int(rng.integers(2**63)))
        likelihood, scale = (restore(self._model["likelihood"]), self._model["targets"]["scale"])
        return Problem(self._scaled(rows), likelihood, rng, seed, scale)

    @all_or_nothing
    def _fit(self, X: Any, y: Any, weight: Any, groups: Any = None, validation: Any = None) -> Any:
        choose_device(self.device, 0)
        reset = not self._resumes()
        if not reset:
            self._check_structure()
        given = self._check_rows(X, y, weight, reset)
        given = given._replace(weight=self._reweigh(given.y, given.weight, reset))
        rows, kept = given.weighted(), given.weight > 0
        groups = check_groups(groups, len(kept))
        cv = check_splits(getattr(self, "cv", "auto"), given.X, given.y, groups, kept)
        if reset:
            moments = Moments.of(rows.X, rows.weight)
            self._start_model(rows, moments, self._fit_scaler(rows.X, rows.weight, moments))
        else:
            self._model = dict(self._model)
        problem = self._problem(rows, make_rng(self.random_state))
        problem = dataclasses.replace(problem, groups=None if groups is None else groups[kept])
        if reset and self._mutes_columns(rows.X):
            problem = self._muted(problem, rows)
        if validation is not None:
            X_val, y_val, weight_val = validation
            held = self._check_rows(X_val, y_val, weight_val, reset=False, suffix="_val")
            problem.likelihood.check_targets(held.y)
            held = held._replace(weight=self._reweigh(held.y, held.weight, False))
            validation = self._scaled(held.weighted("sample_weight_val"))
        self._train(dataclasses.replace(problem, validation=validation, cv=cv))
        self._review(problem.likelihood, rows)

    def _muted(self, problem: Problem, rows: Checked) -> Problem:
        relevance = learn_relevance(problem)
        if relevance is None:
            return problem
        self._model["scaler"] = vars(FeatureScaler(**self._model["scaler"]).muted(relevance))
        return dataclasses.replace(problem, data=self._scaled(rows))

    def _review(self, likelihood: Likelihood, rows: Checked) -> None:
        """Warn if the weights or the likelihood plainly do not suit the training rows."""
        if len(rows.y) >= 20 and rows.weight.sum() < 2:
            message = (
                f"The sample weights sum to {rows.weight.sum():.2g}. Weights count observations, "
                "so the prior will outweigh the data. Scale them to a mean of 1."
            )
            warnings.warn(message, UserWarning, stacklevel=5)
        X, y, weight = (part[spaced(len(rows.y), 1000)] for part in rows)
        complaint = likelihood.complaint(
            lambda: join(list(self._distributions(X, False)))._mean(), y, weight
        )
        if complaint:
            warnings.warn(complaint, UserWarning, stacklevel=5)

    @property
    def feature_relevance_(self) -> np.ndarray:
        """The factor on each scaled column."""
        self._require_fitted()
        scaler = FeatureScaler(**self._model["scaler"])
        columns = np.arange(len(scaler.relevance))
        return scaler.relevance * (1 if scaler.kept is None else np.isin(columns, scaler.kept))

    # Protocols.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> persistence.State:
        return {**vars(self), persistence.KEY: persistence.FORMAT_VERSION}

    def __setstate__(self, state: persistence.State) -> None:
        self.__dict__.update(persistence.upgraded(state))
