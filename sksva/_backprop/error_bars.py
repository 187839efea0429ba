"""Tunes a Laplace approximation's prior, and the noise, on held-out rows."""

from collections.abc import Sequence

import numpy as np

from .._holdout import HoldOut
from .._problem import Judged
from .laplace import Curvature, fits_in_full
from .posterior import LaplacePosterior
from .training import Snapshot, Trainer

# Candidate prior precisions. Held-out rows lie among the training rows, so they cannot
# tell how much doubt is right far away; a wider range would let them remove all of it.
PRECISIONS = (1.0, 10.0, 100.0)
DEFAULT_PRECISION = 10.0
# Of a judge's log noise. One that calls all rows noise has no doubt to explain its errors by, so at
# the level of an exact fit it would ask for enormous corrections.
MAX_LOWERED = 0.7


def with_error_bars(
    plan: HoldOut, trainers: Sequence[Trainer]
) -> tuple[LaplacePosterior, np.ndarray | None, list[Judged]]:
    """Return the last network's posterior, its corrections, and the outputs that gave them."""
    likelihood, final = plan.problem.likelihood, trainers[-1]
    exact, curvatures = [], []
    # Corrections that suit one kind of approximation can be far off for the other.
    in_full = all(fits_in_full(trainer.architecture, likelihood) for trainer in trainers)
    for trainer in trainers:
        network, weights = trainer.architecture, trainer.state.weights
        # A fitted noise level reflects how far that one network overfits. Corrections carry
        # over from judges to the final network only if all start from the same level.
        own, level = network.noise(weights), final.architecture.noise(final.state.weights)
        own.copy_(level.maximum(own - MAX_LOWERED))
        exact.append(
            LaplacePosterior.exact(
                Snapshot(network, trainer.state), likelihood, trainer.settings.solver
            )
        )
        curvature = Curvature.of(trainer.objective, weights, in_full)
        if curvature.full is not None and trainer.settings.input_lasso:
            # An input that the charge has switched off must not add its prior's doubt.
            ridge = trainer.input_precision().expand(-1, network.sizes[1]).flatten().cpu().numpy()
            curvature.full[np.diag_indices(len(ridge))] += ridge
        curvatures.append(curvature)
    if not plan.held:
        return exact[-1].around(curvatures[-1], DEFAULT_PRECISION).compact(), plan.fallback(), []

    def judged(precision: float) -> list[Judged]:
        device = final.objective.device
        return plan.judge(lambda n: exact[n[0]].around(curvatures[n[0]], precision), device)

    outputs = {precision: judged(precision) for precision in PRECISIONS}
    trials = {precision: plan.calibrate(parts) for precision, parts in outputs.items()}
    # Calibration absorbs most of the difference, so chance alone would often choose.
    best = min(trials, key=lambda value: trials[value].loss + (value != DEFAULT_PRECISION))
    posterior = exact[-1].around(curvatures[-1], best).compact()
    return posterior, trials[best].corrections, outputs[best]
