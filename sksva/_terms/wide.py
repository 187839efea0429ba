"""An ensemble of wide networks, which takes the place of a share of the family's network.

``_fit.wide`` trains it, at a high ``effort``.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._model.storage import Stored
from .._network.architecture import Architecture
from .._network.passes import forward_formula
from .._predictive.posterior import Outputs, fixed_draws
from .base import Batch, Moments, Query, Term
from .blocks import Line
from .linear import features
from .share import updated_share

SEED = 60  # of the draws
FREQUENCIES = np.geomspace(0.7, 7, 6)  # in radians per unit of a scaled input
# Whitening adds so much to each direction's variance, and gives it this std, clipped at so much.
RIDGE, WHITE_STD, WHITE_REACH = 0.003, 1.5, 7.5


@dataclass(frozen=True)
class Embedding(Stored, tag="embedding"):
    """Two views of some numeric inputs, which show what a network would be slow to find in them.

    Whitening magnifies the small differences between related inputs. Cosines and sines of each
    input (Gorishniy and others, 2022) let it bend sharply. They fade as their frequency rises, so
    that noise is not fitted first.
    """

    positions: np.ndarray
    center: np.ndarray
    whitening: np.ndarray  # (positions, positions), and symmetric
    frequencies: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, positions: np.ndarray) -> "Embedding":
        """Return the embedding of some of these rows' inputs."""
        numbers = x[:, positions].astype(np.float64)
        centred = numbers - (center := numbers.mean(axis=0))
        variances, axes = np.linalg.eigh(centred.T @ centred / len(x))
        whitening = axes * (WHITE_STD / np.sqrt(variances + RIDGE)) @ axes.T
        return cls(positions, center.astype(np.float32), whitening.astype(np.float32), FREQUENCIES)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.positions) * (1 + len(self.frequencies))

    def features(self, x: Any) -> Any:
        """Return the features of some rows' inputs."""
        numbers = x[:, self.positions]
        white = ((numbers - self.center) @ self.whitening).clip(-WHITE_REACH, WHITE_REACH)
        waves = (
            np.cos(frequency * numbers + turn * np.pi / 2) / frequency
            for turn, frequency in enumerate(self.frequencies.tolist())
        )
        return np.concatenate([white, *waves], axis=1)


@dataclass(frozen=True)
class Wide(Term, tag="wide"):
    """A row's mean and variance are those of the members' outputs: a deep ensemble."""

    blocks: tuple[Line | Embedding, ...]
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
