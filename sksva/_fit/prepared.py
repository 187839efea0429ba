"""A fit's rows on their way to a family's method."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._columns.encoder import Encoder
from .._data.rows import spaced
from .._data.targets import TargetScaler
from .._terms.levels import Levels
from .._terms.monotone import Monotone
from .before_network import DenseFit
from .boosting import Boosted
from .job import Job
from .problem import Problem, resolve
from .relevance import Relevance
from .rows import Checked


@dataclass
class Prepared:
    """The user's rows, the maps that scale them, and the problem that they then make.

    Each step of the preparation changes it in place.
    """

    job: Job
    rows: Checked  # with the weights that the fit uses
    encoder: Encoder
    targets: TargetScaler
    problem: Problem
    relevance: Relevance | None = None
    monotone: Monotone | None = None
    dense: DenseFit | None = None  # the line and the smooth block, if there is a direct layer
    levels: tuple[Levels, ...] = ()
    boosted: Boosted | None = None
    rivals: dict[str, float] = field(default_factory=dict)  # each tried likelihood's score

    @property
    def has_direct_layer(self) -> bool:
        """Whether the fit is to have one."""
        automatic = self.job.needs.direct_layer and self.problem.is_table
        return self.relevance is not None and bool(resolve(self.job.direct_layer, automatic))

    def revise(self, **fields: Any) -> None:
        """Change some fields of the problem."""
        self.problem = replace(self.problem, **fields)

    def sample(self, count: int) -> np.ndarray:
        """Return the positions of some distinct rows. Copies' noise would look like signal."""
        distinct = self.problem.data.distinct[0]
        return distinct[spaced(len(distinct), count)]

    def encode(self, encoder: Encoder) -> None:
        """Adopt an encoder that drops some inputs, or adds some, which count as irrelevant."""
        if relevance := self.relevance:
            n_added = encoder.width - self.encoder.width
            candidates = np.append(
                self.encoder.kept_inputs, self.encoder.width + np.arange(n_added)
            )
            kept = np.searchsorted(candidates, encoder.kept_inputs)
            self.relevance = relevance._replace(
                inverse_scales=np.pad(relevance.inverse_scales, (0, n_added))[kept],
                is_dense=np.pad(relevance.is_dense, (0, n_added))[kept],
            )
        self.encoder = encoder
        self.revise(data=self.rows.scaled(encoder, self.targets))
