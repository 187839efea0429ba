"""Starting points for chains, and trial networks: the ends of separate optimiser runs."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .._engines.choice import batch_growth
from .._engines.clock import paced, time_share
from .._engines.devices import tensor
from .objective import Objective
from .optimiser import Descent, decaying, descend
from .warm_up import SHARE, WarmUp

STEPS_PER_CALL = 2000
# Once the noise may vary, a step that errs by far more than the noise throws its log level out of
# reach. So where warm-up leaves a std below this, in scaled units, steps shrink with it.
PRECISE, LEAST_FACTOR = 0.01, 0.05


def _optimise(
    objective: Objective,
    weights: Tensor,
    n_steps: int,
    batch_size: int,
    rng: np.random.Generator,
    alpha: float,
    rate_factor: float = 1.0,
) -> Tensor:
    network, state = objective.architecture, Descent.start(weights)
    precision = torch.ones_like(weights)
    for layer in network.layers(precision):
        layer[..., :-1, :].fill_(alpha)
    network.noise(precision).zero_()
    shuffler = objective.rows.shuffler(
        min(batch_size, 128 * batch_growth(len(objective.data))), rng
    )
    fan_in = max(rows for rows, _ in network.shapes)
    rate = (0.01 if network.hidden else 0.05) * np.clip(100 / fan_in, 0.1, 1)
    rates = rate_factor * rate * decaying(np.arange(n_steps) / n_steps)
    step_work = len(weights) * objective.step_work(batch_size)
    for steps in paced(n_steps, step_work, STEPS_PER_CALL):
        descend(objective, state, precision, shuffler.take(len(steps)), rates[steps], rng)
    return state.weights


def optimised_start(
    objective: Objective,
    n_chains: int,
    n_steps: int,
    batch_size: int,
    rng: np.random.Generator,
    alpha: float = 1.0,
) -> Tensor:
    """Return a fitted network for each chain, shaped (chains, size).

    ``alpha`` is the precision of the weights' prior.
    """
    network, warm_up = objective.architecture, WarmUp(objective.likelihood)
    first = replace(network, sizes=warm_up.sizes(network.sizes), n_noise=warm_up.simple.n_noise)
    weights = tensor(np.stack([first.initial(rng) for _ in range(n_chains)]), objective.device)
    factor = 1.0
    if n_warm := warm_up.length(n_steps):
        warm = objective.resized(first, warm_up.simple)
        with time_share(SHARE):
            fitted = _optimise(warm, weights, n_warm, batch_size, rng, alpha)
        weights = fitted.new_zeros(n_chains, network.size)
        warm_up.widen(first.layers(fitted), network.layers(weights), first.noise(fitted))
        std = float(first.noise(fitted).exp().min())
        factor = float(np.clip(std / PRECISE, LEAST_FACTOR, 1))
    return _optimise(objective, weights, n_steps - n_warm, batch_size, rng, alpha, factor)
