"""The cells that rows lie in: the twin of ``_direct.cells.Grids.formula``."""

import numpy as np

from .compile import kernel


@kernel
def cell_codes(
    x: np.ndarray,
    positions: np.ndarray,
    thresholds: np.ndarray,
    steps: np.ndarray,
    depths: np.ndarray,
    salts: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Write each row's code for each scale and grid."""
    n_grids = positions.shape[1]
    for row in range(len(x)):
        for scale in range(len(depths)):
            for grid in range(n_grids):
                before = codes[row, scale - 1, grid] - salts[scale - 1, grid] if scale else 0.0
                codes[row, scale, grid] = before + salts[scale, grid]
            for cut in range(depths[scale - 1] if scale else 0, depths[scale]):
                for grid in range(n_grids):
                    is_above = x[row, np.uint64(positions[cut, grid])] > thresholds[cut, grid]
                    codes[row, scale, grid] += steps[cut, grid] * is_above
