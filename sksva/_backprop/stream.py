"""``partial_fit`` for a network of fixed widths: its steps, its noise and its error bars."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from .._data.rows import Rows
from .._engines.devices import CPU
from .._engines.progress import progress
from .._fit.problem import Change, Problem, Solution, resolve
from .._network.objective import Objective
from .._predictive.calibration import Calibration
from .defaults import PRECISION
from .laplace import Curvature
from .method import Backprop
from .posterior import LaplacePosterior
from .training import Trainer

STREAM_BATCH_SIZE = 32
MAX_COMPARED = 500


def _follow_noise(objective: Objective, weights: Tensor, seen: float) -> None:
    """Move the noise towards a batch's errors, before the weights have seen it.

    The optimiser alone would take thousands of steps to get there. For a Gaussian this is
    a running mean of squared errors, over the last tenth of the stream.
    """
    network, total = objective.architecture, objective.total_weight
    if network.n_noise:
        slope = network.noise(objective.gradient(weights)[1]) / total
        share = total / (total + np.clip(seen / 10, 10, 1000))
        network.noise(weights).add_((-share * slope).clamp(-0.9, 10).log1p() / 2)


def _with_lost_variance(
    new: LaplacePosterior, corrections: np.ndarray, start: Solution, rows: Rows
) -> LaplacePosterior:
    """Raise the noise by the variance that ``fit`` gave these rows and the last layer does not.

    On few rows ``fit`` leaves almost no noise, and puts its errors down to the earlier layers.
    """
    old, rows = start.posterior, rows.at_most(MAX_COMPARED)
    assert isinstance(old, LaplacePosterior)
    known = replace(rows, X=rows.X[:, : old.network.sizes[0]])
    before = Calibration(start.corrections).distribution(old.likelihood, old.of_rows(known, CPU))
    after = Calibration(corrections).distribution(new.likelihood, new.of_rows(rows, CPU))
    wanted = before._variance("total") - after._variance("epistemic")
    factor = np.median(wanted / after._variance("aleatoric"), axis=0)
    weights = new.weights.copy()
    new.network.noise(weights)[:] += np.log(np.fmax(factor, 1)) / 2
    return replace(new, weights=weights)


def _with_batch(
    posterior: LaplacePosterior, trainer: Trainer, start: Solution | None
) -> tuple[LaplacePosterior, np.ndarray | None]:
    """Add a batch to the last layer's curvature, and return the corrections that still hold.

    The noise needs no correction: it is learned from errors made before each step.
    """
    curvature = Curvature.of(trainer.objective, trainer.state.weights, full=False)
    old = None if start is None else start.posterior
    if not isinstance(old, LaplacePosterior) or old.curvature is None or old.precision is None:
        return posterior.around(curvature, PRECISION), None
    if old.curvature.features.shape != curvature.features.shape:  # a linear model has new inputs
        return posterior.around(curvature, old.precision), None
    new = replace(
        posterior.around(curvature.plus(old.curvature), old.precision),
        variance_factor=old.variance_factor,
    )
    corrections = None if start is None else start.corrections
    if old.full and corrections is not None:
        # The last layer now stands for all. Mean epistemic variance is in proportion
        # to the number of directions that the data determines.
        corrections = np.array(corrections)
        new = replace(new, variance_factor=(old.n_determined + 1e-9) / (new.n_determined + 1e-9))
        if old.likelihood.scales_targets and old.network.n_noise:
            assert start is not None
            corrections[1] = 1
            new = _with_lost_variance(new, corrections, start, trainer.objective.data)
    return new, corrections


class StreamingBackprop(Backprop):
    """A network that goes on learning from further batches."""

    def update(self, problem: Problem, start: Solution | None, change: Change) -> Solution:
        """Make one pass at a constant step size, with the prior shared out over the stream."""
        settings, engine = replace(self, max_iter=1)._settings(problem, self._architecture(problem))
        settings = replace(
            settings,
            batch_size=resolve(self.batch_size, STREAM_BATCH_SIZE),
            learning_rate=resolve(self.learning_rate_init, settings.learning_rate / 3),
            decays=False,
            patience=None,
            prior_share=problem.data.total_weight / max(change.seen, 100),
        )
        network, state = snapshot = self._start(problem, engine, start)
        objective = Objective(network, problem.likelihood, problem.data, engine)
        with progress(self.verbose, 1, "training", "pass") as bar:
            _follow_noise(objective, state.weights, change.seen)
            trainer = Trainer(objective, None, state, settings, problem.rng, bar)
            trainer.run(1)
        posterior, corrections = (
            LaplacePosterior.exact(snapshot, problem.likelihood, self.solver),
            None,
        )
        if self.error_bars:
            posterior, corrections = _with_batch(
                posterior, trainer, None if change.targets else start
            )
        return Solution(posterior, corrections, self._report(trainer, [], start))
