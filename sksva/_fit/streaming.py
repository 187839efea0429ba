"""The terms' part of ``partial_fit``. Each learns from the model's errors on a batch."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.rows import Rows
from .._engines.devices import CPU
from .._model.fitted import Fitted
from .._terms.base import Batch, Query, Role, Term

SURPRISE = 4.0  # standard deviations from which one row's pull falls again


def _distrusting(batch: Batch) -> Batch:
    """Weigh down the rows whose errors are far beyond the noise, and the rest of their batch."""
    if batch.query.likelihood.classifies:
        return batch
    weight = batch.data.weight
    squares = (batch.residuals[0] ** 2 * batch.precisions).max(axis=1) / weight
    usual = max(np.median(np.append(squares, [0, 0])), 1)  # a lone row cannot vouch for itself
    trust = np.minimum(SURPRISE**2 * usual / (squares + 1e-300), 1)
    return replace(batch, data=replace(batch.data, weight=(weight * trust).astype(np.float32)))


def updated_terms(old: Fitted, X: Any, data: Rows, seen: float) -> tuple[tuple[Term, ...], Rows]:
    """Return a model's terms after a batch, and the rows that its network is to learn from.

    ``X`` has the user's columns of the scaled rows ``data``. The earlier rows weighed ``seen``.
    """
    X, x, n_known = old.as_read(X), data.X, old.encoder.n_kept
    query = Query(X, x.astype(np.float64), old.likelihood, is_past=old.encoder.is_past(X))
    known = x if x.shape[1] == n_known else x[:, :n_known]
    network = old.posterior.of_rows(replace(data, X=known, offset=None), CPU)
    outputs = old.without_drift().with_terms(network, query).plus(data.offset)
    batch = Batch(query, data, outputs, network, 1 - old.replaced_share, n_known, seen)
    terms = []
    for role in reversed(Role):
        if role == Role.DIRECT and old.has_direct_layer:  # by now a drift is no surprise
            batch = _distrusting(batch)
        for term in old.terms_of(role):
            term, batch = term.updated(batch)
            terms.append(term)
    return tuple(terms), batch.data
