"""Whether a posterior has gone wrong or merely fits badly."""

import numpy as np

from .._data.rows import Rows, spaced
from .._engines.devices import CPU
from .._likelihoods import Likelihood
from .posterior import Posterior

N_ATTEMPTS = 3
UNSCALED = 1e8  # a squared target beyond which there is nothing to judge a fit by
N_ROWS, WORSE = 100, 10.0  # times the squared error of predicting zero, at which a fit is wild


def is_wild(posterior: Posterior, likelihood: Likelihood, data: Rows, trained: np.ndarray) -> bool:
    """Tell whether a fit predicts the rows that it ``trained`` on far worse than no fit would."""
    rows = data.take(trained[spaced(len(trained), N_ROWS)])
    outputs = posterior.of_rows(rows, CPU, spread=False)
    if not np.isfinite(outputs.mean).all():
        return True
    if likelihood.classifies or data.upper is not None:
        return False
    fitted, squares = likelihood.predictive(*outputs), np.square(data.y, dtype=np.float64)
    if squares.max() > UNSCALED:
        return False
    errors = np.average(((fitted._mean() - rows.y) ** 2).mean(axis=1), weights=rows.weight)
    limit = WORSE * (squares.mean() + 1) + squares.max()
    return not (errors < limit and np.median(fitted._variance("aleatoric")) < WORSE * limit)
