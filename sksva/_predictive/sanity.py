"""Tells a member or a chain that has gone wrong from one that merely fits badly."""

import numpy as np

from .._data.rows import Rows
from .._engines.devices import CPU
from .._likelihoods import Likelihood
from .posterior import Posterior

N_ATTEMPTS = 3
N_ROWS, WORSE = 100, 10.0  # times the squared error of predicting zero, at which a fit is wild


def is_wild(posterior: Posterior, likelihood: Likelihood, data: Rows) -> bool:
    """Tell whether a fit predicts its own training rows far worse than no fit at all would."""
    rows = data.at_most(N_ROWS)
    outputs = posterior.of_rows(rows, CPU, spread=False)
    if not np.isfinite(outputs.mean).all():
        return True
    if likelihood.classifies or data.upper is not None:
        return False
    errors = (likelihood.predictive(*outputs)._mean() - rows.y) ** 2
    blank = max(np.square(part.y, dtype=np.float64).mean() for part in (data, rows))
    return not np.average(errors.mean(axis=1), weights=rows.weight) < WORSE * (blank + 1)
