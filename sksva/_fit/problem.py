"""What an estimator hands to a family's method, and what it gets back."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data.rows import Rows
from .._data.selector import Selector
from .._data.splits import Fold, Splitter
from .._likelihoods import Likelihood
from .._predictive.posterior import Outputs, Posterior


def resolve(value: Any, automatic: Any) -> Any:
    """Return a parameter's value, or ``automatic`` in place of "auto"."""
    if isinstance(value, str) and value == "auto":
        return automatic
    return value.item() if isinstance(value, np.generic) else value


@dataclass(frozen=True)
class Problem:
    """A validated and scaled learning problem."""

    data: Rows
    likelihood: Likelihood
    rng: np.random.Generator
    split_seed: int = 0
    target_scale: np.ndarray | float = 1.0
    validation: Rows | None = None
    groups: np.ndarray | None = None
    cv: int | list[Fold] | None = None  # the user's, if any
    is_table: bool = False  # whether the inputs are dense and few, unlike words or pixels
    frequencies: bool = False  # whether the weights count the rows in a table's cells
    is_trending: bool = False  # whether the targets' range may be only the range so far
    unexplained: float = 1.0  # the share of variance that a Gaussian process or trees leave
    has_corners: bool = False  # whether trees find anything that a smooth function misses
    effort: float = 1.0
    is_hurried: bool = False  # whether a deadline lowered the effort. It then sets the steps too.

    # The work of a fit is members times steps times the square of the width.

    def scaled_members(self, count: int) -> int:
        """Return an automatic number of members or chains, at this effort. Two can still differ."""
        return max(round(count * self.effort**0.5), min(count, 2))

    def scaled_steps(self, count: float) -> int:
        """Return an automatic number of passes or steps, at this effort."""
        effort = max(self.effort, 1) if self.is_hurried else self.effort
        return max(int(count * effort ** (0.25 if effort > 1 else 0.5)), 1)

    def scaled_width(self, width: float) -> float:
        """Return an automatic width, at this effort. A narrower layer would save little."""
        return width * max(self.effort, 1) ** 0.125

    def shortened(self, count: float) -> int:
        """Return the rounds or sampled rows of a step around the network. Low efforts cut them."""
        return math.ceil(count * min(self.effort, 1))

    @cached_property
    def splitter(self) -> Splitter:
        """The splitter of the training rows."""
        stratify = self.likelihood.classifies
        return Splitter(self.data, self.groups, stratify, self.split_seed, self.frequencies)

    def folds(self, count: int) -> np.ndarray:
        """Return each row's fold, or -1. Rows that the user's ``cv`` holds out together stay so."""
        folds = np.full(len(self.data), -1)
        listed = self.splitter.mended(self.cv) if isinstance(self.cv, list) else []
        for number, (_, held) in enumerate(self.splitter.folds(count) + listed):
            folds[held] = number % count
        return folds

    @property
    def withholds_rows(self) -> bool:
        """Whether one of the user's splits keeps rows from both sides, as a forward split does."""
        splits = self.cv if isinstance(self.cv, list) else []
        return any(len(train) + len(held) < len(self.data) for train, held in splits)

    @cached_property
    def selector(self) -> Selector:
        """The split on which candidates are tried."""
        return Selector.of(self.data, self.splitter)


class FoldModel(NamedTuple):
    """Networks, the positions of the rows that they trained on, and rows that they never saw."""

    posterior: Posterior
    train: np.ndarray
    held: Rows


class OutOfFold(NamedTuple):
    """Held-out rows, and the outputs of networks that never saw them."""

    rows: Rows
    outputs: Outputs

    def plus(self, change: np.ndarray) -> "OutOfFold":
        """Add a term's part, which broadcasts to (rows, targets)."""
        return self._replace(outputs=self.outputs.plus(change))


@dataclass(frozen=True)
class Solution:
    """A posterior, the estimator's public attributes, and the fold models that calibrate it.

    Without any fold model, the ``corrections`` hold.
    """

    posterior: Posterior
    corrections: np.ndarray | None
    report: dict[str, Any]
    fold_models: list[FoldModel] = field(default_factory=list)
    complaint: str = ""  # why it has not converged


class Change(NamedTuple):
    """What a stream's batch has done: which units have moved far, and the weight seen so far."""

    inputs: np.ndarray
    targets: bool
    seen: float


class Method(Protocol):
    """A family's algorithm, with its parameters. It knows nothing of the estimator."""

    def fit(self, problem: Problem, start: Solution | None) -> Solution:
        """Learn from all rows. ``start`` is an earlier solution, for a warm start."""


class StreamingMethod(Method, Protocol):
    """A method that can also learn in one pass."""

    def update(self, problem: Problem, start: Solution | None, change: Change) -> Solution:
        """Learn from a batch. ``start`` is None for the first."""
