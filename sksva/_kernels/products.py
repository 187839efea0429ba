"""The matrix products of a small network's pass.

For a small layer, a call to BLAS costs much more than its arithmetic, and gains less from a
second thread.

A panel is a float32 array with a line for each unit and a column for each row of a batch.
Its width is a multiple of ``TILE``. Each product keeps a block of its result in
registers. A block that would overhang the result repeats the last line.
"""

import numpy as np

from .compile import helper, inline
from .lanes import WIDTH, load, repeat, store, store_totals, total, zeros

TILE = 2 * WIDTH


def panel_width(n_rows: int) -> int:
    """Return the width of the panels that hold a batch."""
    return -(-n_rows // TILE) * TILE


compiled_panel_width = inline(panel_width)


@helper
def combine(
    weights: np.ndarray, by_line: int, by_term: int, terms: np.ndarray, out: np.ndarray
) -> None:
    """Set the panel ``out`` to ``matrix @ terms``.

    The matrix's element (line, term) is ``weights[line * by_line + term * by_term]``.
    """
    (n_terms, n), last = terms.shape, len(out) - 1
    for a in range(0, len(out), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for at in range(0, n, TILE):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = zeros()
            for term in range(n_terms):
                left, right = load(terms, term * n + at), load(terms, term * n + at + WIDTH)
                weight = repeat(weights, a * by_line + term * by_term)
                a0, a1 = a0 + weight * left, a1 + weight * right
                weight = repeat(weights, b * by_line + term * by_term)
                b0, b1 = b0 + weight * left, b1 + weight * right
                weight = repeat(weights, c * by_line + term * by_term)
                c0, c1 = c0 + weight * left, c1 + weight * right
                weight = repeat(weights, d * by_line + term * by_term)
                d0, d1 = d0 + weight * left, d1 + weight * right
            store(out, a * n + at, a0)
            store(out, a * n + at + WIDTH, a1)
            store(out, b * n + at, b0)
            store(out, b * n + at + WIDTH, b1)
            store(out, c * n + at, c0)
            store(out, c * n + at + WIDTH, c1)
            store(out, d * n + at, d0)
            store(out, d * n + at + WIDTH, d1)


@helper
def _correlate_few(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    width, n = right.shape
    for a in range(len(left)):
        for i in range(width):
            first = second = zeros()
            for at in range(0, n, TILE):
                first += load(left, a * n + at) * load(right, i * n + at)
                second += load(left, a * n + at + WIDTH) * load(right, i * n + at + WIDTH)
            out[a, i] = total(first + second)


@helper
def correlate(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Set ``out`` to ``left @ right.T``, for two panels."""
    (width, n), last = right.shape, len(left) - 1
    if width < 4:
        _correlate_few(left, right, out)
        return
    for a in range(0, len(left), 2):
        b = min(a + 1, last)
        for start in range(0, width, 4):
            i = min(start, width - 4)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zeros()
            for at in range(0, n, WIDTH):
                first, second = load(left, a * n + at), load(left, b * n + at)
                line = load(right, i * n + at)
                a0, b0 = a0 + line * first, b0 + line * second
                line = load(right, (i + 1) * n + at)
                a1, b1 = a1 + line * first, b1 + line * second
                line = load(right, (i + 2) * n + at)
                a2, b2 = a2 + line * first, b2 + line * second
                line = load(right, (i + 3) * n + at)
                a3, b3 = a3 + line * first, b3 + line * second
            store_totals(out, a * width + i, a0, a1, a2, a3)
            store_totals(out, b * width + i, b0, b1, b2, b3)
