"""What regression and classification each add to a fit."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from .._data.targets import TargetScaler
from .._likelihoods import Likelihood
from .._model.fitted import Fitted, Stream
from .._predictive.calibration import Calibration
from .problem import OutOfFold, Problem
from .rows import Checked

MAX_SCORES = 8  # targets or classes that advise on the inputs


class Followed(NamedTuple):
    """The targets' units and likelihood after a stream's batch, and whether they have moved far."""

    stream: Stream
    targets: TargetScaler
    likelihood: Likelihood
    moved: bool = False


class Task(ABC):
    """Turns targets into a likelihood. It knows nothing of the family but its needs."""

    @property
    @abstractmethod
    def can_memorise(self) -> bool:
        """Whether a heavy row could pass for one without noise. See ``_data.evidence``."""

    @abstractmethod
    def values(self, rows: Checked) -> np.ndarray:
        """Return a few columns of numbers that stand for the targets."""

    def scores(self, rows: Checked) -> np.ndarray:
        """Do as ``values``, with whatever shape they have taken out."""
        return self.values(rows)

    @abstractmethod
    def first(self, rows: Checked) -> tuple[TargetScaler, Likelihood]:
        """Return the targets' scaler and their usual likelihood."""

    def chosen(
        self,
        problem: Problem,
        rows: Checked,
        targets: TargetScaler,
        held: Checked | None,
        inverse_scales: np.ndarray | None,
    ) -> tuple[TargetScaler, Likelihood, dict[str, float]]:
        """Return both again, now that the inputs are known, and the scores of any rivals."""
        return targets, problem.likelihood, {}

    def continued(self, rows: Checked, old: Fitted) -> tuple[Checked, Fitted | None]:
        """Return further rows, and the model to go on from, or None to start anew."""
        return rows, old

    @abstractmethod
    def finished(
        self, fitted: Fitted, rows: Checked, out_of_fold: OutOfFold | None, is_new: bool
    ) -> Fitted:
        """Return the calibrated model with what only the whole fit can tell."""

    def first_stream(self, rows: Checked, targets: TargetScaler, likelihood: Likelihood) -> Stream:
        """Return what ``partial_fit`` needs to go on from these rows."""
        return Stream(len(rows.y), float(rows.weight.sum()), settled=True)

    def followed(self, rows: Checked, stream: Stream, old: Fitted | None) -> Followed:
        """Return the targets' units after a stream's batch."""
        return Followed(stream, *((old.targets, old.likelihood) if old else self.first(rows)))

    def streamed(self, calibration: Calibration) -> Calibration:
        """Return the calibration that holds after a stream's batch."""
        return calibration
