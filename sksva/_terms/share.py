"""How a term that takes the place of a share of the network keeps that share right in a stream."""

from dataclasses import replace

import numpy as np

from .base import Batch
from .loss import centre
from .weighing import WeightPrior, weigh

PRECISION = 10.0  # of the belief that the share stays as it is
MEMORY = 300.0  # rows over which it is averaged


def updated_share(share: float, mean: np.ndarray, batch: Batch) -> tuple[float, Batch]:
    """Return a term's share after a batch, and the batch with what is then left to the network.

    ``mean`` (rows, targets) is what the term alone predicted, before it learned from these rows.
    """
    likelihood, rows = batch.query.likelihood, batch.data
    change = mean - centre(likelihood, batch.network)
    without = batch.outputs.plus(-share * change)
    highest = share + max(batch.network_share, 1e-9)
    (wanted,) = weigh(
        likelihood, without, change[None], rows, WeightPrior(share, PRECISION, highest)
    )
    pace = rows.total_weight / (rows.total_weight + min(batch.seen, MEMORY))
    step = float(pace * (wanted - share))
    return share + step, replace(batch, network_share=batch.network_share - step)
