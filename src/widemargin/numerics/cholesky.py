"""The Cholesky factorisation in compiled code, by SciPy's LAPACK and BLAS.

Matrices are float64 and in C order. Of a symmetric one, only the lower triangle is used, which
Fortran sees as the upper.
"""

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import get_cython_function_address, intrinsic

from widemargin.core.types import Floats, Integers
from widemargin.numerics.jit import inline
from widemargin.numerics.prefetch import Intrinsic

_MIN_JITTER = 1e-14
_MAX_JITTER = 1e5

_UPPER = ord("U")
_TRANSPOSED = ord("T")
_NOT_TRANSPOSED = ord("N")
_NOT_UNIT = ord("N")

# Compiled code finds a routine by name, since an address would keep it out of the cache.
for _library, _name in [("lapack", "dpotrf"), ("blas", "dtrsv")]:
    _address = get_cython_function_address(f"scipy.linalg.cython_{_library}", _name)
    binding.add_symbol(f"widemargin_{_name}", _address)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _call(_: object, name: types.StringLiteral, arguments: types.BaseTuple) -> Intrinsic:
    """Call a Fortran routine, and return its last argument, which LAPACK sets to a status.

    Each argument goes by reference. An integer, or the code of a character, goes as 32 bits.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, args[1]), strict=True):
            if isinstance(kind, types.Array):
                pointers.append(context.make_array(kind)(context, builder, value).data)
            else:
                scalar = context.cast(builder, value, kind, types.int32)
                pointers.append(cgutils.alloca_once_value(builder, scalar))
        routine = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers)),
            f"widemargin_{name.literal_value}",
        )
        builder.call(routine, [builder.bitcast(each, cgutils.voidptr_t) for each in pointers])
        return builder.load(pointers[-1])

    return types.int32(name, arguments), emit


@inline
def factorise(matrix: Floats, indices: Integers, ridge: float, factor: Floats) -> bool:
    """Write the factor of matrix[indices, indices] + ridge·I to the start of ``factor``.

    Beside huge collinear features the ridge can be lost to rounding. A slightly larger diagonal
    then still gives a descent direction. Return False if even a much larger one fails.
    """
    jitter = 0.0
    while jitter < _MAX_JITTER:
        for k in range(len(indices)):
            for earlier in range(k + 1):
                factor[k, earlier] = matrix[np.uint64(indices[k]), np.uint64(indices[earlier])]
            factor[k, k] = (abs(factor[k, k]) + ridge) * (1.0 + jitter)
        if _call("dpotrf", (_UPPER, len(indices), factor, len(factor), 0)) == 0:
            return True
        jitter = max(_MIN_JITTER, 100.0 * jitter)
    return False


@inline
def solve(factor: Floats, size: int, vector: Floats) -> None:
    """Multiply the start of the vector by the inverse of the matrix that was factorised."""
    for transposition in (_TRANSPOSED, _NOT_TRANSPOSED):
        _call("dtrsv", (_UPPER, transposition, _NOT_UNIT, size, factor, len(factor), vector, 1))


@inline
def delete(factor: Floats, size: int, index: int, cosines: Floats, sines: Floats) -> None:
    """Make this the factor of the matrix without one row and column, by Givens rotations."""
    for k in range(index, size - 1):
        for j in range(index):
            factor[k, j] = factor[k + 1, j]
        carried = factor[k + 1, index]
        for j in range(index, k):
            following = factor[k + 1, j + 1]
            factor[k, j] = cosines[j] * carried + sines[j] * following
            carried = cosines[j] * following - sines[j] * carried
        factor[k, k] = math.hypot(carried, factor[k + 1, k + 1])
        cosines[k] = carried / factor[k, k]
        sines[k] = factor[k + 1, k + 1] / factor[k, k]
