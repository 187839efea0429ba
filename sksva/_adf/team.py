"""Filters several members on a leading axis, so that they share each of PyTorch's launches."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .._data.batches import Batch
from .._engines.clock import paced
from .._engines.devices import tensor
from .._engines.replay import replayed
from .._engines.stopping import check_stop
from .._likelihoods import Likelihood
from .batched import filter_batch
from .belief import Belief
from .filtering import Filter, ramped_bounds
from .layout import Layout


def team_step(layout: Layout, likelihood: Likelihood, noise_share: float) -> Callable[..., Tensor]:
    """Return ``filter_batch`` for weights, noise, batches and draws with an axis of members."""
    return torch.vmap(partial(filter_batch, layout, likelihood, noise_share=noise_share))


def run_team(
    current: Filter,
    beliefs: Sequence[Belief],
    orders: Sequence[Any],
    n_earlier: int,
    rngs: Sequence[np.random.Generator],
) -> np.ndarray:
    """Make a pass after so many earlier ones, in place, and return each member's sum of ln Z.

    If a deadline cuts the pass short, that sum is scaled up to all of its rows.
    """
    length, evidence, n_made = max(map(len, orders)), np.zeros(len(beliefs)), 0
    for visits in paced(length, len(beliefs) * current.row_work):
        part = slice(n_made, n_made + len(visits))  # the order is random, so any rows will do
        rows, rows_seen = [order[part] for order in orders], n_earlier * length + n_made
        evidence += _run_rows(current, beliefs, rows, rows_seen, rngs)
        n_made += len(visits)
    return evidence * (length / n_made)


def _run_rows(
    current: Filter,
    beliefs: Sequence[Belief],
    orders: Sequence[Any],
    rows_seen: int,
    rngs: Sequence[np.random.Generator],
) -> np.ndarray:
    length, layout, device = max(map(len, orders)), current.layout, current.device
    if len(beliefs) == 1:
        return np.array([current.run(beliefs[0], orders[0], rows_seen, rngs[0])])
    # A member with fewer rows ends on rows of no weight.
    placed = [torch.as_tensor(order, device=device) for order in orders]
    order = pad_sequence(placed, batch_first=True)
    counts = pad_sequence(list(map(torch.ones_like, placed)), batch_first=True)
    normals = tensor(np.stack([current.draws(rng) for rng in rngs]), device).double()
    turns = torch.arange(length, device=device) % normals.shape[1]
    arrays = zip(*(belief.unpadded(layout) for belief in beliefs), strict=True)
    state = [tensor(np.stack(array), device) for array in arrays]
    step, rows = team_step(layout, current.likelihood, current.noise_share), current.rows

    def filtered(index: Tensor, counted: Tensor, turn: Tensor) -> Tensor:
        batch = Batch(rows.X[index], rows.y[index], rows.weight[index] * counted)
        return step(*state, batch, normals[:, turn])

    run, evidence = replayed(filtered, device), normals.new_zeros(len(beliefs))
    for start, stop in pairwise(ramped_bounds(length, current.batch_size, rows_seen).tolist()):
        check_stop()
        evidence += run(order[:, start:stop], counts[:, start:stop], turns[start:stop])
    for belief, *results in zip(beliefs, *(part.cpu().numpy() for part in state), strict=True):
        belief.adopt(layout, *results)
    return current.discount * evidence.cpu().numpy()
