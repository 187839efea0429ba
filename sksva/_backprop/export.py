"""A fitted network as a PyTorch module that does not need this package."""

import numpy as np
import torch
from torch import Tensor, fx, nn

from .._columns.warping import Warp
from .._data.scaling import FeatureScaler, TargetScaler
from .._engines.devices import CPU
from .._likelihoods import Likelihood
from .._network.activations import ACTIVATIONS
from .._network.architecture import KERNEL, Architecture
from .laplace import LaplacePosterior


class _WithArrays(nn.Module):
    center: Tensor
    scale: Tensor
    relevance: Tensor
    constants: Tensor
    kept: Tensor
    warp_columns: Tensor

    def __init__(self, **arrays: np.ndarray) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, device=CPU))


class _Scaling(_WithArrays):
    def __init__(self, scaler: FeatureScaler) -> None:
        warp = {f"warp_{name}": value for name, value in (scaler.warp or {}).items()}
        kept = np.arange(len(scaler.scale)) if scaler.kept is None else scaler.kept
        super().__init__(
            center=scaler.center, scale=scaler.scale, relevance=scaler.relevance, kept=kept, **warp
        )
        self.warp_fields = list(scaler.warp or ())

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1).type_as(self.center)
        scaled = (x - self.center) / self.scale
        if self.warp_fields:
            warp = Warp(*(getattr(self, f"warp_{name}") for name in self.warp_fields))
            warped = warp(x.index_select(1, self.warp_columns), torch)
            scaled = scaled.index_copy(1, self.warp_columns, warped)
        return (scaled * self.relevance).index_select(1, self.kept)


class _Prediction(_WithArrays):
    def __init__(self, likelihood: Likelihood, targets: TargetScaler) -> None:
        super().__init__(constants=likelihood.constants, center=targets.center, scale=targets.scale)
        self.likelihood = type(likelihood)(likelihood.constants)

    def forward(self, outputs: Tensor) -> Tensor:
        likelihood = self.likelihood
        likelihood.tensors = {"constants": self.constants}
        if likelihood.classifies:
            return likelihood.link(outputs.unflatten(1, (-1, likelihood.n_outputs))).mean(dim=1)
        return (likelihood.link(outputs) * self.scale + self.center).squeeze(1)


def _traced(module: nn.Module) -> nn.Module:
    tracer = fx.Tracer()
    tracer.proxy_buffer_attributes = True
    return fx.GraphModule(module, tracer.trace(module), type(module).__name__.strip("_"))


def _layer(matrix: Tensor, channels: int | None = None) -> nn.Module:
    """Return a linear layer, or a convolution of so many channels, with given weights."""
    # On the meta device, the constructors draw nothing from the global generator.
    layer: nn.Linear | nn.Conv2d
    if channels is None:
        layer = nn.Linear(len(matrix) - 1, matrix.shape[1], device="meta")
    else:
        layer = nn.Conv2d(channels, matrix.shape[1], KERNEL, padding=KERNEL // 2, device="meta")
    layer.weight = nn.Parameter(matrix[:-1].T.reshape(layer.weight.shape).contiguous().clone())
    layer.bias = nn.Parameter(matrix[-1].clone())
    return layer


def to_module(
    posterior: LaplacePosterior,
    scaler: FeatureScaler,
    targets: TargetScaler,
    calibration: np.ndarray | None,
) -> nn.Sequential:
    """Return the float64 module that gives the estimator's point prediction."""
    network: Architecture = posterior.network
    *hidden, last = network.layers(posterior.weights.double())
    modules = [_traced(_Scaling(scaler))]
    if network.image:
        modules.append(nn.Unflatten(1, (network.sizes[0], *network.image)))
    for matrix, channels in zip(hidden, network.sizes, strict=False):
        modules.append(_layer(matrix, channels if network.image else None))
        if network.image:
            modules.append(nn.MaxPool2d(2, ceil_mode=True))
        modules.append(ACTIVATIONS[network.activation].module())
    if network.image:
        modules.append(nn.Flatten())
    if posterior.likelihood.classifies:
        # Probabilities are averaged over draws of the last layer, laid side by side.
        if (draws := posterior.last_layer_draws()) is not None:
            last = torch.cat(list(last + draws), dim=1)
        last = last * (1.0 if calibration is None else calibration.item())
    modules += [_layer(last), _traced(_Prediction(posterior.likelihood, targets))]
    return nn.Sequential(*modules).eval()
