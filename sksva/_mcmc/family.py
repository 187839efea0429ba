"""What the four sampling estimators share: running chains, and checking them."""

import warnings
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning

from .._data.scaling import FeatureScaler
from .._engines.devices import CPU
from .._engines.parallel import side_by_side
from .._estimator.parameters import with_parameters
from .._likelihoods import Likelihood
from .._network.architecture import Architecture
from .._network.objective import Objective
from .._predictive.posterior import held_out_outputs
from .._problem import Problem
from . import diagnostics
from .chains import ChainSettings, Trace, run_chains
from .parameters import SamplerParameters
from .posterior import SampledPosterior
from .rotation import principal_axes, rotated_rows, rotated_weights

DIAGNOSED_ROWS = 50


@with_parameters
class Sampling(SamplerParameters):
    """Chains of Markov transitions, whose draws are averaged in prediction."""

    _attributes: ClassVar = {
        "weights_ : list of ndarray": "The draws of each layer, shaped (chains, draws, "
        "inputs + 1, units), in scaled units. The last row is the biases, and a "
        "column dropped as irrelevant has zeros.",
        "diagnostics_ : dict of ndarray": "'r_hat' and 'ess' (effective sample size) of "
        "the outputs at up to 50 training rows; and for each chain its mean 'acceptance', "
        "its 'divergences' after warm-up, and its 'step_size'.",
        "history_ : dict of ndarray": "Shaped (chains, draws): 'loss', the mean negative "
        "log-likelihood of the scaled rows since the draw before, and 'prediction', the "
        "first output at one training row.",
    }

    def _train(self, problem: Problem) -> None:
        settings, data = self._settings(problem), problem.data
        axes = principal_axes(settings.network, data) if settings.precondition else None
        if axes is not None:
            data = rotated_rows(data, axes)
            if settings.initial_weights is not None:
                start = rotated_weights(settings.network, settings.initial_weights, axes.T)
                settings = replace(settings, initial_weights=start)
        # A kernel runs one chain, so each is a task. PyTorch runs all in one tensor.
        separate = Objective.compiles(
            settings.network, settings.likelihood, data.X, settings.device
        )
        counts = [1] * self.n_chains if separate else [self.n_chains]
        run, n_jobs = partial(run_chains, settings, data), self.n_jobs if separate else 1
        traces = side_by_side(run, counts, problem.rng, "chains", n_jobs, threads=True)
        trace = Trace(*(np.concatenate(parts) for parts in zip(*traces, strict=True)))
        draws = (
            trace.draws if axes is None else rotated_weights(settings.network, trace.draws, axes)
        )
        self._model.update(architecture=settings.network.state, draws=draws)
        self._model["calibration"] = self._corrections(problem.likelihood)
        self.n_iter_ = settings.n_transitions
        self._diagnose(problem, settings, trace)

    def _corrections(self, likelihood: Likelihood) -> np.ndarray | None:
        """Return corrections to the predictive distribution, if any."""
        return None

    def _diagnose(self, problem: Problem, settings: ChainSettings, trace: Trace) -> None:
        rows = problem.data.at_most(DIAGNOSED_ROWS).X
        outputs = held_out_outputs(self._posterior(CPU), rows, CPU).mean
        outputs = outputs[..., : problem.likelihood.n_targets].reshape(*trace.loss.shape, -1)
        self.history_ = {"loss": trace.loss, "prediction": outputs[..., 0].copy()}
        self.diagnostics_ = {
            "r_hat": diagnostics.r_hat(outputs),
            "ess": diagnostics.effective_sample_size(outputs),
            "acceptance": trace.acceptance,
            "divergences": trace.divergences,
            "step_size": trace.step_size,
        }
        if settings.temperature == 0:  # an optimiser has nothing to mix
            return
        linear = not settings.network.hidden
        found = diagnostics.complaints(
            self.diagnostics_, trace.loss, linear, settings.n_transitions
        )
        if found:
            message = f"{type(self).__name__} has not converged: {'; '.join(found)}."
            warnings.warn(message, ConvergenceWarning, stacklevel=6)

    def _posterior(self, device: torch.device) -> SampledPosterior:
        return SampledPosterior(
            Architecture(**self._model["architecture"]), self._model["draws"], device
        )

    @property
    def weights_(self) -> list[np.ndarray]:
        """The draws of each layer."""
        self._require_fitted()
        layers = Architecture(**self._model["architecture"]).layers(self._model["draws"].copy())
        kept = FeatureScaler(**self._model["scaler"]).kept
        if kept is not None:
            *leading, _, width = layers[0].shape
            first = np.zeros((*leading, self.n_features_in_ + 1, width), np.float32)
            first[..., np.append(kept, -1), :] = layers[0]
            layers[0] = first
        layers[0][..., :-1, :] *= self.feature_relevance_[:, None]
        return layers
