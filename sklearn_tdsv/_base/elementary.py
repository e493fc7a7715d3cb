"""Float32 `exp`, `log` and maximum in forms that vectorise, as calls to libm do not."""

from typing import Any

import numpy as np
from numba import float32, int32

from sklearn_tdsv._base.jit import helper

_LN2 = 0.6931471805599453
INT_MAX = 2**31 - 1
_SQRT_HALF_BITS = 0x3F3504F3
# Smaller exponentials are returned as 0: their products would be denormal, which is slow.
EXP_CUTOFF = -60.0


@helper
def bits_of(x: Any) -> Any:
    """Read the bits of a float32 as an integer."""
    return np.float32(x).view(np.int32)


@helper
def float_of(bits: Any) -> Any:
    """Undo `bits_of`."""
    return np.int32(bits).view(np.float32)


@helper
def exp(x: Any) -> Any:
    """Return e**x for x <= 80, to a few units in the last place."""
    in_octaves = (x if x > float32(EXP_CUTOFF) else float32(EXP_CUTOFF)) * float32(1 / _LN2)
    biased_exponent = int32(in_octaves + float32(127.5))
    r = (in_octaves - float32(int32(biased_exponent - 127))) * float32(_LN2)
    series = float32(1 / 120) + r * float32(1 / 720)
    series = float32(1 / 6) + r * (float32(1 / 24) + r * series)
    series = float32(1) + r * (float32(1) + r * (float32(0.5) + r * series))
    return series * float_of(biased_exponent << 23) if x > float32(EXP_CUTOFF) else float32(0)


@helper
def log(x: Any) -> Any:
    """Return ln(x) for a normal, positive x; about -88 for 0."""
    exponent = int32(int32(bits_of(x) - _SQRT_HALF_BITS) >> 23)
    mantissa = float_of(bits_of(x) - (exponent << 23))  # in [sqrt(1/2), sqrt(2))
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    z = s * s
    series = float32(2) + z * (float32(2 / 3) + z * (float32(2 / 5) + z * float32(2 / 7)))
    return s * series + float32(exponent) * float32(_LN2)


@helper
def largest(row: np.ndarray) -> float:
    """Return the maximum of a float32 row."""
    # Integer maxima vectorise on every CPU. The map to integers keeps order and is its own inverse.
    best = int32(-INT_MAX)
    for c in range(len(row)):
        bits = bits_of(row[c])
        best = max(best, int32(bits ^ ((bits >> 31) & INT_MAX)))
    return float_of(best ^ ((best >> 31) & INT_MAX))
