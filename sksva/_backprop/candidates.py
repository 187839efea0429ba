"""Incoming weights for new units, picked for their fit to what is still unexplained."""

import numpy as np
import torch
from torch import Tensor

from .._engines.devices import tensor
from .._network.activations import ACTIVATIONS
from .._network.architecture import random_units
from .._network.objective import Objective
from .._network.passes import affine, dense_deltas, forward

N_CANDIDATES = 200
MAX_PICKED = 64  # among many new units, enough are useful by chance
N_ROWS = 500


def new_units(
    objective: Objective, weights: Tensor, layer: int, count: int, rng: np.random.Generator
) -> Tensor:
    """Return the incoming weights of so many new units.

    As in Cascade-Correlation, random candidates compete to explain the loss's gradient
    by the next layer, once the layer's present units have explained what they can.
    """
    network, height = objective.architecture, objective.architecture.shapes[layer][0]
    if network.image or count > MAX_PICKED or height > 1000:
        return tensor(random_units(height, count, rng), objective.device)
    rows = objective.data.at_most(N_ROWS)
    x, y, weight = objective.on_rows(rows).blocks[0]
    outputs, tape = forward(network, weights, x, slopes=True)
    delta = objective.likelihood.loss(outputs, y, network.noise(weights)).by_outputs
    residual = dict(dense_deltas(network.layers(weights), tape, delta * weight[:, None]))[layer + 1]

    candidates = tensor(random_units(height, N_CANDIDATES, rng), objective.device)
    # Each candidate bends at one of the rows.
    z = affine(tape[layer].inputs, candidates)
    anchors = z.gather(0, tensor(rng.integers(len(z), size=(1, N_CANDIDATES)), z.device))
    candidates[-1] -= anchors[0]
    values = ACTIVATIONS[network.activation].function(z - anchors)
    floor = 1e-4 * values.square().sum(dim=0) + 1e-12
    basis = torch.linalg.qr(torch.nn.functional.pad(tape[layer + 1].inputs, (0, 1), value=1.0))[0]
    values -= basis @ (basis.T @ values)
    gram, fits = values.T @ values, values.T @ residual
    scores, chosen = torch.zeros_like(floor), []
    for _ in range(count):
        norms = gram.diagonal().clamp(min=0) + floor
        best = int((scores + fits.square().sum(dim=1) / norms).argmax())
        share = gram[best] / norms[best]
        fits -= torch.outer(share, fits[best])
        gram -= torch.outer(share, gram[best])
        scores[best] = -torch.inf
        chosen.append(best)
    return candidates[:, chosen]
