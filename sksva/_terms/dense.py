"""A line and a Gaussian process, which take the place of a share of the network."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._predictive.posterior import Outputs
from .base import Batch, Moments, Query, Term
from .linear import Linear
from .loss import Loss
from .share import updated_share


@dataclass(frozen=True)
class Dense(Term, tag="dense"):
    """``linear`` has one posterior for all of the network's components, or one for each."""

    linear: tuple[Linear, ...]
    share: float

    name = "smooth"

    @property
    def network_share(self) -> float:
        return self.share

    def _whole(self, x: Any, spread: bool) -> tuple[Any, Any]:
        """Return the means and variances before the share, shaped (components, rows, targets)."""
        means, variances = zip(*(linear.moments(x, spread) for linear in self.linear), strict=True)
        return np.stack(means), np.stack(variances) if spread else 0.0

    def moments(self, query: Query, centre: Any) -> Moments:
        mean, variance = self._whole(query.x, query.spread)
        return Moments(self.share * mean, self.share**2 * variance)

    def draws(self, query: Query, functions: Outputs) -> Outputs:
        count = len(functions.mean) // len(self.linear)
        draws = [linear.draws(query.x, count, seed) for seed, linear in enumerate(self.linear, 1)]
        return functions.plus(self.share * np.concatenate(draws))

    def updated(self, batch: Batch) -> tuple["Dense", Batch]:
        x, likelihood, rows = batch.query.x, batch.query.likelihood, batch.data
        share, batch = updated_share(self.share, self._whole(x, False)[0].mean(axis=0), batch)
        posteriors = self.linear
        if len(new_inputs := np.arange(batch.n_known_inputs, x.shape[1])):
            posteriors = tuple(linear.with_inputs(new_inputs) for linear in posteriors)
        posteriors = tuple(linear.updated(x, Loss(likelihood, rows)) for linear in posteriors)
        return replace(self, linear=posteriors, share=share), batch

    def parts(self, query: Query) -> dict[str, np.ndarray]:
        linear = self.linear[0]
        line = linear.blocks[0].features(query.x) @ linear.weights[1 : 1 + linear.blocks[0].width]
        whole = linear.moments(query.x, False)[0]
        return {"line": self.share * line, self.name: self.share * (whole - line)}
