"""Scalar functions. The float32 ones have no branches or calls, so loops vectorise."""

import math
from typing import Any

import numpy as np

from .compile import helper, inline

f32 = np.float32
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)


@inline
def clip(x: Any, low: Any, high: Any) -> Any:
    """Clip a number, and let NaN through."""
    x = low if x < low else x
    return high if x > high else x


@inline
def exp32(x: Any) -> Any:
    """Return exp(x) to about 1e-6, as 2**k times a Taylor polynomial of the rest."""
    x = clip(x, f32(-40), f32(40))
    power = np.floor(x * f32(1.442695041) + HALF)
    r = x - power * f32(0.6931471806)
    square, series = r * r, f32(1 / 24) + r * f32(1 / 120)
    series = HALF + r * f32(1 / 6) + square * (series + square * f32(1 / 720))
    series = ONE + r + square * series
    return series * np.int32((np.int32(power) + 127) << 23).view(np.float32)


@inline
def normal_tail32(x: Any) -> tuple[Any, Any]:
    """Return phi(x) and Phi(-|x|), by formula 26.2.17 of Abramowitz and Stegun."""
    size = abs(x)
    # Exact zeros in the far tail keep slow subnormal numbers out of later products.
    density = ZERO if size > f32(6) else f32(0.3989422804) * exp32(-HALF * x * x)
    t = ONE / (ONE + f32(0.2316419) * size)
    series = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    return density, density * t * (f32(0.31938153) + t * (f32(-0.356563782) + t * series))


@inline
def uniform32(key: Any, index: Any) -> Any:
    """Return a uniform number in [-1, 1), by hashing a counter as MurmurHash3 ends."""
    u32 = np.uint32
    bits = u32(key + u32(index) * u32(0x9E3779B9))
    bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x85EBCA6B))
    bits = u32(u32(bits ^ (bits >> u32(13))) * u32(0xC2B2AE35))
    return f32(np.int32(bits ^ (bits >> u32(16)))) * f32(2.0**-31)


@helper
def digamma(x: float) -> float:
    """Return the digamma function, by recurrence and then its asymptotic series."""
    shift = 0.0
    while x < 8.0:
        shift -= 1.0 / x
        x += 1.0
    r = 1.0 / (x * x)
    return shift + math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r / 252))


@helper
def log_normal_cdf(x: float) -> float:
    """Return ln Phi(x), with the asymptotic series where erfc would underflow."""
    if x > -30.0:
        return math.log(0.5 * math.erfc(-x / math.sqrt(2.0)))
    r = 1.0 / (x * x)
    return -0.5 * x * x + math.log((1 - r + 3 * r * r) / (-x * math.sqrt(2 * math.pi)))
