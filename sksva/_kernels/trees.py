"""The leaves that rows lie in: the twin of ``_terms.trees.Forest.formula``."""

import numpy as np

from .compile import kernel


@kernel
def find_leaves(
    inputs: np.ndarray,
    parents: np.ndarray,
    positions: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Turn zeros shaped (trees, rows) into leaves, given inputs shaped (inputs, rows)."""
    for tree in range(len(leaves)):
        current = leaves[tree]
        for split in range(len(parents)):
            parent, threshold = parents[split, tree], thresholds[split, tree]
            values = inputs[positions[split, tree]]
            for row in range(len(current)):
                moves = (current[row] == parent) & (values[row] > threshold)
                current[row] = np.int32(split + 1) if moves else current[row]
