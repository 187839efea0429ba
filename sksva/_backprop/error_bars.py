"""Tunes a Laplace approximation's prior, and the noise, on held-out rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.rows import Rows
from .._predictive.posterior import held_out_outputs
from .._problem import Problem
from .laplace import Curvature, LaplacePosterior, fits_in_full
from .training import Trainer

# Candidate prior precisions. Held-out rows lie among the training rows, so they cannot
# tell how much doubt is right far away; a wider range would let them remove all of it.
PRECISIONS = (1.0, 10.0, 100.0)
DEFAULT_PRECISION = 10.0


class Linearised:
    """A trained network with its curvature, perhaps at another's noise level.

    A fitted noise level reflects how far that one network overfits. Corrections carry
    over from judges to the final network only if all start from the same level.
    """

    def __init__(self, trainer: Trainer, final: Trainer | None = None) -> None:
        self.objective = objective = trainer.objective
        if final is not None:
            noise = final.architecture.noise(final.state.weights)
            trainer.architecture.noise(trainer.state.weights).copy_(noise)
        self.weights = trainer.state.weights.cpu().numpy()
        full = fits_in_full(objective.architecture, objective.likelihood)
        self.curvature = Curvature.of(objective, trainer.state.weights, full)
        self.basis, self.eigenvalues = self.curvature.spectrum()

    def posterior(self, precision: float) -> LaplacePosterior:
        """Return the posterior under a prior precision."""
        objective, variances = self.objective, 1 / (self.eigenvalues + precision)
        return LaplacePosterior(
            objective.architecture,
            objective.likelihood,
            self.weights,
            self.basis,
            variances,
            objective.device,
        )


def laplace_state(curvature: Curvature, spectrum: Any, precision: float) -> dict[str, Any]:
    """Return what a model keeps of a Laplace approximation."""
    return {
        "basis": spectrum[0],
        "variances": 1 / (spectrum[1] + precision),
        "precision": precision,
        "curvature": vars(curvature) | {"full": None},
    }


def tune(
    problem: Problem, final: Linearised, judges: Sequence[Linearised], held: Sequence[Rows]
) -> tuple[dict[str, Any], np.ndarray | None]:
    """Return the final network's Laplace state, and the corrections that go with it.

    Each judge is a network that never saw its held-out rows.
    """
    precision, corrections = DEFAULT_PRECISION, None
    if not judges:
        corrections = problem.fallback_calibration()
    else:
        trials = {}
        for candidate in PRECISIONS:
            outputs = [
                held_out_outputs(judge.posterior(candidate), rows.X, judge.objective.device)
                for judge, rows in zip(judges, held, strict=True)
            ]
            trials[candidate] = problem.calibrate(outputs, held)
        precision = min(trials, key=lambda candidate: trials[candidate].loss)
        corrections = trials[precision].values
    spectrum = final.basis, final.eigenvalues
    return laplace_state(final.curvature, spectrum, precision), corrections
