"""What "auto" means for a growing or a fixed network."""

import math

import numpy as np

from .._engines.choice import batch_growth
from .._network.architecture import Architecture

GAMMA = 1.0
STEPS, RATE = 12_000, 0.005
# On a table, each input pays so many nats for the norm of its weights. With that, many passes gain
# little on many inputs, so the multiply-adds of the first network's forward passes have a budget.
INPUT_LASSO, TABLE_WORK, TABLE_PASSES = 10.0, 3.5e8, 60
LASSO_CELLS = 100  # with fewer, the penalty fades, or no input could pay it
NOISE_LASSO = 6.0  # times the unexplained share, since many weak inputs can memorise noise together
MUON_PRIOR = 0.2  # a factor on the weights' precision
PRECISION = 10.0  # of the Laplace approximation's prior
# Up to so many rows, none is spared for the error bars, which are cross-validated instead, unless
# the network has so many weights that refits cost too much.
REFITTED_ROWS, REFITTED_WEIGHTS = 5000, 100_000
FIRST_FILTERS, LAST_SIDE = 8, 4
IMAGE_PASSES, IMAGE_STEPS = 36, 500  # over 1,000 images, and the fewest steps over any number
SHIFT_SHARE = 1 / 14  # of an image's shorter side


def first_width(n_rows: int) -> int:
    """Return the width at which each of a table's two layers starts."""
    return 8 * round(float(np.clip(n_rows**0.4 / 8, 3, 12)))


def first_filters(image: tuple[int, ...]) -> np.ndarray:
    """Return the filters that each convolution starts with. It may grow to twice as many.

    Layers are added until the maps are small. Each has a quarter of the pixels of the one before,
    so twice the filters cost it about the same.
    """
    depth = max(round(math.log2(max(image) / LAST_SIDE)), 2)
    return FIRST_FILTERS * 2 ** np.arange(depth)


def image_passes(n_rows: int, batch: int) -> int:
    """Return the passes over images."""
    for_steps = IMAGE_STEPS / math.ceil(n_rows / batch)
    return int(max(IMAGE_PASSES * (1000 / n_rows) ** 0.25, for_steps, 10))


def batch_size(n_rows: int) -> int:
    """Return the rows in one step."""
    return int(np.clip(2 ** round(math.log2(n_rows) / 2), 32, 128)) * batch_growth(n_rows)


def n_passes(n_rows: int, batch: int, work: int, grows: bool, table_work: int | None) -> int:
    """Return the passes of a network with so many multiply-adds a row, at its end and its start."""
    effort = 1 + grows
    steps = STEPS * effort * min(n_rows / 1000, 1) ** 0.5
    count = float(np.clip(steps / math.ceil(n_rows / batch), 40 * effort, 2000))
    # A wide network fits in fewer passes, and each costs more.
    count = min(count, max(2e11 / (work * n_rows), 20))
    if table_work is not None:
        count = min(count, max(TABLE_WORK / (table_work * n_rows), TABLE_PASSES))
    return int(count)


def learning_rate(network: Architecture, solver: str) -> float:
    """Return the first step size. Muon's steps do not grow with a layer's inputs."""
    if solver == "muon":
        return RATE
    return RATE * min(200 / max(min(rows, 1000) for rows, _ in network.shapes), 1)


def alpha(n_inputs: int, classifies: bool, solver: str) -> float:
    """Return the precision of the weights' prior.

    With more inputs, each weight needs to do less. A classifier's weights must also make its logits
    large, where a regressor's need only reach the target. Muon also decays the weights itself, but
    without any prior would widen an easy problem's margins without end.
    """
    return (
        (MUON_PRIOR if solver == "muon" else 1)
        * min(0.6 * n_inputs, 10.0)
        / (4 if classifies else 1)
    )


def input_lasso(n_cells: int, unexplained: float) -> float:
    """Return each input's penalty on a table of so many cells."""
    return INPUT_LASSO * min(n_cells / LASSO_CELLS, 1) ** 2 * max(NOISE_LASSO * unexplained, 1)
