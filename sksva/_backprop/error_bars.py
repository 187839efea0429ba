"""Laplace approximations around a network and its refits, all of one kind."""

from collections.abc import Sequence

import numpy as np

from .._engines.clock import time_share
from .._likelihoods import Likelihood
from .defaults import PRECISION
from .laplace import Curvature, fits_in_full
from .posterior import LaplacePosterior
from .training import Snapshot, Trainer

# Of a fold model's log noise. One that calls all rows noise has no epistemic variance left, so at
# the level of an exact fit it would ask for enormous corrections.
MAX_LOWERED = 0.7


def with_error_bars(likelihood: Likelihood, trainers: Sequence[Trainer]) -> list[LaplacePosterior]:
    """Return each network's posterior. The last is the one that is kept."""
    final, posteriors = trainers[-1], []
    # Corrections that suit one kind of approximation can be far off for the other.
    in_full = all(fits_in_full(trainer.architecture, likelihood) for trainer in trainers)
    for number, trainer in enumerate(trainers):
        network, weights = trainer.architecture, trainer.state.weights
        # A fitted noise level reflects how far that one network overfits. Corrections carry
        # over from fold models to the final network only if all start from one level.
        fold_level, level = network.noise(weights), final.architecture.noise(final.state.weights)
        fold_level.copy_(level.maximum(fold_level - MAX_LOWERED))
        exact = LaplacePosterior.exact(
            Snapshot(network, trainer.state), likelihood, trainer.settings.solver
        )
        with time_share(1 / (len(trainers) - number)):
            curvature = Curvature.of(trainer.objective, weights, in_full)
        if curvature.full is not None and trainer.settings.input_lasso:
            # An input that the charge has switched off must not add its prior's variance.
            ridge = trainer.input_precision().expand(-1, network.sizes[1]).flatten().cpu().numpy()
            curvature.full[np.diag_indices(len(ridge))] += ridge
        posteriors.append(exact.around(curvature, PRECISION))
    return posteriors
