"""The parameters that the sampling estimators share."""

from typing import Any, ClassVar

import numpy as np

from .._estimator.base import Estimator
from .._estimator.parameters import (
    ACTIVATION,
    BOOL,
    HIDDEN_LAYER_SIZES,
    N_JOBS,
    NON_NEGATIVE,
    POSITIVE,
    Parameter,
    instance,
    integer,
    widths,
    with_parameters,
)
from .._fit.needs import Needs
from .export import to_arviz
from .method import Sampling
from .moves import Moves
from .posterior import SampledPosterior


@with_parameters
class SamplerParameters(Estimator):
    """An estimator whose predictions average the draws of Markov chains."""

    hidden_layer_sizes: Any  # each estimator has its own default
    activation: str = "silu"
    alpha: float | str = "auto"
    temperature: float = 1.0
    step_size: float | str = "auto"
    precondition: bool = True
    n_chains: int | str = "auto"
    n_warmup: int | str = "auto"
    max_draws: int | str = "auto"
    initial_weights: Any = None
    n_jobs: int | None = None

    _parameters: ClassVar = {
        "hidden_layer_sizes": HIDDEN_LAYER_SIZES,
        "activation": ACTIVATION,
        "alpha": Parameter(
            "The precision of the Gaussian prior on every weight and bias. 'auto' infers "
            "one for each input, each layer and each output.",
            POSITIVE,
            "auto",
        ),
        "temperature": Parameter(
            "The chains target the prior times the likelihood to the power 1 / T. 1 is "
            "Bayes. 0 is descent on the likelihood, with the noise and the prior's scales "
            "frozen, which only uncorrected Langevin can do.",
            NON_NEGATIVE,
        ),
        "step_size": Parameter(
            "The step of the dynamics. 'auto' is tuned in warm-up, then frozen.", POSITIVE, "auto"
        ),
        "precondition": Parameter(
            "Whether each parameter's step is divided by the root of its curvature, as "
            "measured in warm-up.",
            BOOL,
        ),
        "n_chains": Parameter(
            "The number of chains, each from its own optimiser run. 'auto' is 4.",
            integer(1),
            "auto",
        ),
        "n_warmup": Parameter(
            "Transitions per chain that tune the sampler and are thrown away.", integer(0), "auto"
        ),
        "max_iter": Parameter(
            "Transitions per chain after warm-up. 'auto' depends on the data and the network.",
            integer(1),
            "auto",
        ),
        "max_draws": Parameter(
            "The most draws that a chain keeps, evenly spaced. 'auto' is 32, more for a "
            "linear model and fewer for a large one.",
            integer(1),
            "auto",
        ),
        "initial_weights": Parameter(
            "Where every chain starts, in place of an optimiser run: for each layer, an "
            "array (inputs + 1, units) whose last row is the biases, in scaled units.",
            instance("list of arrays", list, tuple),
            None,
        ),
        "n_jobs": N_JOBS,
    }
    _attributes: ClassVar = {
        "weights_ : list of ndarray": "The draws of each layer, shaped (chains, draws, "
        "inputs + 1, units), in scaled units. The last row is the biases, and a "
        "column dropped as irrelevant has zeros. Ramps and contrasts are left out.",
        "diagnostics_ : dict of ndarray": "'r_hat' and 'ess' (effective sample size) of "
        "the outputs at up to 50 training rows; and for each chain its mean 'acceptance', "
        "its 'divergences' after warm-up, and its 'step_size'.",
        "history_ : dict of ndarray": "Shaped (chains, draws): 'loss', the mean negative "
        "log-likelihood of the scaled rows since the draw before, and 'prediction', the "
        "first output at one training row.",
    }

    def _hidden(self) -> tuple[int, ...]:
        return widths(self.hidden_layer_sizes)

    def _needs(self) -> Needs:
        is_network, screens = bool(self._hidden()), self.initial_weights is None  # for every column
        return Needs(
            self.scaling,
            is_network,
            noise_share=is_network and self.alpha == "auto",
            screens=screens,
        )

    def _moves(self) -> Moves:
        raise NotImplementedError

    def _sampling(self) -> dict[str, Any]:
        """Return the method's settings that depend on the task."""
        return {"noise_std": "auto", "hidden": self._hidden()}

    def _method(self) -> Sampling:
        return self._build(Sampling, moves=self._moves(), **self._sampling())

    @property
    def weights_(self) -> list[np.ndarray]:
        """The draws of each layer."""
        encoder, posterior = self._require_fitted().encoder, self._fitted.posterior
        assert isinstance(posterior, SampledPosterior)
        layers, relevance = (
            posterior.network.layers(posterior.draws.copy()),
            encoder.input_relevance,
        )
        if encoder.kept is not None:
            *leading, _, width = layers[0].shape
            first = np.zeros((*leading, len(relevance) + 1, width), np.float32)
            first[..., np.append(encoder.kept, -1), :] = layers[0]
            layers[0] = first
        layers[0][..., :-1, :] *= relevance[:, None]
        layers[0] = layers[0][..., np.append(~encoder.is_derived, True), :]
        return layers

    def to_arviz(self, X: Any, y: Any, *, exposure: Any = None, y_upper: Any = None) -> Any:
        """Return each draw's predictions and log-likelihoods, for ArviZ, the ``arviz`` extra.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features. For ``arviz.loo``, give the training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets or labels.
        exposure : float or array-like of shape (n_samples,), default=None
            For counts: the time or size that multiplies each row's rate.
        y_upper : array-like of the shape of y, default=None
            The upper ends of censored targets.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            Its ``posterior`` has "prediction", and its ``log_likelihood`` has "y".
        """
        fitted, X = self._require_fitted(), self._check_features(X, reset=False)
        offset = self._offset(X, **({} if exposure is None else {"exposure": exposure}))
        observed = (y,) if y_upper is None else (y, y_upper)
        return to_arviz(fitted, X, observed, offset, getattr(self, "classes_", None))
