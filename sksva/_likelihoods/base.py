"""What a likelihood gives to each family."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .._engines.devices import tensor
from .._kernels.constants import HERMITE_NODES, HERMITE_WEIGHTS


class Loss(NamedTuple):
    """Each row's negative log-likelihood, and its derivatives."""

    value: Tensor  # (..., rows)
    by_outputs: Tensor  # (..., rows, outputs)
    by_noise: Tensor | None = None  # (..., rows, noise parameters)


class Tilt(NamedTuple):
    """What each row tells a filter whose outputs are N(m, v)."""

    log_z: Tensor  # (rows,)
    g: Tensor  # (rows, outputs): d ln Z / dm
    c: Tensor  # (rows, outputs): g**2 - 2 d ln Z / dv
    noise_evidence: Tensor | None = None  # for ``absorb``


class Likelihood(ABC):
    """A likelihood, with one fixed number per target or class in ``constants``.

    Gradient-based families learn ``n_noise`` free parameters beside the weights. A
    filter keeps a pair of numbers per target, by default a parameter's value and its
    Fisher information.
    """

    name: ClassVar[str]
    code: ClassVar[int | None] = None  # in the kernels; without one it runs on PyTorch
    classifies: ClassVar[bool] = False
    has_noise: ClassVar[bool] = False
    scales_targets: ClassVar[bool] = False
    expects_outliers: ClassVar[bool] = False
    tilt_is_stochastic: ClassVar[bool] = False
    outputs_per_target: ClassVar[int] = 1
    tables: ClassVar[dict[str, np.ndarray]] = {"nodes": HERMITE_NODES, "weights": HERMITE_WEIGHTS}

    def __init__(self, constants: np.ndarray) -> None:
        self.constants = np.array(constants, dtype=np.float64)
        self.tensors: dict[str, Tensor] = {}

    @classmethod
    def for_targets(cls, mean: np.ndarray, std: np.ndarray, step: np.ndarray) -> Self:
        """Return the likelihood for scaled targets recorded in steps of ``step``."""
        return cls(np.zeros_like(mean))

    @classmethod  # noqa: B027
    def check_targets(cls, y: np.ndarray) -> None:
        """Raise ValueError if the likelihood cannot explain these targets."""

    @property
    def state(self) -> dict[str, Any]:
        """The likelihood as builtins and arrays."""
        return {"name": self.name, "constants": self.constants}

    @property
    def n_targets(self) -> int:
        """The number of leading outputs that predict; any others set the noise."""
        return len(self.constants)

    @property
    def n_outputs(self) -> int:
        """The width of the network's last layer."""
        return self.n_targets * self.outputs_per_target

    @property
    def n_noise(self) -> int:
        """The number of free noise parameters."""
        return self.n_targets * self.has_noise

    def on(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Return a copy whose ``loss``, ``curvature`` and ``tilt`` run on a device."""
        placed = type(self)(self.constants)
        arrays = {"constants": self.constants, **self.tables}
        placed.tensors = {k: tensor(v, device).to(dtype) for k, v in arrays.items()}
        return placed

    def warm_up(self) -> "Likelihood":
        """Return the likelihood to begin training with, which may be a simpler one."""
        return self

    def simplest(self) -> "Likelihood":
        """Return a likelihood for the same targets that a short optimiser run can use."""
        return self.warm_up()

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        """Return the loss of outputs (..., rows, outputs), given noise (..., 1, n)."""
        raise NotImplementedError(f"The {self.name} likelihood is for filters only.")

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        """Return the Fisher information of each predicting output, (rows, targets)."""
        raise NotImplementedError(f"The {self.name} likelihood is for filters only.")

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        """Tilt outputs (rows, outputs). ``draws`` is (rows, outputs, samples)."""
        raise NotImplementedError(f"The {self.name} likelihood is not for filters.")

    @abstractmethod
    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        """Return the distribution for outputs (components, rows, outputs).

        ``noise`` is (components, 1, n_noise). Without a variance, outputs are exact.
        """

    def link(self, outputs: Tensor) -> Tensor:
        """Return the point prediction of exact outputs: a mean, or probabilities."""
        return outputs[..., : self.n_targets]

    def error(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return each row's squared error, or whether it is misclassified."""
        return ((self.link(outputs) - y) ** 2).mean(dim=-1)

    def known_noise(self, std: np.ndarray) -> np.ndarray:
        """Return the noise parameters for a known standard deviation per target."""
        raise ValueError(
            f"noise_std needs likelihood='gaussian', not {self.name!r}. Change one of them."
        )

    def keep_mean(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Shift outputs so that adding this variance leaves the prediction's mean."""
        return mean

    def complaint(
        self, predict: Callable[[], np.ndarray], y: np.ndarray, weight: np.ndarray
    ) -> str:
        """Return what is plainly wrong with a fit to these rows, if anything."""
        return ""

    def initial_belief(self, published: bool) -> np.ndarray:
        """Return a filter's first belief about the noise, shaped (targets, 2)."""
        return np.tile([0.0, 4.0], (self.n_targets, 1))

    def absorb(self, belief: Tensor, evidence: Tensor, share: Tensor) -> None:
        """Update the belief in place with ``share`` (rows, 1) of each row's evidence."""
        belief[:, 1].add_((share * evidence**2).sum(dim=0))
        belief[:, 0].add_((share * evidence).sum(dim=0) / belief[:, 1])

    def forget(self, belief: np.ndarray, keep: float) -> None:
        """Keep only this share of the evidence about the noise, in place."""
        first = self.initial_belief(published=False)[:, 1]
        belief[:, 1] = first + keep * (belief[:, 1] - first)

    def believed_noise(self, belief: np.ndarray) -> np.ndarray:
        """Return the noise parameters of beliefs shaped (members, targets, 2)."""
        return belief[:, : self.n_noise, 0]
