"""What a fit found on its way, which only ``inspection.summary`` reads."""

from dataclasses import dataclass

import numpy as np

from .storage import Stored


@dataclass(frozen=True)
class FitReport(Stored, tag="account"):
    """Figures of the last call of ``fit``. An array has one for each column, or none."""

    n_rows: int
    whole: np.ndarray  # how many different cells a sample has, if all are whole numbers, or else 0
    use: np.ndarray  # the outputs' change when it is shuffled, over their change between rows
    likelihoods: dict[str, float]  # each candidate's mean log probability of the selector's rows
    blocks: dict[str, float]  # each part's share of the variances that all add to the outputs
    held_out: dict[str, float]
