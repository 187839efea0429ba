"""Bulk prediction: the twins of ``forward``, of ``propagate``, and of a mixture's quantiles.

A row has a lane of its own throughout, so its result does not depend on the rows beside it.
"""

import math
from typing import Any

import numpy as np

from .compile import helper, inline, kernel, with_views
from .filtering import TINY, activate_moments
from .network import activate
from .products import combine
from .special import ONE, ZERO, clip

PANEL = 32  # rows: a multiple of the products' tile at any vector width
N_PIECES, KNEE = 4096, 4.0  # of a table of a cdf, which is cubic in z / (KNEE + |z|) along each
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))  # Taylor's series


@helper
def _write(values: np.ndarray, first_row: int, out: np.ndarray) -> None:
    for output in range(len(values)):
        for row in range(PANEL):
            out[output, first_row + row] = values[output, row]


@with_views
def _activated(code: int, values: np.ndarray, spare: np.ndarray) -> None:
    activate(code, values.reshape(-1), spare.reshape(-1))


@kernel
def exact_outputs(
    inputs: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    code: int,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the outputs of networks whose flat weights are the rows of ``weights``."""
    for network in range(len(weights)):
        for panel in range(len(inputs)):
            below, offset = inputs[panel], 0
            for layer in range(1, sizes.size):
                width, above = sizes[layer], work[layer % 2]
                combine(weights[network][offset:], 1, width, below, above[:width])
                offset += len(below) * width
                if layer < sizes.size - 1:
                    _activated(code, above[:width], work[2])
                    above[width][:] = ONE
                below = above[: width + 1]
            _write(below[: sizes[-1]], panel * PANEL, out[0, network])


@with_views
def _square(values: np.ndarray, out: np.ndarray) -> None:
    flat, squares = values.reshape(-1), out.reshape(-1)
    for index in range(flat.size):
        squares[index] = flat[index] * flat[index]


@with_views
def _scale(work: Any, width: int, gain: Any) -> None:
    """Turn the sums over inputs in ``work[3:6]`` into the units' means and variances."""
    flat = work.reshape(len(work), -1)
    mean, variance, spread = flat[3], flat[4], flat[5]
    for index in range(width * PANEL):
        mean[index] *= gain
        variance[index] = gain * gain * (variance[index] + spread[index]) + TINY


@with_views
def _next_inputs(work: Any, width: int, sign: bool) -> None:
    flat, count = work.reshape(len(work), -1), width * PANEL
    mean, variance, square = flat[0], flat[1], flat[2]
    activate_moments(flat[3], flat[4], None, np.uint64(0), np.uint64(count), sign)
    for index in range(count):
        mean[index], variance[index] = flat[3, index], flat[4, index]
        square[index] = flat[3, index] ** 2 + flat[4, index]
    for index in range(count, count + PANEL):
        mean[index], variance[index], square[index] = ONE, ZERO, ONE


@kernel
def output_moments(
    inputs: np.ndarray,
    sizes: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    squares: np.ndarray,
    gains: np.ndarray,
    sign: bool,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each member's output means and variances. ``squares`` are those of ``means``."""
    for panel in range(len(inputs)):
        _square(inputs[panel], work[6])
        for member in range(len(means)):
            at = 0
            for layer in range(sizes.size - 1):
                height, width = sizes[layer] + 1, sizes[layer + 1]
                if layer:
                    _next_inputs(work, height - 1, sign)
                m, v, square = means[member][at:], variances[member][at:], squares[member][at:]
                mean, second = (work[0], work[2]) if layer else (inputs[panel], work[6])
                combine(m, 1, width, mean[:height], work[3][:width])
                combine(v, 1, width, second[:height], work[4][:width])
                combine(square, 1, width, work[1][: height if layer else 0], work[5][:width])
                _scale(work, width, gains[layer])
                at += height * width
            _write(work[3][: sizes[-1]], panel * PANEL, out[0, member])
            _write(work[4][: sizes[-1]], panel * PANEL, out[1, member])


@kernel
def cosines(angles: np.ndarray) -> None:
    """Replace angles by their cosines. NumPy's are not vectorised in float64."""
    for index in range(angles.size):
        turns = angles[index] / (2 * math.pi)
        half = math.pi * (turns - np.rint(turns))
        series = 0.0
        for coefficient in _SINE:
            series = series * (half * half) + coefficient
        angles[index] = 1 - 2 * (half * series) ** 2


@inline
def _tabled(table: np.ndarray, z: float) -> tuple[float, float]:
    """Return a standard law's cdf and density."""
    inverse = 1 / (KNEE + abs(z))
    place = (z * inverse + 1) * (N_PIECES / 2)
    piece = np.uint64(min(place, N_PIECES - 1)) if place >= 0 else np.uint64(0)
    t, a, b, c = place - piece, table[piece, 1], table[piece, 2], table[piece, 3]
    slope = (a + t * (2 * b + 3 * t * c)) * (N_PIECES / 2 * KNEE) * inverse * inverse
    return table[piece, 0] + t * (a + t * (b + t * c)), slope


@kernel
def mixture_quantiles(
    centres: np.ndarray,
    precisions: np.ndarray,
    table: np.ndarray,
    level: float,
    standard: float,
    out: np.ndarray,
) -> None:
    """Solve for each row's quantile, given its components' centres and inverse widths.

    ``standard`` is the quantile of the law in ``table``. Newton's steps stay within a bracket.
    """
    n_components = centres.shape[1]
    for row in range(len(out)):
        low, high, middle, width, spread = np.inf, -np.inf, 0.0, 0.0, 0.0
        for k in range(n_components):
            point = centres[row, k] + standard / precisions[row, k]
            low, high = min(low, point), max(high, point)
            middle, width = middle + centres[row, k], width + 1 / precisions[row, k]
        middle, width = middle / n_components, width / n_components
        for k in range(n_components):
            spread += (centres[row, k] - middle) ** 2 / n_components
        x = clip(middle + standard * math.sqrt(width * width + spread), low, high)
        for _ in range(200):
            excess, density = -level * n_components, 0.0
            for k in range(n_components):
                below, slope = _tabled(table, (x - centres[row, k]) * precisions[row, k])
                excess, density = excess + below, density + slope * precisions[row, k]
            low, high = (x, high) if excess < 0 else (low, x)
            step = x - excess / density
            inside = low <= step <= high
            # Newton's next error is about the square of this one.
            if abs(excess) < 1e-5 * n_components * min(level, 1 - level) or not high > low:
                x = step if inside else x
                break
            x = step if inside else (low + high) / 2
        out[row] = x
