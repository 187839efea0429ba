"""The cells that rows lie in, and their weights: the twins of ``_direct.cells``' formulas."""

from typing import Any

import numpy as np

from .compile import inline, kernel

BLOCK = 64  # rows, along which the loop is vectorised


@inline
def _cut(inputs: np.ndarray, tables: Any, cut: int, last: int, grid: int) -> Any:
    positions, thresholds, steps = tables
    at = min(cut, last), grid
    return inputs[positions[at]], thresholds[at], float(steps[at] * (cut <= last))


@inline
def _step(cut: Any, row: int) -> float:
    return cut[2] if cut[0][row] > cut[1] else 0.0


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
    tables = positions, thresholds, steps
    for block in range(len(blocks)):
        for grid in range(positions.shape[1]):
            sums[:] = 0.0
            for scale in range(len(depths)):
                last = depths[scale] - 1
                # Four cuts share each visit to the sums. One that overhangs adds nothing.
                for cut in range(depths[scale - 1] if scale else 0, last + 1, 4):
                    a = _cut(blocks[block], tables, cut, last, grid)
                    b = _cut(blocks[block], tables, cut + 1, last, grid)
                    c = _cut(blocks[block], tables, cut + 2, last, grid)
                    d = _cut(blocks[block], tables, cut + 3, last, grid)
                    for row in range(BLOCK):
                        sums[row] += _step(a, row) + _step(b, row) + _step(c, row) + _step(d, row)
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
                    slot = np.uint64(int(codes[block, cell, row]) & mask)
                    sums[block, target, row] += table[target, slot]


@kernel
def number_cells(
    codes: np.ndarray, slots: np.ndarray, distinct: np.ndarray, places: np.ndarray
) -> int:
    """List the distinct codes (grids, rows), write each code's place there, and return the count.

    ``slots`` is a hash table of -1. Its length is a power of 2, and more than the rows.
    """
    count, mask = 0, len(slots) - 1
    for grid in range(len(codes)):
        first = count  # a lower place is left over from another grid
        for row in range(codes.shape[1]):
            code = codes[grid, row]
            slot = int(code) & mask
            while slots[slot] >= first and distinct[slots[slot]] != code:
                slot = (slot + 1) & mask
            if slots[slot] < first:
                slots[slot], distinct[count] = count, code
                count += 1
            places[grid, row] = slots[slot]
    return count
