"""What a likelihood gives to each family."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .._engines.devices import tensor
from .._kernels.constants import HERMITE_NODES, HERMITE_WEIGHTS
from .._model.storage import Stored
from .support import REALS, Summary, Support


class Loss(NamedTuple):
    """Each row's negative log-likelihood, and its derivatives."""

    value: Tensor  # (..., rows)
    by_outputs: Tensor  # (..., rows, outputs)
    by_noise: Tensor | None = None  # (..., rows, noise parameters)


class Tilt(NamedTuple):
    """What each row tells a filter whose outputs are N(m, v)."""

    log_z: Tensor  # (rows,), or (rows, targets) until they are summed
    g: Tensor  # (rows, outputs): d ln Z / dm
    c: Tensor  # (rows, outputs): g**2 - 2 d ln Z / dv
    noise_evidence: Tensor | None = None  # for ``absorb``


@dataclass(eq=False)
class Likelihood(Stored):
    """A likelihood, with a fixed number or row of numbers per target or class in ``constants``.

    Outputs come in blocks with one output per target. The first block predicts. Gradient-based
    families learn ``n_noise`` free parameters beside the weights. A filter keeps a pair of
    numbers per target, by default a parameter's value and its Fisher information.
    """

    constants: np.ndarray
    tensors: dict[str, Tensor] = field(default_factory=dict, init=False, repr=False)

    name: ClassVar[str]
    support: ClassVar[Support] = REALS
    classifies: ClassVar[bool] = False
    is_softmax: ClassVar[bool] = False  # whether all outputs explain one column of labels
    has_noise: ClassVar[bool] = False
    scales_targets: ClassVar[bool] = False
    expects_outliers: ClassVar[bool] = False
    takes_exposure: ClassVar[bool] = False
    takes_censoring: ClassVar[bool] = False
    exponential: ClassVar[bool] = False  # whether the first output is a log mean
    suits_filters: ClassVar[bool] = True
    tilt_is_stochastic: ClassVar[bool] = False
    outputs_per_target: ClassVar[int] = 1
    noise_blocks: ClassVar[tuple[int, ...]] = ()  # the blocks that are log noise levels
    tables: ClassVar[dict[str, np.ndarray]] = {"nodes": HERMITE_NODES, "weights": HERMITE_WEIGHTS}

    def __init_subclass__(cls, tag: str | None = None) -> None:
        super().__init_subclass__(tag or vars(cls).get("name"))

    def __post_init__(self) -> None:
        self.constants = np.array(self.constants, np.float64, order="C")

    @classmethod
    def for_targets(cls, targets: Summary) -> "Likelihood":
        """Return the likelihood for some scaled targets."""
        return cls(np.zeros_like(targets.mean))

    @property
    def table(self) -> np.ndarray:
        """The constants, with a row per target."""
        return self.constants.reshape(self.n_targets, -1)

    @property
    def n_targets(self) -> int:
        """The number of leading outputs that predict."""
        return len(self.constants)

    @property
    def has_labels(self) -> bool:
        """Whether each row has several labels of 0 or 1."""
        return self.classifies and not self.is_softmax and self.n_targets > 1

    @property
    def has_one_predicting_block(self) -> bool:
        """Whether any further outputs set only the noise, unlike a hurdle's chance of zero."""
        return self.outputs_per_target == 1 + len(self.noise_blocks)

    @property
    def n_outputs(self) -> int:
        """The width of the network's last layer."""
        return self.n_targets * self.outputs_per_target

    @property
    def n_noise(self) -> int:
        """The number of free noise parameters."""
        return self.n_targets * self.has_noise

    @property
    def noise_outputs(self) -> np.ndarray:
        """The positions of the outputs that are log noise levels."""
        return (
            np.arange(self.n_outputs).reshape(-1, self.n_targets)[list(self.noise_blocks)].ravel()
        )

    def including(self, y: np.ndarray) -> Self:
        """Return the likelihood once it has also seen these scaled targets."""
        return self

    def on(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Return a copy whose ``loss``, ``curvature`` and ``tilt`` run on a device."""
        placed = type(self)(self.constants)
        arrays = {"constants": np.array(self.table.T, order="C"), **self.tables}
        placed.tensors = {k: tensor(v, device).to(dtype) for k, v in arrays.items()}
        return placed

    # Training.

    def warm_up(self) -> "Likelihood":
        """Return the likelihood to begin training with, which may be a simpler one."""
        return self

    def first_biases(self, noise: Tensor) -> Tensor:
        """Return the biases of the outputs that ``warm_up`` lacks, given its noise."""
        return noise

    def simplest(self) -> "Likelihood":
        """Return a likelihood for the same targets that a short optimiser run can use."""
        return self.warm_up()

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        """Return the loss of outputs (..., rows, outputs), given noise (..., 1, n).

        ``y`` is laid out as ``Rows.targets``.
        """
        raise NotImplementedError(f"The {self.name} likelihood is for filters only.")

    def with_offset(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return the outputs with the offset, if any, that ``y`` carries."""
        return outputs

    def curvature(self, outputs: Tensor, noise: Tensor) -> Tensor:
        """Return the Fisher information of each predicting output, (rows, targets)."""
        raise NotImplementedError(f"The {self.name} likelihood is for filters only.")

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        """Tilt outputs (rows, outputs). ``draws`` is (rows, outputs, samples)."""
        raise NotImplementedError(f"The {self.name} likelihood is not for filters.")

    @classmethod
    def loss_loop(cls) -> Callable[..., float]:
        """Return the twin of ``loss`` to compile. See ``_kernels.callbacks``."""
        raise NotImplementedError(f"The {cls.name} likelihood has no compiled loss.")

    @classmethod
    def tilt_loop(cls) -> Callable[..., float]:
        """Return the twin of ``tilt`` and ``absorb`` to compile."""
        raise NotImplementedError(f"The {cls.name} likelihood has no compiled tilt.")

    def known_noise(self, std: np.ndarray) -> np.ndarray:
        """Return the noise parameters for a known standard deviation per target."""
        raise ValueError(
            f"noise_std needs likelihood='gaussian', not {self.name!r}. Change one of them."
        )

    # Predicting.

    def predictive(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        """Return the distribution for outputs (components, rows, outputs).

        ``noise`` is (components, 1, n_noise). Without a variance, outputs are exact.
        """
        raise NotImplementedError

    def for_mean(self, mean: np.ndarray, variance: np.ndarray | None, noise: np.ndarray) -> Any:
        """Do as ``predictive``, where only the mean must be right."""
        return self.predictive(mean, variance, noise)

    def link(self, outputs: Tensor, noise: Tensor) -> Tensor:
        """Return the point prediction of exact outputs: a mean, or probabilities."""
        return outputs[..., : self.n_targets]

    def error(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Tensor:
        """Return each row's squared error, or whether it is misclassified."""
        raise NotImplementedError

    def keep_mean(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Shift outputs so that adding this variance leaves the prediction's mean."""
        return mean

    def typical(self, mean: np.ndarray, variance: np.ndarray | None) -> np.ndarray:
        """Return the exact predicting outputs that Gaussian ones stand for."""
        return mean[..., : self.n_targets]

    def clipped(self, mean: Any, variance: np.ndarray | None, highest: Any) -> Any:
        """Return outputs whose prediction grows no faster than a line beyond the largest target.

        This is for an automatic choice, where the user never asked for exponential growth.
        """
        return mean

    def shifted(self, mean: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Return outputs whose prediction rises with a number per target."""
        return mean + np.pad(shift, (0, self.n_outputs - self.n_targets))

    def complaint(self, predicted: np.ndarray, y: np.ndarray, weight: np.ndarray) -> str:
        """Return what is plainly wrong with these means for these targets, if anything."""
        return ""

    # A filter's belief about the noise.

    def initial_belief(self, published: bool) -> np.ndarray:
        """Return the first belief, shaped (targets, 2)."""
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
