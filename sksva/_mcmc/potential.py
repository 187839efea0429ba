"""The energy that a sampler explores, and the state of its chains."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from .._network.objective import Objective


@dataclass
class Chains:
    """A batch of chains. Every tensor has a row per chain.

    The momentum is in units of ``scale``, the inverse square root of the mass. A
    parameter whose scale is zero never moves.
    """

    position: Tensor
    momentum: Tensor
    scale: Tensor
    precision: Tensor  # of the prior
    step: Tensor  # (chains, 1)

    def copy(self) -> "Chains":
        """Return an independent copy."""
        return replace(self, **{name: value.clone() for name, value in vars(self).items()})


@dataclass(frozen=True)
class Potential:
    """U = loss + T * prior energy, where the target is exp(-U / T).

    So the temperature T tempers the likelihood alone, and at T = 0 only the loss is left.
    """

    objective: Objective
    temperature: float

    def __call__(
        self, position: Tensor, precision: Tensor, batch: Any = None
    ) -> tuple[Tensor, Tensor]:
        """Return the summed loss and the gradient of U, or a batch's estimates."""
        loss, gradient = self.objective.gradient(position, batch)
        return loss, gradient.addcmul_(precision, position, value=self.temperature)

    def energy(self, loss: Tensor, position: Tensor, precision: Tensor) -> Tensor:
        """Return U, in float64."""
        return loss + self.temperature / 2 * (precision * position.double() ** 2).sum(dim=-1)
