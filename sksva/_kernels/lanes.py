"""A Numba type that holds float32 numbers in a vector register: 16 with AVX-512, and else 8.

The kernels' inner loops are a few dozen numbers long. LLVM can vectorise them unaided,
but its overlap checks and remainder loops then cost more than the arithmetic. Vector
instructions are LLVM's portable ones, so any processor can run them.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

# Numba keys its disk cache on the same list, which NUMBA_CPU_FEATURES overrides.
_CHOSEN = getattr(config, "CPU_FEATURES", None)
_FEATURES = get_host_cpu_features() if _CHOSEN is None else _CHOSEN
WIDTH = 16 if "+avx512f" in _FEATURES else 8
intrinsic: Any = extending.intrinsic  # its annotations do not describe calls from kernels
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FLAGS = ("contract",)


class Lanes(types.Type):
    """The Numba type."""


_LANES = Lanes("lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(_address(context, builder, signature, arguments), _VECTOR.as_pointer())


def _vector(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    """Return lanes as they are, and a scalar repeated in every lane."""
    if numba_type == _LANES:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return ``array[index : index + WIDTH]`` of a flat float32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, signature, arguments)
        return builder.load(pointer, align=4, typ=_VECTOR)

    return _LANES(array, index), generate


@intrinsic
def repeat(_: Any, array: Any, index: Any) -> Any:
    """Return a float32 array's element, by its flat index, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return _vector(context, builder, types.float32, builder.load(address))

    return _LANES(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Set ``array[index : index + WIDTH]`` of a flat float32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _pointer(context, builder, signature, arguments)
        builder.store(arguments[2], pointer, align=4)

    return types.void(array, index, value), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an array's element, by its flat index, into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            _pointer(context, builder, signature, arguments), cgutils.voidptr_t
        )
        options = [ir.IntType(32)(value) for value in (0, 3, 1)]  # to read, to keep, data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *options)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *options])

    return types.void(array, index), generate


@intrinsic
def zeros(_: Any) -> Any:
    """Return lanes of zeros."""
    return _LANES(), lambda *_: _VECTOR(None)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        start = ir.FloatType()(-0.0)
        return builder.call(reduce, [start, arguments[0]], fastmath=("reassoc",))

    return types.float32(value), generate


@intrinsic
def where_between(_: Any, low: Any, value: Any, high: Any, yes: Any, no: Any) -> Any:
    """Return ``yes`` in the lanes where ``low < value < high``, and ``no`` elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low, value, high, yes, no = (
            _vector(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)
        )
        inside = builder.and_(
            builder.fcmp_ordered("<", low, value), builder.fcmp_ordered("<", value, high)
        )
        return builder.select(inside, yes, no)

    return _LANES(low, value, high, yes, no), generate


def _define(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(signature.args, arguments, strict=True)
            operands = [_vector(context, builder, *pair) for pair in pairs]
            return getattr(builder, instruction)(*operands, flags=_FLAGS)

        return _LANES(left, right), generate

    for operation in operators:
        # Numba compares the annotations of an overload and its implementation.
        overload(operation)(
            lambda left, right: (
                (lambda left, right: apply(left, right)) if _LANES in (left, right) else None
            )
        )


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
