"""Likelihoods that explain each target apart, and need only state their density.

A density is a ``formula``: compiled code calls it with numbers, and PyTorch with tensors. Its
arguments are the target ``y``; its outputs ``f``, one per block; its noise parameter; and its
constants. It returns a negative log-likelihood, and that loss's derivatives.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from .._kernels.compile import formula
from . import loops, quadrature
from .base import Likelihood, Loss, Tilt

Terms = tuple[Any, tuple[Any, ...], Any]  # the loss, and its slopes by each output and the noise


def _joined(blocks: Any) -> Tensor:
    return blocks[0] if len(blocks) == 1 else torch.cat(list(blocks), dim=-1)


class Pointwise(Likelihood):
    """Builds the loss and the tilt of both engines from the formulas."""

    needs_float64: ClassVar[bool] = True  # because large terms of the loss cancel
    # Whether the first output is a Gaussian's mean, and the first constant part of its variance.
    adds_variances: ClassVar[bool] = False
    # A faster or more exact tilt of uncensored targets: a formula that ``loops`` compiles,
    # and its twin, ``_own_tilt``.
    compiled_tilt: ClassVar[Callable[..., float] | None] = None
    tables: ClassVar = Likelihood.tables | quadrature.TABLES

    @staticmethod
    def terms(y: Any, f: Any, noise: Any, constants: Any) -> Terms:
        """Return the part of the loss that depends on the outputs."""
        raise NotImplementedError

    @staticmethod
    @formula
    def normaliser(y: Any, noise: Any, constants: Any) -> tuple[Any, Any]:
        """Return the rest of the loss, and its slope by the noise. A tilt needs it only once."""
        return 0.0, 0.0

    @staticmethod
    def censored(y: Any, upper: Any, f: Any, noise: Any, constants: Any) -> Terms:
        """Return the whole loss of a target that lies from ``y`` to ``upper``."""
        raise NotImplementedError

    @staticmethod
    @formula
    def noise_of(first: Any, second: Any) -> Any:
        """Return the noise parameter of a filter's belief."""
        return first

    @staticmethod
    @formula
    def absorb_score(belief: Any, score: float, share: float) -> None:
        """Move one target's belief by a step of online Fisher scoring: the twin of ``absorb``."""
        belief[1] += share * score * score
        belief[0] += share * score / belief[1]

    def _evidence(self, belief: Tensor, score: Tensor) -> Tensor:
        """Return what ``absorb`` takes, given d ln Z by the noise parameter."""
        return score

    def _blocks(self, outputs: Tensor) -> list[Tensor]:
        n = self.n_targets
        if self.outputs_per_target == 1:
            return [outputs]
        return [outputs[..., k * n : (k + 1) * n] for k in range(self.outputs_per_target)]

    def _unpack(self, outputs: Tensor, y: Tensor) -> tuple[list[Tensor], Tensor, Tensor | None]:
        """Return the blocks of outputs with any offset added, the targets and their upper ends."""
        f = self._blocks(outputs)
        if y.shape[-1] == self.n_targets:
            return f, y, None
        y, upper, offset = y.chunk(3, dim=-1)
        return [f[0] + offset, *f[1:]], y, upper if self.takes_censoring else None

    def with_offset(self, outputs: Tensor, y: Tensor) -> Tensor:
        return _joined(self._unpack(outputs, y)[0])

    def _terms(
        self, y: Tensor, upper: Tensor | None, f: list[Tensor], noise: Tensor, constants: Any
    ) -> Terms:
        """Do as ``terms``, or as ``censored`` where a target is."""
        value, slopes, by_noise = self.terms(y, f, noise, constants)
        if upper is None:
            return value, slopes, by_noise
        hidden, other = upper > y, self.censored(y, upper, f, noise, constants)
        return (
            torch.where(hidden, other[0], value),
            tuple(torch.where(hidden, *pair) for pair in zip(other[1], slopes, strict=True)),
            torch.where(hidden, other[2], by_noise) if self.has_noise else by_noise,
        )

    def _completed(
        self, y: Tensor, upper: Tensor | None, noise: Tensor, value: Tensor, by_noise: Any
    ) -> tuple[Tensor, Any]:
        """Add the normaliser to the loss of uncensored targets, and to its slope by the noise."""
        if self.normaliser is Pointwise.normaliser:
            return value, by_noise
        rest, slope = self.normaliser(y, noise, self.tensors["constants"])
        if upper is not None:
            rest, slope = (torch.where(upper > y, 0.0, part) for part in (rest, slope))
        return value + rest, by_noise + slope

    def loss(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Loss:
        dtype = outputs.dtype
        if self.needs_float64 or y.shape[-1] > self.n_targets:
            outputs, y, noise = outputs.double(), y.double(), noise.double()
        f, y, upper = self._unpack(outputs, y)
        value, slopes, by_noise = self._terms(y, upper, f, noise, self.tensors["constants"])
        value, by_noise = self._completed(y, upper, noise, value, by_noise)
        by_noise = by_noise.to(dtype) if self.has_noise else None
        return Loss(value.sum(dim=-1), _joined(slopes).to(dtype), by_noise)

    def error(self, outputs: Tensor, y: Tensor, noise: Tensor) -> Tensor:
        f, y, upper = self._unpack(outputs, y)
        mean = self.link(_joined(f), noise)
        return ((mean - (y if upper is None else mean.clamp(y, upper))) ** 2).mean(dim=-1)

    def _own_tilt(
        self, mean: list[Tensor], variance: list[Tensor], y: Tensor, noise: Tensor
    ) -> Tilt:
        raise NotImplementedError

    def tilt(self, mean: Tensor, variance: Tensor, y: Tensor, noise: Tensor, draws: Tensor) -> Tilt:
        (means, y, upper), variances = self._unpack(mean, y), self._blocks(variance)
        if self.compiled_tilt is not None:
            tilt = self._own_tilt(means, variances, y, noise)
        if self.compiled_tilt is None or upper is not None:
            constants: Any = self.tensors["constants"]
            level = self.noise_of(*noise.unbind(dim=1))
            if self.adds_variances:
                constants = [constants[0] + quadrature.FOLDED * variances[0], *constants[1:]]
                variances = [(1 - quadrature.FOLDED) * variances[0], *variances[1:]]
            value, g, c, by_noise = quadrature.tilt(
                lambda f: self._terms(y, upper, f, level, constants), means, variances, self.tensors
            )
            value, by_noise = self._completed(y, upper, level, value, by_noise)
            evidence = self._evidence(noise, -by_noise) if self.has_noise else None
            general = Tilt(-value, _joined(g), _joined(c), evidence)
            if self.compiled_tilt is None or upper is None:
                tilt = general
            else:
                tilt = Tilt(
                    *(_either(upper > y, *pair) for pair in zip(general, tilt, strict=True))
                )
        return tilt._replace(log_z=tilt.log_z.sum(dim=-1))

    @classmethod
    def loss_loop(cls) -> Callable[..., float]:
        return loops.loss_loop(cls)

    @classmethod
    def tilt_loop(cls) -> Callable[..., float]:
        return quadrature.tilt_loop(cls)


def _either(chosen: Tensor, yes: Any, no: Any) -> Any:
    """Choose by (rows, targets), among blocks of outputs or along a further axis."""
    if yes is None:
        return None
    chosen = (
        chosen[..., None] if yes.ndim == 3 else chosen.repeat(1, yes.shape[1] // chosen.shape[1])
    )
    return torch.where(chosen, yes, no)
