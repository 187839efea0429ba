"""The one interface of a term. Prediction, draws, streams, summaries and exports know no other."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._data.rows import Rows
from .._likelihoods import Likelihood
from .._model.storage import Stored
from .._predictive.posterior import Outputs
from .loss import precisions, residuals


class Role(IntEnum):
    """A kind of term. A model adds the kinds in this order, and updates them in reverse."""

    DIRECT = 0  # a part of the direct layer
    CONSTRAINED = 1  # alone sees the monotone columns, so nothing may bend its draws
    DRIFT = 2  # acts after the last training date
    BEYOND = 3  # acts beyond the inputs' training range


class Query(NamedTuple):
    """The rows that a term is asked about. In an export each array is a ``Symbol``."""

    X: Any  # (rows, columns): the user's columns as numbers
    x: Any  # (rows, inputs): the network's inputs, clipped near their training range
    likelihood: Likelihood
    spread: bool = True  # whether variances are wanted
    excess: Any = None  # (rows, inputs): what the clipping took off, or None if nothing
    is_past: Any = 1.0  # (rows, 1): 0 for a row with a date after the training rows'

    def take(self, part: slice) -> "Query":
        """Return some training rows, which are neither clipped nor in the future."""
        return Query(self.X[part], self.x[part], self.likelihood)


class Moments(NamedTuple):
    """What a term adds to the predicting outputs. Each is 0.0, or broadcasts to (rows, targets)."""

    mean: Any = 0.0
    variance: Any = 0.0  # within the data, which calibration scales
    novelty: Any = 0.0  # the variance from a new group, date or far input, which it does not
    kept: Any = None  # (rows, 1): the share of the earlier terms' and the network's variance
    log_noise: Any = None  # (rows, targets): what it adds to the logarithm of the noise's std


@dataclass(frozen=True)
class Batch:
    """A stream's next rows, on their way through the terms to the network."""

    query: Query
    data: Rows  # the scaled rows, whose offsets the terms add to
    outputs: Outputs  # the whole model's, with what the terms have learned from them so far
    network: Outputs  # the network's own
    network_share: float  # of the predicting outputs, whose place no term takes
    n_known_inputs: int  # any further inputs are for levels or gaps that this batch brings
    seen: float  # the weight of all earlier rows

    @cached_property
    def residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """The working residuals and their weights, each shaped (rows, targets)."""
        return residuals(self.query.likelihood, self.outputs, self.data)

    @cached_property
    def precisions(self) -> np.ndarray:
        """The inverse of each working residual's noise variance."""
        return precisions(self.query.likelihood, self.outputs, self.data)

    def plus(self, offset: np.ndarray, change: np.ndarray) -> "Batch":
        """Return the batch with an ``offset`` that the network need not learn.

        ``change`` is the part of that which the outputs still lack.
        """
        return replace(self, data=self.data.plus(offset), outputs=self.outputs.plus(change))


class Term(Stored, ABC):
    """A frozen dataclass of arrays, with a ``tag``. Only ``name`` and ``moments`` are needed."""

    name: ClassVar[str]  # in the summary
    role: ClassVar[Role] = Role.DIRECT

    @abstractmethod
    def moments(self, query: Query, centre: Any) -> Moments:
        """Return its part of some rows' outputs, by operations that a ``Symbol`` can record.

        Only a drift is given ``centre`` (rows, targets), the mean of the model without any.
        """

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        """Add a draw of itself to each function, shaped (functions, rows, outputs).

        The draws are the same on any rows. A term with a variance must override this.
        """
        return functions.plus(self.moments(query, None).mean)

    def updated(self, batch: Batch) -> tuple[Self, Batch]:
        """Return itself after a stream's batch, and the batch as later terms are to see it."""
        return self, batch

    def noise_factor(self, X: Any) -> Any:
        """Return the factor on the calibrated noise's variance: 1.0, or shaped (rows, 1)."""
        return 1.0

    def stretched(self, factor: float) -> Self:
        """Return itself, given the factor that calibrates the spread of unbent draws."""
        return self

    def parts(self, query: Query) -> dict[str, np.ndarray]:
        """Return what it adds to training rows, by the names under which the summary lists that."""
        mean = self.moments(query, None).mean
        return {} if isinstance(mean, float) else {self.name: mean}

    @property
    def notes(self) -> list[tuple[int, str]]:
        """The position of each column that it uses itself, and the summary's words for that."""
        return []

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The positions of a column of levels, and of a column whose effect differs by those."""
        return []

    @property
    def network_share(self) -> float:
        """The share of the network's predicting outputs whose place it takes."""
        return 0.0

    @property
    def grouping_columns(self) -> list[int]:
        """The columns whose every level, even a new one, has an effect in it."""
        return []


def with_offsets(terms: Iterable[Term], data: Rows, query: Query) -> Rows:
    """Return rows to which some terms add their means as offsets, and their variances."""
    if not (parts := [term.moments(query, None) for term in terms]):
        return data
    zeros = np.zeros((len(data), query.likelihood.n_targets))
    variance = zeros + sum(part.variance + part.novelty for part in parts)
    return data.plus(zeros + sum(part.mean for part in parts), variance)
