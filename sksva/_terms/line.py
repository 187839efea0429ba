"""The debiasing line, and the shift that makes the means add up. ``_fit.debiasing`` fits it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .base import Moments, Query, Term


@dataclass(frozen=True)
class ResidualLine(Term, tag="residual line"):
    """A line through what the network and the dense blocks leave."""

    shift: np.ndarray  # (targets,)
    slopes: np.ndarray  # (inputs, targets)

    name = "line"

    def moments(self, query: Query, centre: Any) -> Moments:
        return Moments(self.shift + query.x[:, : len(self.slopes)] @ self.slopes)
