"""Float32 `exp` and `log` as polynomials, because loops that call libm do not vectorise."""

from typing import Any

from numba import float32, int32
from numba.extending import intrinsic

from sklearn_tdsv.kernels.jit import helper

_LN2 = 0.6931471805599453
_SQRT_HALF_BITS = 0x3F3504F3
# Smaller exponentials are returned as 0: their products would be denormal, which is slow.
EXP_CUTOFF = -60.0


def _bitcast(source: Any, target: Any) -> Any:
    @intrinsic
    def cast(_typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), emit

    return cast


bits_of = _bitcast(float32, int32)
float_of = _bitcast(int32, float32)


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
