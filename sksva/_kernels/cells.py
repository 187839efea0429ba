"""The cells that rows lie in, and their weights: the twins of ``_direct.cells``' formulas."""

import numpy as np

from .compile import kernel

BLOCK = 64  # rows, along which the loop is vectorised


@kernel
def cell_codes(
    blocks: np.ndarray,
    positions: np.ndarray,
    thresholds: np.ndarray,
    steps: np.ndarray,
    depths: np.ndarray,
    salts: np.ndarray,
    sums: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Write codes (blocks, scales, grids, rows), given inputs laid out (blocks, inputs, rows)."""
    for block in range(len(blocks)):
        for grid in range(positions.shape[1]):
            sums[:] = 0.0
            for scale in range(len(depths)):
                for cut in range(depths[scale - 1] if scale else 0, depths[scale]):
                    values = blocks[block, positions[cut, grid]]
                    threshold, step = thresholds[cut, grid], float(steps[cut, grid])
                    for row in range(BLOCK):
                        sums[row] += step if values[row] > threshold else 0.0
                for row in range(BLOCK):
                    codes[block, scale, grid, row] = sums[row] + salts[scale, grid]


@kernel
def cell_sums(codes: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    """Add each row's entries to sums (blocks, targets, rows). The table's width is a power of 2."""
    mask = table.shape[1] - 1
    for block in range(len(codes)):
        for target in range(len(table)):
            for cell in range(codes.shape[1]):
                for row in range(BLOCK):
                    sums[block, target, row] += table[target, int(codes[block, cell, row]) & mask]
