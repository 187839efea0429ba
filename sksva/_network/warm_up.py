"""Training that begins with a simpler likelihood, and then widens the last layer."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .._likelihoods import Likelihood

SHARE = 0.7  # of a run


@dataclass(frozen=True)
class WarmUp:
    """The first part of a run for a likelihood."""

    likelihood: Likelihood

    @property
    def simple(self) -> Likelihood:
        """The likelihood to begin with."""
        return self.likelihood.warm_up()

    def length(self, total: int) -> int:
        """Return how many of a run's steps or passes use the simpler likelihood."""
        return 0 if self.simple is self.likelihood else int(SHARE * total)

    def sizes(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        """Return a network's widths during warm-up."""
        return (*sizes[:-1], self.simple.n_outputs)

    def widen(
        self, trained: list[Tensor], wider: list[Tensor], noise: Any, gain: float = 1
    ) -> None:
        """Copy trained layers into wider ones, whose new outputs start from the noise.

        The last layer's outputs are multiplied by ``gain``.
        """
        for layer, kept in zip(wider, trained, strict=True):
            layer[..., : kept.shape[-1]].copy_(kept)
        wider[-1][..., -1:, self.simple.n_outputs :].copy_(
            self.likelihood.first_biases(noise) / gain
        )
