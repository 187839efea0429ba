"""What "auto" means for a sampler. ``prior`` has the priors, and ``moves`` the steps."""

import numpy as np

from .._problem import Problem
from .diagnostics import MIN_DRAWS

MAX_STORED = 5e7  # numbers in all draws together
TABLE_STORED, TABLE_DRAWS = 4.5e5, 16  # fewer on a table, unless that leaves a chain fewer draws
START_SHARE, WARMUP_SHARE = 0.3, 0.7  # of the steps after warm-up
# A table's optimiser may go on for so many, and for more if a smooth function finds the target
# clean. Otherwise more would overfit past a chain's repair.
START_PASSES, CLEAN_FIRMNESS = 300, 0.2
# The dial. A chain recovers from a start that is too firm, but not from one that has memorised its
# rows, so these factors on the optimiser's prior are tried.
START_FIRMNESS, MARGIN = (1.0, 5.0, 25.0), 2.0
# The noise of small batches heats a chain, and more so the more rows they stand for. So on a table
# the noise that is added on purpose falls to these shares, at these numbers of rows.
COOLED_ROWS, COOLED = (500, 3000, 100_000), (1.0, 0.75, 0.4)
PLENTY = 20  # times the square of the rows for each input, if less: a wide table needs the heat
# Where a smooth function leaves less than this share of classes' variance, heat is all of the loss.
SEPARABLE, COLDEST = 0.2, 0.1
GROWTH = 0.3  # the power of the rows at which layers widen
FEW_ROWS, KNOWN_NOISE_STEPS = 250, 6  # on few rows a small known noise makes a narrow valley


def hidden_layers(problem: Problem) -> tuple[int, ...]:
    """Return the widths. Depth fits a real target better, but on few rows its chains stall."""
    if problem.likelihood.classifies and not problem.is_table:
        return (100,)
    width = 4 * round(6 * np.clip(len(problem.data) / 5000, 1, 20) ** GROWTH)
    is_deep = not problem.likelihood.classifies and problem.data.total_weight >= FEW_ROWS
    return (width,) * 3 if is_deep else (width + 8,) * 2


def heat(n_rows: float, n_inputs: int, confusion: float) -> float:
    """Return the share of the temperature that is added as noise, beside that of the batches."""
    plenty = min(n_rows, PLENTY * (n_rows / n_inputs) ** 2)
    cooled = np.interp(np.log(plenty), np.log(COOLED_ROWS), COOLED)
    return float(cooled * np.clip(confusion / SEPARABLE, COLDEST, 1))


def known_noise_steps(n_rows: float) -> float:
    """Return the factor on a network's steps if its noise is known."""
    return float(np.clip(3 * FEW_ROWS / n_rows, 1, KNOWN_NOISE_STEPS))


def n_draws(size: int, is_network: bool, is_table: bool) -> int:
    """Return the draws that each chain keeps, where one from every chain has so many numbers."""
    most = max(TABLE_STORED / size, TABLE_DRAWS) if is_table else np.inf
    return int(min(32 if is_network else 128, most, max(MAX_STORED / size, MIN_DRAWS)))
