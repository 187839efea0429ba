"""What "auto" means for a sampler. ``prior`` has the priors, and ``moves`` the steps."""

import numpy as np

from .._fit.problem import Problem
from .diagnostics import MIN_DRAWS
from .prior import ENOUGH_ROWS

N_CHAINS = 4
MAX_STORED = 5e7  # numbers in all draws together
TABLE_STORED, TABLE_DRAWS = 4.5e5, 16  # fewer on a table, unless that leaves a chain fewer draws
START_SHARE, WARMUP_SHARE = 0.3, 0.7  # of the steps after warm-up
LEAST_START, MOST_START = 200, 40_000  # steps of the optimiser that starts a chain
# The optimiser that starts a table's chain could memorise the noise, and no chain would recover.
# So it has this prior precision, and at most so many passes. Each limit eases where a Gaussian
# process leaves less than its share of the targets' variance.
START_PRECISION, PRECISION_NOISE = 30.0, 0.05
START_PASSES, PASSES_NOISE = 300, 0.01
CROWDED = 6  # rows for each input, beyond which that precision falls, to a quarter at least
# The noise of small batches adds to a chain's temperature, and more so the more rows they stand
# for. So on a table the temperature is multiplied by these factors, at these numbers of rows.
COOLED_ROWS, COOLED = (500, 3000, 100_000), (1.0, 0.75, 0.4)
PLENTY = 20  # a wide table is cooled as one of so many times the square of its rows for each input
# Classes with a smaller share of noise than this are nearly separable, and most of a chain's loss
# would come from its temperature. That falls in proportion, down to this factor.
SEPARABLE, COLDEST = 0.2, 0.1
GROWTH = 0.3  # the power of the rows at which layers widen
KNOWN_NOISE_STEPS = 6  # at most: on few rows a small known noise makes a narrow valley


def hidden_layers(problem: Problem) -> tuple[int, ...]:
    """Return the widths. Depth fits a real target better."""
    if problem.likelihood.classifies and not problem.is_table:
        return (round(problem.scaled_width(100)),)
    width = 4 * round(problem.scaled_width(6 * np.clip(len(problem.data) / 5000, 1, 20) ** GROWTH))
    return (width + 8,) * 2 if problem.likelihood.classifies else (width,) * 3


def table_start(n_rows: float, n_inputs: int, unexplained: float) -> tuple[float, float]:
    """Return the prior precision of the optimiser that starts a table's chain, and its passes."""
    noisiness = min(unexplained / PRECISION_NOISE, 1)
    crowding = np.clip(CROWDED * n_inputs / n_rows, 0.25, 1)
    # On few rows, a high precision would hold all layers at zero.
    share = noisiness * crowding * min(n_rows / ENOUGH_ROWS, 1) ** 4
    cleanness = 1 / np.clip(unexplained / PASSES_NOISE, 1e-3, 1)
    return float(1 + (START_PRECISION - 1) * share), START_PASSES * cleanness**2


def cooling(problem: Problem) -> float:
    """Return the factor on the temperature of a table's chains, which take small batches."""
    n_rows = min(problem.data.total_weight, len(problem.data))
    plenty = min(n_rows, PLENTY * (n_rows / problem.data.X.shape[1]) ** 2)
    factor = np.interp(np.log(plenty), np.log(COOLED_ROWS), COOLED)
    if problem.likelihood.classifies:
        factor *= np.clip(problem.unexplained / SEPARABLE, COLDEST, 1)
    return float(factor)


def known_noise_steps(n_rows: float) -> float:
    """Return the factor on a network's steps if its noise is known."""
    return float(np.clip(3 * ENOUGH_ROWS / n_rows, 1, KNOWN_NOISE_STEPS))


def n_draws(size: int, is_network: bool, is_table: bool) -> int:
    """Return the draws that each chain keeps, where one from every chain has so many numbers."""
    most = max(TABLE_STORED / size, TABLE_DRAWS) if is_table else np.inf
    return int(min(32 if is_network else 128, most, max(MAX_STORED / size, MIN_DRAWS)))
