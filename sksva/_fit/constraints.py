"""Takes the constrained columns from the network and the other terms, for the monotone one."""

import numpy as np

from .monotone import fit_monotone
from .prepared import Prepared
from .rows import Checked


def constrain(prepared: Prepared, held: Checked | None) -> None:
    """Fit any monotone term, and make it the offset of the training and the ``held`` rows."""
    if (signs := prepared.job.signs) is None:
        return
    prepared.encoder = encoder = prepared.encoder.without(positions := np.flatnonzero(signs))
    if relevance := prepared.relevance:
        keys = tuple(key for key in relevance.keys if not np.isin(key.positions, positions).any())
        is_seen = encoder.input_relevance[encoder.kept_inputs] > 0
        prepared.relevance = relevance._replace(
            inverse_scales=relevance.inverse_scales * is_seen, keys=keys
        )
    likelihood, bends = prepared.problem.likelihood, prepared.job.needs.is_network
    target_signs = np.sign(prepared.targets.scale) * np.ones(likelihood.n_targets)
    data = prepared.rows.scaled(encoder, prepared.targets)
    prepared.monotone = fit_monotone(
        data, prepared.rows.X, signs, target_signs, likelihood, prepared.relevance, bends
    )
    validation = held and prepared.monotone.as_offset(
        held.scaled(encoder, prepared.targets), held.X
    )
    prepared.revise(data=prepared.monotone.as_offset(data, prepared.rows.X), validation=validation)
