"""An optimiser's errors on held-out rows, which tell how firmly its weights must be held.

Among many weak inputs, a network can memorise the noise at little cost in its prior. Its fitted
noise then collapses, and nothing in the training rows shows the fault.
"""

from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from .._data.rows import Rows
from .objective import Objective

MAX_ROWS = 3000  # on which errors are measured


class Errors(NamedTuple):
    """A network's weighted errors on held-out rows, and its mean error on its own rows."""

    held: np.ndarray
    own: float

    @classmethod
    def of(cls, objective: Objective, weights: Tensor, held: Rows) -> Self:
        """Measure a network that was trained on an objective."""
        new, old = (
            objective.on_rows(rows).errors(weights) * rows.weight / rows.weight.mean()
            for rows in (held.at_most(MAX_ROWS), objective.data.at_most(MAX_ROWS))
        )
        return cls(new, float(old.mean()))

    @property
    def gap(self) -> float:
        """How much larger the mean error is on held-out rows."""
        return float(self.held.mean()) - self.own
