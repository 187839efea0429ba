"""A fitted network as a PyTorch module that does not need this package."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from .._engines.devices import CPU
from .._engines.modules import WithArrays, traced
from .._fitted import Fitted
from .._network.activations import ACTIVATIONS
from .._network.architecture import KERNEL, Architecture
from .._serving import serving_module
from .posterior import LaplacePosterior


class _Prediction(WithArrays):
    def __init__(self, fitted: Fitted, noise: np.ndarray) -> None:
        likelihood, targets = fitted.likelihood, fitted.targets
        unbounded = np.outer([-np.inf, np.inf], np.ones(len(targets.scale)))
        shift = np.zeros(likelihood.n_outputs)
        if fitted.calibration.shift is not None:
            shift = likelihood.shifted(shift, fitted.calibration.shift)
        super().__init__(
            shift=shift,
            costs=np.ones(1) if fitted.calibration.costs is None else fitted.calibration.costs,
            highest=unbounded[1]
            if targets.seen is None or not targets.lenient
            else targets.seen[1],
            bounds=unbounded if targets.bounds is None else targets.bounds,
            constants=likelihood.table.T,
            noise=noise,
            center=targets.center,
            scale=targets.scale,
        )
        self.likelihood = type(likelihood)(likelihood.constants)

    def forward(self, outputs: Tensor) -> Tensor:
        likelihood = self.likelihood
        likelihood.tensors = {"constants": self.constants}
        if likelihood.classifies:
            draws = outputs.unflatten(1, (-1, likelihood.n_outputs))
            costed = likelihood.link(draws, self.noise).mean(dim=1) * self.costs
            return costed / costed.sum(dim=1, keepdim=True)
        outputs = likelihood.tamed(outputs, None, self.highest) + self.shift
        mean = likelihood.link(outputs, self.noise) * self.scale + self.center
        return mean.clamp(self.bounds[0], self.bounds[1]).squeeze(1)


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


def to_module(fitted: Fitted, return_std: bool) -> nn.Module:
    """Return the float64 module. A point prediction's has the network's layers as modules."""
    posterior, corrections = fitted.posterior, fitted.calibration.corrections
    assert isinstance(posterior, LaplacePosterior)
    if return_std and not posterior.network.image:
        return serving_module(fitted, True)
    network, weights = posterior.network, posterior.weights.astype(np.float64)
    *hidden, last = network.layers(torch.from_numpy(weights))
    modules = [fitted.encoder.module()]
    if network.image:
        modules.append(nn.Unflatten(1, (network.sizes[0], *network.image)))
    for matrix, channels in zip(hidden, network.sizes, strict=False):
        modules.append(_layer(matrix, channels if network.image else None))
        if network.image:
            modules.append(nn.MaxPool2d(2, ceil_mode=True))
        modules.append(ACTIVATIONS[network.activation].module())
    if network.image:
        modules.append(nn.Flatten())
    if return_std:  # only the last layer is uncertain
        head = Architecture((len(last) - 1, last.shape[1]), network.activation)
        posterior = replace(posterior, network=head, weights=last.flatten().numpy())
        modules.append(serving_module(replace(fitted, posterior=posterior), True, len(last) - 1))
        return nn.Sequential(*modules).eval()
    if fitted.likelihood.classifies:
        # Probabilities are averaged over draws of the last layer, laid side by side.
        if (draws := posterior.last_layer_draws(CPU)) is not None:
            last = torch.cat(list(last + draws), dim=1)
        last = last * (1.0 if corrections is None else corrections.item())
    modules += [_layer(last), traced(_Prediction(fitted, network.noise(weights)))]
    return nn.Sequential(*modules).eval()
