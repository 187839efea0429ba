"""A sampler's draws as ArviZ takes them."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._fitted import Fitted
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
    groups: dict[str, Any] = {
        "posterior": {"prediction": np.reshape(means, (*shape, *means[0].shape))},
        "log_likelihood": {"y": np.reshape(logs, (*shape, -1))},
        "observed_data": {"y": np.asarray(observed[0])},
    }
    dims = {"prediction": ["row", "output"][: means[0].ndim], "y": ["row"]}
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, dims=dims)
    return arviz.from_dict(groups, dims=dims)
