"""How a kernel calls a likelihood: by the address of a function that is compiled apart.

So one compiled kernel serves every likelihood, and a fit compiles only those that it uses.

A loss takes (constants, outputs, y, weight, noise, slopes, noise slopes), where the three
matrices have a column per row of data. It returns the weighted sum, and writes the last two.

A tilt takes (constants, one row's y, share, noise belief, ends, draws, nodes, samples). ``ends``
has a column per output: rows 0 and 1 hold m and v, and rows 2 and 3 receive g = d ln Z / dm and
c = g**2 - 2 d ln Z / dv. It returns ln Z, and moves the belief by ``share`` of its update. The
last two are scratch space.
"""

from typing import Any

from llvmlite import ir
from numba import float32, float64, types

from .lanes import intrinsic

_VECTOR, _MATRIX, _DOUBLES = float32[::1], float32[:, ::1], float64[:, ::1]
_ROW = types.Array(float32, 1, "C", readonly=True)
LOSS = float64(_DOUBLES, _MATRIX, _MATRIX, _VECTOR, _VECTOR, _MATRIX, _VECTOR)
TILT = float64(_DOUBLES, _ROW, float64, _DOUBLES, _DOUBLES, _MATRIX, _DOUBLES, _MATRIX)


def _caller(callee: Any) -> Any:
    @intrinsic
    def call(_: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # A cast fails to compile if an argument has the wrong type.
            cast = [
                context.cast(builder, builder.extract_value(values[1], number), given, wanted)
                for number, (given, wanted) in enumerate(zip(arguments, callee.args, strict=True))
            ]
            kind = ir.FunctionType(ir.DoubleType(), [value.type for value in cast])
            return builder.call(builder.inttoptr(values[0], kind.as_pointer()), cast)

        return float64(address, arguments), generate

    return call


call_loss, call_tilt = _caller(LOSS), _caller(TILT)
