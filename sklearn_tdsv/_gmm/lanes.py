"""A vector of 16 floats as a Numba value.

Rows here are short (20 states), and LLVM leaves loops that short mostly scalar.
With this type a kernel says what goes in a register; LLVM splits it to fit any CPU.
Arrays are C-contiguous float32, indexed as if flat, with rows padded to a multiple of `WIDTH`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)


def padded(length: int) -> int:
    """Round a row length up to whole vectors."""
    return -(-length // WIDTH) * WIDTH


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type = signature.args[0]
    if array_type.dtype != types.float32 or array_type.layout != "C":
        raise TypeError(f"Vectors need a C-contiguous float32 array, not {array_type}.")
    array = context.make_array(array_type)(context, builder, args[0])
    if context.enable_boundscheck:
        for index in (args[1], builder.add(args[1], args[1].type(WIDTH - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [args[1]]), _VECTOR.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, WIDTH)(order))


@intrinsic
def load(_typing: Any, array: Any, start: Any) -> Any:
    """Read ``array.flat[start : start + WIDTH]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4, typ=_VECTOR)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, start: Any, value: Any) -> Any:
    """Write ``array.flat[start : start + WIDTH]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def splat(_typing: Any, value: Any) -> Any:
    """Put one number in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], _INDEX(0))
        return _shuffle(builder, first, first, [0] * WIDTH)

    return _lanes(types.float32), emit


@intrinsic
def shift_in(_typing: Any, before: Any, value: Any) -> Any:
    """Move `value` up one lane; lane 0 takes the last lane of `before`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], list(range(WIDTH - 1, 2 * WIDTH - 1)))

    return _lanes(_lanes, _lanes), emit


def _lane_by_lane(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda _c, builder, _s, args: instruction(builder, *args)

    return apply


def _define_operator(symbol: Any, name: str) -> None:
    apply = _lane_by_lane(lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",)))

    @overload(symbol, jit_options={"no_cpython_wrapper": True, "forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures.
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


_define_operator(operator.add, "fadd")
_define_operator(operator.mul, "fmul")
maximum = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
