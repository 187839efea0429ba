"""One forward and backward pass of a dense network: the twin of ``_network.passes``.

Activations are laid out (units, rows) above a row of ones, so that a layer with its
bias is one matrix product. ``problem`` is ``Objective.kernel_arguments``.
"""

from typing import Any

import numpy as np

from . import codes
from .callbacks import call_loss
from .compile import helper, kernel, with_views
from .lanes import transpose_four
from .memory import LINE, aligned_zeros, fetch_ahead, fetch_row
from .products import combine, compiled_panel_width, correlate, panel_width
from .special import ONE, TWO, ZERO, exp32, f32, uniform32

BLOCK = 128
CHUNK = 32  # lines of a panel. More would evict each other from the cache, being equally spaced.


@helper
def activate(code: int, values: np.ndarray, slopes: np.ndarray) -> None:
    """Apply an activation in place, and write its slopes."""
    if code == codes.RELU:
        for index in range(values.size):
            slope = ONE if values[index] > ZERO else ZERO
            slopes[index] = slope
            values[index] *= slope
    elif code == codes.SILU:
        # In one loop, each chain of operations would be too long for the processor to overlap.
        for index in range(values.size):
            slopes[index] = exp32(-values[index])
        for index in range(values.size):
            gate = ONE / (ONE + slopes[index])
            value = values[index] * gate
            slopes[index] = gate + value * (ONE - gate)
            values[index] = value
    elif code == codes.TANH:
        for index in range(values.size):
            value = TWO / (ONE + exp32(-TWO * values[index])) - ONE
            slopes[index] = ONE - value * value
            values[index] = value
    else:
        raise ValueError("The kernels have no activation with this code.")


@helper
def _drop(rate: float, key: Any, values: np.ndarray, slopes: np.ndarray) -> None:
    threshold, gain = f32(2 * rate - 1), f32(1 / (1 - rate))
    for index in range(values.size):
        factor = gain if uniform32(key, index) >= threshold else ZERO
        values[index] *= factor
        slopes[index] *= factor


@helper
def _gather(X: np.ndarray, rows: np.ndarray, panel: np.ndarray) -> None:
    """Set a panel to ``X[rows].T``, a cache line of it at a time."""
    (height, n), last = panel.shape, rows.size - 1
    for first in range(0, n, LINE):
        for position in range(first + LINE, min(first + 2 * LINE, rows.size)):
            fetch_row(X, rows[position], height)
        for chunk in range(0, height - 3, CHUNK):
            for at in range(first, first + LINE, 4):
                a, b = rows[min(at, last)] * height, rows[min(at + 1, last)] * height
                c, d = rows[min(at + 2, last)] * height, rows[min(at + 3, last)] * height
                for k in range(chunk, min(chunk + CHUNK, height - 3), 4):
                    transpose_four(X, (a + k, b + k, c + k, d + k), panel, k * n + at, n)
        for column in range(height - height % 4, height):
            for at in range(first, first + LINE):
                panel[column, at] = X[rows[min(at, last)], column]


def workspace(sizes: tuple[int, ...], n_target_columns: int, n_rows: int) -> np.ndarray:
    """Allocate activations, slopes, derivatives and targets for a batch."""
    length = max(sum(sizes) + len(sizes), n_target_columns + 1) * panel_width(n_rows)
    return aligned_zeros(4, length)


@with_views
def batch_gradient(
    problem: Any,
    weights: np.ndarray,
    rows: np.ndarray,
    factor: float,
    dropout: float,
    key: Any,
    work: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Return ``factor`` times the rows' summed loss, and write its gradient."""
    X, y, row_weight, sizes, activation, likelihood, constants = problem
    n, n_layers, n_targets = compiled_panel_width(rows.size), sizes.size - 1, y.shape[1]
    values, slopes, deltas = work[0], work[1], work[2]
    inputs = values[: sizes[0] * n].reshape(sizes[0], n)
    targets = work[3][: n_targets * n].reshape(n_targets, n)
    weight = work[3][n_targets * n : (n_targets + 1) * n]
    # The last row fills the panel, with no weight.
    for position in range(n):
        fetch_ahead(rows, position, y, row_weight)
        row = np.uint64(rows[min(position, rows.size - 1)])
        for column in range(n_targets):
            targets[column, position] = y[row, column]
        weight[position] = row_weight[row] * factor if position < rows.size else 0.0
    _gather(X, rows, inputs)

    at = offset = 0  # where this layer's inputs and weights start
    for layer in range(n_layers):
        height, width = sizes[layer] + 1, sizes[layer + 1]
        after = at + height * n
        values[after - n : after] = ONE
        below, result = values[at:after].reshape(height, n), values[after : after + width * n]
        combine(weights[offset:], 1, width, below, result.reshape(width, n))
        if layer < n_layers - 1:
            slope = slopes[after : after + width * n]
            activate(activation, result, slope)
            if dropout > 0:
                _drop(dropout, np.uint32(key + layer * 0x632BE5AB), result, slope)
        at, offset = after, offset + height * width

    width = sizes[n_layers]
    outputs = values[at : at + width * n].reshape(width, n)
    by_outputs = deltas[at : at + width * n].reshape(width, n)
    noise, by_noise = weights[offset:], gradient[offset:]
    loss = call_loss(likelihood, (constants, outputs, targets, weight, noise, by_outputs, by_noise))

    for layer in range(n_layers - 1, -1, -1):
        height, width = sizes[layer] + 1, sizes[layer + 1]
        before, start = at - height * n, offset - height * width
        delta = deltas[at : at + width * n].reshape(width, n)
        by_matrix = gradient[start:offset].reshape(height, width)
        correlate(values[before:at].reshape(height, n), delta, by_matrix)
        if layer > 0:
            earlier, slope = deltas[before : at - n], slopes[before : at - n]
            combine(weights[start:], width, 1, delta, earlier.reshape(height - 1, n))
            for index in range(earlier.size):
                earlier[index] *= slope[index]
        at, offset = before, start
    return loss


@kernel
def summed_gradient(
    problem: Any,
    weights: np.ndarray,
    rows: np.ndarray,
    factor: float,
    work: np.ndarray,
    part: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Do as ``batch_gradient`` for any number of rows, a cache-sized block at a time."""
    gradient[:] = ZERO
    loss = 0.0
    for start in range(0, rows.size, BLOCK):
        block = rows[start : start + BLOCK]
        loss += batch_gradient(problem, weights, block, factor, 0.0, np.uint32(0), work, part)
        for index in range(weights.size):
            gradient[index] += part[index]
    return loss
