"""An ensemble of wide networks, which takes the place of a share of the family's network.

``_fit.wide`` trains it, at a high ``effort``.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._network.architecture import Architecture
from .._network.passes import forward_formula
from .._predictive.posterior import Outputs, fixed_draws
from .base import Batch, Moments, Query, Term
from .linear import Block, features
from .share import updated_share

SEED = 60  # of the draws


@dataclass(frozen=True)
class Wide(Term, tag="wide"):
    """A row's mean and variance are those of the members' outputs: a deep ensemble."""

    blocks: tuple[Block, ...]  # the inputs, and cosines of the numeric ones
    network: Architecture
    weights: np.ndarray  # (members, size)
    n_targets: int
    share: float = 1.0

    name = "wide networks"

    @property
    def network_share(self) -> float:
        return self.share

    def members(self, x: Any) -> Any:
        """Return each member's predicting outputs, shaped (members, rows, targets)."""
        design, network = features(self.blocks, x), self.network
        outputs = (forward_formula(network, network.layers(w), design)[0] for w in self.weights)
        return np.stack([output[:, : self.n_targets] for output in outputs])

    def whole(self, x: Any) -> tuple[Any, Any]:
        """Return the means and the variances before the share, each shaped (rows, targets)."""
        outputs, count = self.members(x), len(self.weights)
        return outputs.mean(axis=0), outputs.var(axis=0) * count / (count - 1)

    def moments(self, query: Query, centre: Any) -> Moments:
        mean, variance = self.whole(query.x)
        return Moments(self.share * mean, self.share**2 * variance)

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        outputs, count = self.members(query.x), len(self.weights)
        mean, normals = outputs.mean(axis=0), fixed_draws(len(functions.mean), count, seed=SEED)
        deviations = np.tensordot(normals, outputs - mean, 1) / np.sqrt(count - 1)
        return functions.plus(self.share * (mean + deviations))

    def updated(self, batch: Batch) -> tuple["Wide", Batch]:
        """Weigh the share anew. The members learn nothing from a stream, so it may well fall."""
        share, batch = updated_share(self.share, self.whole(batch.query.x)[0], batch)
        return replace(self, share=share), batch
