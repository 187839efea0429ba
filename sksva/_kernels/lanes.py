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
_VECTOR, _QUAD = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.FloatType(), 4)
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


def _picked(builder: Any, left: Any, right: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(places))(places))


def _quad_pointer(context: Any, builder: Any, numba_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(numba_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _QUAD.as_pointer())


@intrinsic
def store_totals(_: Any, array: Any, index: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Set ``array[index : index + 4]`` to four totals, in a third of the time of each alone."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        # Neighbours are added within groups of four lanes, where shuffles are cheapest.
        even = [at + k for at in range(0, WIDTH, 4) for k in (0, 2, WIDTH, WIDTH + 2)]

        def paired(left: Any, right: Any) -> Any:
            odd = _picked(builder, left, right, [place + 1 for place in even])
            return builder.fadd(_picked(builder, left, right, even), odd)

        sums = paired(paired(*arguments[2:4]), paired(*arguments[4:]))
        while (count := sums.type.count) > 4:
            halves = list(range(count // 2)), list(range(count // 2, count))
            sums = builder.fadd(*(_picked(builder, sums, sums, half) for half in halves))
        builder.store(sums, _quad_pointer(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, index, a, b, c, d), generate


@intrinsic
def transpose_four(_: Any, source: Any, starts: Any, target: Any, at: Any, stride: Any) -> Any:
    """Set ``target[at + i * stride + j] = source[starts[j] + i]``, flat, for i and j below 4."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, c, d = (
            builder.load(
                _quad_pointer(context, builder, source, arguments[0], start), align=4, typ=_QUAD
            )
            for start in cgutils.unpack_tuple(builder, arguments[1])
        )
        index = arguments[3]
        for zipped in ([0, 4, 1, 5], [2, 6, 3, 7]):
            left, right = _picked(builder, a, b, zipped), _picked(builder, c, d, zipped)
            for half in ([0, 1, 4, 5], [2, 3, 6, 7]):
                pointer = _quad_pointer(context, builder, target, arguments[2], index)
                builder.store(_picked(builder, left, right, half), pointer, align=4)
                index = builder.add(index, arguments[4])

    return types.void(source, starts, target, at, stride), generate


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
