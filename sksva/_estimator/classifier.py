"""What every classifier offers."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._columns.cells import is_missing
from .._fit.classification import Classification, balanced
from .._fit.needs import Needs
from .._fit.rows import Checked, Given
from .._likelihoods import Likelihood, Logistic, Softmax
from .._model.fitted import Fitted
from .._parted.frames import loaded
from .exports import Exporting
from .parameters import NON_NEGATIVE, Parameter, instance, with_parameters
from .validation import check_finite, check_order, refuse_times, validation_rows

MAX_CLASSES = 1000
LABELS = ["0", "1", "0.0", "1.0", "False", "True"]  # as text, since pandas.NA cannot be compared


def check_labels(y: Any, name: str) -> np.ndarray:
    """Return class labels as a plain one-dimensional array."""
    # column_or_1d would turn pandas' nullable integers and booleans into floats.
    y = column_or_1d(y if hasattr(y, "tocsr") else np.asarray(y), warn=True)
    refuse_times(y, name, "To take each for a class, convert them to text.")
    remedy = "Drop the rows that have no label."
    if y.dtype == object:
        kinds = {type(label) for label in y}
        if any(kind.__name__ in ("NoneType", "NAType") for kind in kinds) or (y != y).any():
            row = next(n for n, label in enumerate(y) if is_missing(label))
            raise ValueError(f"Input {name} contains NaN or a missing label at row {row}. {remedy}")
        if not any(issubclass(kind, str) for kind in kinds):
            y = np.array(y.tolist())
        elif not all(issubclass(kind, str) for kind in kinds):
            raise ValueError(f"{name} mixes text with other labels. Give them one type.")
    check_finite(y[:, None], name, remedy)
    check_classification_targets(y)
    return y


def as_indicators(y: Any, name: str) -> np.ndarray | None:
    """Return several labels a row as a matrix of 0 and 1, or None if there is one label a row."""
    y = y.toarray() if sparse.issparse(y) and y.shape[1:] > (1,) else y
    if sparse.issparse(y) or (y := np.asarray(y)).ndim != 2 or y.shape[1] < 2:
        return None
    is_label = np.isin(y, (0, 1)) if y.dtype != object else np.isin(y.astype(str), LABELS)
    if not is_label.all():
        row, column = np.argwhere(~is_label)[0]
        raise ValueError(
            f"{name} has {y.shape[1]} columns, so each must be a label of 0 or 1, but row {row} of "
            f"column {column} is {y[row].tolist()[column]!r}. For several targets with classes of "
            "their own, use sklearn.multioutput.MultiOutputClassifier."
        )
    return y.astype(np.float64)


def _learns_costs(old: Fitted | None) -> bool:
    """Tell whether a model has learned its class weights as observations, and so must go on."""
    return old is not None and old.calibration.costs is None


@with_parameters
class Classifier(ClassifierMixin, Exporting):
    """Checks the labels, and turns a distribution into predictions."""

    class_weight: dict[Any, float] | str | None = None

    _parameters: ClassVar = {
        "class_weight": Parameter(
            "The cost of missing each class. It multiplies the fitted probabilities, and adds no "
            "observations. 'balanced' gives every class the same total weight. With "
            "several labels a row, the classes are each label's 0 and 1.",
            instance("dict", dict),
            "balanced",
            None,
        )
    }
    _attributes: ClassVar = {
        "classes_ : ndarray": "The classes, sorted, or the positions of several labels.",
        "n_outputs_ : int": "The number of labels in a row.",
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, in any units.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The classes, or a 0 or 1 for each of several labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many observations each row counts as.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same label stay on one side of every internal split.
        X_val : array-like or sparse matrix of shape (n_val, n_features), default=None
            Rows to calibrate on, in place of an internal split. Estimators with
            ``early_stopping`` also stop on them. They are never trained on.
        y_val : array-like of shape (n_val,), default=None
            Their labels.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        held = Given(X_val, y_val, sample_weight_val, suffix="_val", is_training=False)
        return self._fit(Given(X, y, sample_weight), groups, validation_rows(held))

    def _set_classes(self, labels: np.ndarray) -> None:
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError(
                f"There is only one class, {self.classes_.tolist()[0]!r}. A classifier "
                "needs rows of at least two classes."
            )
        if len(self.classes_) > MAX_CLASSES:
            raise ValueError(
                f"There are {len(self.classes_):,} classes; the limit is {MAX_CLASSES:,}. Merge "
                "the rare ones. If the target is an amount, use a regressor."
            )

    def _encode(self, given: Given, reset: bool) -> np.ndarray:
        labels = as_indicators(given.y, name := "y" + given.suffix)
        count = 1 if labels is None else labels.shape[1]
        if reset:
            self.n_outputs_, self.classes_ = count, np.arange(count)
        elif count != self.n_outputs_:
            raise ValueError(
                f"{name} has {count} labels a row, but the model has {self.n_outputs_}."
            )
        return self._numbered(given, reset, name) if labels is None else labels

    @property
    def _classes(self) -> list[Any]:
        """The classes of one label."""
        return self.classes_.tolist() if self.n_outputs_ == 1 else [0, 1]

    def _numbered(self, given: Given, reset: bool, name: str) -> np.ndarray:
        """Return the number of each row's class."""
        y, classes = check_labels(given.y, name), given.classes
        if reset and given.streams and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if reset:  # repeated, so that many classes are not taken for a regression's targets
            self._set_classes(
                y if classes is None else check_labels(np.tile(np.ravel(classes), 3), "classes")
            )
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call, which gave "
                f"{self.classes_!r}."
            )
        labels, inverse = np.unique(y, return_inverse=True)
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        unknown = [label for label in labels.tolist() if label not in numbers]
        if unknown:
            raise ValueError(
                f"{name} has labels {unknown} that are not among the classes "
                f"{list(numbers)}. Include every class when the model is first fitted."
            )
        return np.array([float(numbers[label]) for label in labels.tolist()])[inverse, None]

    def _costs(self) -> np.ndarray | str:
        """Return each class's weight, or "balanced"."""
        labels, given = self._classes, self.class_weight or {}
        if isinstance(given, str):
            return given
        # As in scikit-learn, a fold may lack a class that has a weight.
        if set(given) - set(labels) and set(labels) - set(given):
            raise ValueError(f"class_weight has keys {list(given)}, but the classes are {labels}.")
        if not all(map(NON_NEGATIVE.allows, given.values())):
            raise ValueError(f"class_weight must hold numbers >= 0; got {given}.")
        return np.array([given.get(label, 1.0) for label in labels], np.float64)

    def _check_targets(self, rows: Checked, given: Given, old: Fitted | None) -> Checked:
        numbers, costs = rows.y[:, 0].astype(np.int64), self._costs()
        if self.n_outputs_ > 1:
            return rows
        costs = balanced(rows, len(self.classes_)) if isinstance(costs, str) else costs
        weight = rows.weight * (costs if _learns_costs(old) else costs > 0)[numbers]
        is_whole = given.is_training and not (old or given.streams)
        if is_whole and len(np.unique(numbers[weight > 0])) == 1:
            raise ValueError(
                "Only one class has any weight. A classifier needs rows of at least two "
                "classes: check sample_weight and class_weight."
            )
        return rows._replace(weight=weight)

    def _task(self, needs: Needs, old: Fitted | None) -> Classification:
        count, costs = len(self._classes), None if _learns_costs(old) else self._costs()
        return Classification(self._class_likelihood(count), count, costs, needs)

    def _class_likelihood(self, n_classes: int) -> Likelihood:
        return (
            Logistic(np.zeros(self.n_outputs_)) if n_classes == 2 else Softmax(np.zeros(n_classes))
        )

    def _distributions(self, X: Any, spread: bool) -> Iterator[Any]:
        for part in super()._distributions(X, spread):
            part.classes = self.classes_
            yield part

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            The classes, or a 0 or 1 for each label.
        """
        self._require_fitted()
        classes = self.classes_ if self.n_outputs_ == 1 else np.arange(2)
        return self._summarise(X, lambda d: classes[d._log_mean.argmax(axis=-1)], spread=False)[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight.

        Returns
        -------
        float
            The share of the rows whose class is predicted.
        """
        check_order(X, y, "y")
        check_order(X, sample_weight, "sample_weight")
        predicted, y, weight = loaded(X, self.predict(X), y, sample_weight)
        y = y if predicted.ndim == 1 else np.asarray(y, np.float64)
        return accuracy_score(y, predicted, sample_weight=weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities, averaged over the posterior.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``, or that of each label.
        """
        return self._summarise(X, lambda d: d.mean(), spread=False)[0]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithms of the class probabilities.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log probabilities, in the order of ``classes_``.
        """
        return self._summarise(X, lambda d: d._shown(d._log_mean), spread=False)[0]

    def predict_std(self, X: Any) -> np.ndarray:
        """Predict the posterior standard deviation of each class probability.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The standard deviations, in the order of ``classes_``.
        """
        return self._summarise(X, lambda d: d.std("epistemic"))[0]

    def predict_entropy(self, X: Any, kind: str = "total") -> np.ndarray:
        """Predict an entropy, in nats.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        kind : {"total", "epistemic", "aleatoric"}, default="total"
            The entropy of the predicted probabilities, the mutual information between
            the label and the weights, or the rest.

        Returns
        -------
        ndarray of shape (n_samples,)
            The entropies.
        """
        return self._summarise(X, lambda d: d.entropy(kind))[0]

    def sample_functions(self, X: Any, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw the class probabilities from the posterior. One seed gives the same on any rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The features.
        n_samples : int, default=1
            The number of functions. They come from a fixed set of up to about 128.
        random_state : int, NumPy generator or None, default=None
            The seed of the draws.

        Returns
        -------
        ndarray of shape (n_rows, n_classes, n_samples)
            The probabilities, in the order of ``classes_``.
        """
        return self._drawn(X, n_samples, random_state).mean
