"""What growing and fixed networks share: training, error bars and export."""

import math
import warnings
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from .._data.rows import Rows
from .._data.scaling import FeatureScaler, TargetScaler
from .._data.splits import N_FOLDS, Fold
from .._engines.devices import CPU, tensor
from .._estimator.parameters import with_parameters
from .._likelihoods import restore
from .._network.architecture import Architecture
from .._network.objective import MAX_COMPILED_WEIGHTS, Objective
from .._network.optimiser import Descent
from .._predictive.calibration import MAX_ROWS
from .._problem import Problem
from .._progress import progress
from .error_bars import Linearised, tune
from .export import to_module
from .laplace import LaplacePosterior
from .parameters import OptimiserParameters
from .training import OptimiserSettings, Snapshot, Trainer

# With fewer rows than this, none can be spared, so the error bars are cross-validated.
FEW_ROWS = 5000
ENOUGH_HELD_OUT = 500


@with_parameters
class Backprop(OptimiserParameters):
    """A network fitted by an optimiser, with a Laplace approximation around it."""

    _attributes: ClassVar = {
        "hidden_layer_sizes_ : tuple of int": "The widths of the fitted network.",
        "n_parameters_ : int": "Its number of weights and biases.",
        "history_ : dict of ndarray": "For each pass: 'loss', the mean negative "
        "log-likelihood of the scaled rows, and 'hidden_layer_sizes'. With early stopping "
        "or ``X_val``, also 'validation_loss', at a fixed noise level, and "
        "'validation_error', the error rate or scaled mean squared error.",
    }

    def _optimise(self, trainer: Trainer) -> Any:
        """Make the trainer's passes, and return any record for ``_keep``."""
        raise NotImplementedError

    def _architecture(self, problem: Problem) -> Architecture:
        likelihood = problem.likelihood
        sizes = (problem.data.X.shape[1], *self._hidden(), likelihood.n_outputs)
        return Architecture(sizes, self.activation, likelihood.n_noise)

    def _resumes(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _saved(self, device: torch.device) -> Snapshot:
        saved = self._model["optimiser"]
        vectors = (self._model["weights"], saved["first"], saved["second"])
        weights, first, second = (tensor(np.array(v), device) for v in vectors)
        network = Architecture(**self._model["architecture"])
        return Snapshot(network, Descent(weights, first, second, saved["steps"]))

    def _run(
        self,
        problem: Problem,
        rows: Rows,
        validation: Rows | None,
        start: Snapshot,
        settings: OptimiserSettings,
        label: str,
    ) -> tuple[Trainer, Any]:
        network, device = start.architecture, start.state.weights.device
        objective = Objective(network, problem.likelihood, rows, device)
        watched = (
            None
            if validation is None
            else Objective(network, problem.likelihood, validation, device)
        )
        (rng,) = problem.rng.spawn(1)
        with progress(self.verbose, settings.n_passes, label, "pass") as bar:
            trainer = Trainer(objective, watched, start.state, settings, rng, bar)
            record = self._optimise(trainer)
        trainer.check_result()
        return trainer, record

    def _plan(
        self, problem: Problem, network: Architecture, stops: bool
    ) -> tuple[Rows, Rows | None, list[Fold]]:
        """Return the rows to train on, those held out of it, and folds to refit on."""
        data = problem.data
        if problem.validation is not None:
            return data, problem.validation, []
        folds = problem.user_folds() if self.error_bars or stops else []
        if folds is None:
            small = not network.image and network.n_weights <= MAX_COMPILED_WEIGHTS
            if small and not stops and len(data) < FEW_ROWS:
                count = math.ceil(ENOUGH_HELD_OUT * N_FOLDS / max(problem.splitter.n_blocks, 1))
                return data, None, problem.splitter.folds(N_FOLDS)[:count]
            share = self.validation_fraction
            folds = problem.splitter.holdout(
                share if stops else min(share, MAX_ROWS / 2 / len(data))
            )
        elif not stops:
            return data, None, folds
        if not folds:
            return data, None, []
        return data.take(folds[-1][0]), data.take(folds[-1][1]), []

    def _train(self, problem: Problem) -> None:
        first = self._architecture(problem)
        resumed = "weights" in self._model
        settings = self._settings(problem, first)
        device = self._device(first, settings)

        def fresh() -> Snapshot:
            return Snapshot(first, Descent.start(tensor(first.initial(problem.rng), device)))

        stops = settings.patience is not None
        rows, held, folds = self._plan(problem, first, stops)
        if stops and held is None:
            message = "early_stopping was ignored: too few distinct rows or groups to hold any out."
            warnings.warn(message, UserWarning, stacklevel=5)
        watched = held if stops or problem.validation is not None else None
        if resumed:
            problem = replace(
                problem, rng=np.random.default_rng([problem.split_seed, self.n_iter_])
            )
        start = self._saved(device) if resumed else fresh()
        trainer, record = self._run(problem, rows, watched, start, settings, "training")
        self._keep(trainer, record, resumed)
        self._model.update(laplace=None, calibration=None)
        if not self.error_bars:
            return
        final = Linearised(trainer)
        if held is not None:
            judges, tests = [final], [held.at_most(MAX_ROWS)]
        else:
            settings = replace(settings, n_passes=self.n_iter_, patience=None)
            judges = []
            for train, _ in folds:
                twin, _ = self._run(
                    problem, rows.take(train), None, fresh(), settings, "error bars"
                )
                judges.append(Linearised(twin, trainer))
            tests = problem.held_out(folds) if folds else []
        self._model["laplace"], self._model["calibration"] = tune(problem, final, judges, tests)

    def _keep(self, trainer: Trainer, record: Any, resumed: bool) -> None:
        """Store a trainer's network and history."""
        network, state = trainer.architecture, trainer.state
        weights, first, second = (vector.cpu().numpy() for vector in state.tensors)
        self._model.update(
            architecture=network.state,
            weights=weights,
            optimiser={"first": first, "second": second, "steps": state.steps},
        )
        self.hidden_layer_sizes_, self.n_parameters_ = network.hidden, network.n_weights
        history = {key: np.array(values) for key, values in trainer.history.items()}
        if resumed:
            # A pass without validation rows has no validation scores.
            old, lengths = self.history_, (self.n_iter_, trainer.passes)
            history = {
                key: np.concatenate(
                    [
                        part.get(key, np.full(n, np.nan))
                        for part, n in zip((old, history), lengths, strict=True)
                    ]
                )
                for key in old | history
            }
        self.history_: dict[str, np.ndarray] = history
        self.n_iter_: int = len(history["loss"])

    def _posterior(self, device: torch.device) -> LaplacePosterior:
        model, laplace = self._model, self._model["laplace"] or {}
        return LaplacePosterior(
            Architecture(**model["architecture"]),
            restore(model["likelihood"]),
            model["weights"],
            laplace.get("basis"),
            laplace.get("variances"),
            device,
        )

    def _distributions(self, X: Any, spread: bool) -> Any:
        if spread and self._model["laplace"] is None:
            raise ValueError(
                "This model was fitted with error_bars=False, so it gives only point "
                "predictions. Fit it again with error_bars=True."
            )
        return super()._distributions(X, spread)

    def to_torch(self) -> torch.nn.Module:
        """Return the fitted network, scaling included, as a plain PyTorch module.

        Returns
        -------
        torch.nn.Sequential
            A float64 module on the CPU that maps raw dense rows to what ``predict`` gives
            for a regressor, or ``predict_proba`` for a classifier. It can be saved and
            loaded without this package.
        """
        self._require_fitted()
        model = self._model
        scaler, targets = (FeatureScaler(**model["scaler"]), TargetScaler(**model["targets"]))
        return to_module(self._posterior(CPU), scaler, targets, model["calibration"])
