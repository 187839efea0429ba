"""``partial_fit`` for a network of fixed widths: its steps, its noise and its error bars."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from .._engines.devices import tensor
from .._estimator.parameters import resolve
from .._estimator.streaming import Change, Streaming
from .._network.objective import Objective
from .._network.optimiser import Descent
from .._problem import Problem
from .._progress import progress
from .error_bars import DEFAULT_PRECISION, laplace_state
from .family import Backprop
from .laplace import Curvature
from .training import Snapshot, Trainer

STREAM_BATCH_SIZE = 32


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


class StreamingBackprop(Backprop, Streaming):
    """A network that goes on learning from further batches."""

    def _update(self, problem: Problem, change: Change | None) -> None:
        """Make one pass at a constant step size, with the prior shared out over the stream."""
        network, data = self._architecture(problem), problem.data
        settings = self._settings(problem, network)
        seen = self._model["stream"]["features"]["moments"]["count"]
        settings = replace(
            settings,
            n_passes=1,
            batch_size=resolve(self.batch_size, STREAM_BATCH_SIZE),
            learning_rate=resolve(self.learning_rate_init, settings.learning_rate / 3),
            decays=False,
            patience=None,
            prior_share=data.total_weight / max(seen, 100),
        )
        device = self._device(network, settings)
        if change is None:
            start = Snapshot(network, Descent.start(tensor(network.initial(problem.rng), device)))
        else:
            start = self._saved(device)
        objective = Objective(start.architecture, problem.likelihood, data, device)
        with progress(self.verbose, 1, "training", "pass") as bar:
            _follow_noise(objective, start.state.weights, seen)
            trainer = Trainer(objective, None, start.state, settings, problem.rng, bar)
            trainer.run(1)
        self._keep(trainer, None, change is not None)
        self._update_error_bars(trainer, change)

    def _update_error_bars(self, trainer: Trainer, change: Change | None) -> None:
        """Add the batch to the last layer's curvature.

        The noise needs no correction: it is learned from errors made before each step.
        """
        old = self._model.get("laplace")
        if not self.error_bars or (change is not None and change.targets):
            old = self._model["laplace"] = self._model["calibration"] = None
        if self.error_bars:
            curvature = Curvature.of(trainer.objective, trainer.state.weights, full=False)
            if old is not None:
                curvature = curvature.plus(Curvature(**old["curvature"]))
            precision = DEFAULT_PRECISION if old is None else old["precision"]
            self._model["laplace"] = new = laplace_state(curvature, curvature.spectrum(), precision)
            if (
                old is not None
                and old["variances"].ndim == 1
                and self._model["calibration"] is not None
            ):
                # The last layer now stands for all. Mean epistemic variance is in proportion
                # to the number of directions that the data determines.
                before, after = ((1 - precision * s["variances"]).sum() + 1e-9 for s in (old, new))
                self._model["calibration"] = np.array(self._model["calibration"])
                self._model["calibration"][0] *= before / after
