"""A sampler's draws as ArviZ takes them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .._model.fitted import Fitted
from .._predictive.pieces import join
from .posterior import SampledPosterior


def to_arviz(
    fitted: Fitted, X: Any, observed: tuple[Any, ...], offset: Any, classes: np.ndarray | None
) -> Any:
    """Return the predictions for validated rows, and the log-likelihoods, by chain and draw."""
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: pip install arviz") from error
    posterior, means, logs = fitted.posterior, [], []
    assert isinstance(posterior, SampledPosterior)
    shape = posterior.draws.shape[:2]
    fitted = replace(fitted, calibration=replace(fitted.calibration, costs=None))
    for chain, draw in np.ndindex(shape):
        one = SampledPosterior(posterior.network, posterior.draws[chain, draw][None, None])
        parts = list(replace(fitted, posterior=one).distributions(X, "cpu", True, offset))
        dist = join(parts)
        if classes is not None:
            dist.classes = classes
        means.append(dist.mean())
        logs.append(dist.log_prob(*observed))
    if fitted.likelihood.is_softmax and classes is not None:
        # Calibration also scales the draws' spread about their centre, which one draw cannot know.
        logits, factor = np.log(np.maximum(means, 1e-300)), fitted.calibration.epistemic_factor
        logits = special.log_softmax(logits + (factor**0.5 - 1) * (logits - logits.mean(0)), -1)
        is_own = np.reshape(observed[0], (-1, 1)) == classes
        means, logs = list(np.exp(logits)), list(np.where(is_own, logits, -np.inf).max(axis=-1))
    groups: dict[str, Any] = {
        "posterior": {"prediction": np.reshape(means, (*shape, *means[0].shape))},
        "log_likelihood": {"y": np.reshape(logs, (*shape, -1))},
        "observed_data": {"y": np.asarray(observed[0])},
    }
    dims = {"prediction": ["row", "output"][: means[0].ndim], "y": ["row"]}
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, dims=dims)
    return arviz.from_dict(groups, dims=dims)
