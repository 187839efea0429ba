"""Filters several members on a leading axis, so that they share each of PyTorch's launches."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from .._data.batches import Batch
from .._engines.devices import tensor
from .._engines.stopping import check_stop
from .._likelihoods import Likelihood
from .batched import filter_batch
from .belief import Belief
from .filtering import Filter, ramped_bounds
from .layout import Layout


def team_step(layout: Layout, likelihood: Likelihood, noise_share: float) -> Callable[..., Tensor]:
    """Return ``filter_batch`` for layers, noise, batches and draws with an axis of members."""
    return torch.vmap(partial(filter_batch, layout, likelihood, noise_share=noise_share))


def run_team(
    current: Filter,
    beliefs: Sequence[Belief],
    orders: Sequence[np.ndarray],
    n_earlier: int,
    rngs: Sequence[np.random.Generator],
) -> np.ndarray:
    """Make a pass after so many earlier ones, in place, and return each member's sum of ln Z."""
    length, layout, device = max(map(len, orders)), current.layout, current.device
    if len(beliefs) == 1:
        return np.array([current.run(beliefs[0], orders[0], n_earlier * length, rngs[0])])
    # A member with fewer rows ends on rows of no weight.
    order = tensor(np.stack([np.resize(own, length) for own in orders]), device)
    counts = tensor(np.arange(length) < np.array([[len(own)] for own in orders]), device)
    normals = tensor(np.stack([current.draws(rng) for rng in rngs]), device).double()
    turns = torch.arange(length, device=device) % normals.shape[1]
    arrays = zip(*((b.means, b.variances, b.noise) for b in beliefs), strict=True)
    *flat, noise = (tensor(np.stack(array), device) for array in arrays)
    views = [layout.layers(vector) for vector in flat]
    means, variances = ([layer.contiguous() for layer in layers] for layers in views)
    step, rows = team_step(layout, current.likelihood, current.noise_share), current.rows

    def filtered(index: Tensor, counted: Tensor, turn: Tensor) -> Tensor:
        batch = Batch(rows.X[index], rows.y[index], rows.weight[index] * counted)
        return step(means, variances, noise, batch, normals[:, turn])

    evidence = noise.new_zeros(len(beliefs))
    for ends in pairwise(ramped_bounds(length, current.batch_size, n_earlier * length).tolist()):
        check_stop()
        evidence += filtered(order[:, (part := slice(*ends))], counts[:, part], turns[part])
    for view, layer in zip([*views[0], *views[1]], [*means, *variances], strict=True):
        view.copy_(layer)
    for belief, *results in zip(beliefs, *(r.cpu().numpy() for r in (*flat, noise)), strict=True):
        belief.means[:], belief.variances[:], belief.noise[:] = results
    return current.discount * evidence.cpu().numpy()
