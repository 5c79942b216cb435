"""A dense matrix product for compiled code, on blocks that are already in the processor's cache.

BLAS packs both operands first, which for narrow or small blocks costs more than the product. Here a
tile of sums stays in registers while the operands are read where they lie.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from widemargin.numerics.jit import jit
from widemargin.numerics.prefetch import CACHE_LINE_BYTES, Intrinsic
from widemargin.numerics.vector_instructions import emit_broadcast, emit_multiply_add

Block: TypeAlias = NDArray[np.floating[Any]]


def vector_bytes() -> int:
    """Return the size of a SIMD vector.

    It reads the processor features that Numba compiles for, which are part of the key of cached
    code. NUMBA_CPU_FEATURES overrides them, and NUMBA_CPU_NAME alone does not.
    """
    features = config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    if "+avx512f" in features:
        return 64
    return 32 if "+avx" in features else 16


VECTOR_BYTES = vector_bytes()

_TILE_ROWS = 4
_MAX_TILE_VECTORS = 4 if VECTOR_BYTES == 64 else 3  # of 32 registers, or else of 16
_MAX_DEPTH = 96  # so that a strip of the right operand stays in the L1 cache


def padded(width: int, itemsize: int) -> int:
    """Return the width, rounded up to whole SIMD vectors."""
    return width + -width % (VECTOR_BYTES // itemsize)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an empty array aligned to a cache line. A load across two takes twice as long."""
    size = math.prod(shape)
    buffer = np.empty(size + 16, dtype)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[offset : offset + size].reshape(shape)


@jit
def add_product(left: Block, right: Block, out: Block, is_symmetric: bool) -> None:
    """Add left·right to ``out``: if the product is symmetric, at least its lower triangle.

    The left operand may have any layout. The others are in C order, with one `padded` width.
    """
    n_rows, depth = left.shape
    n_lanes = VECTOR_BYTES // out.itemsize
    for k in range(0, depth, _MAX_DEPTH):
        stop = min(k + _MAX_DEPTH, depth)
        for j in range(0, out.shape[1], _MAX_TILE_VECTORS * n_lanes):
            for i in range(j if is_symmetric else 0, n_rows, _TILE_ROWS):
                end = min(i + _TILE_ROWS, out.shape[1]) if is_symmetric else out.shape[1]
                n_vectors = min((end - j + n_lanes - 1) // n_lanes, _MAX_TILE_VECTORS)
                _add_tile(left, right, out, i, j, k, stop, n_vectors)


@intrinsic  # type: ignore[untyped-decorator]
def _add_tile(
    _: object,
    left: types.Array,
    right: types.Array,
    out: types.Array,
    i: types.Integer,
    j: types.Integer,
    start: types.Integer,
    stop: types.Integer,
    n_vectors: types.Integer,
) -> Intrinsic:
    """Add left[i:, start:stop]·right[start:stop, j:] to out[i:, j:], for one tile.

    Past the end of ``left``, its last row is repeated, and the same sums are stored again.
    """
    assert left.dtype == right.dtype == out.dtype
    assert right.layout == out.layout == "C"
    bits = out.dtype.bitwidth
    n_lanes = VECTOR_BYTES * 8 // bits

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        arrays = {
            name: (kind, context.make_array(kind)(context, builder, value))
            for name, kind, value in zip("LRO", (left, right, out), args, strict=False)
        }
        first_row, column, start, stop, n_vectors = args[3:]
        intp = cgutils.intp_t
        vector = ir.VectorType(context.get_value_type(out.dtype), n_lanes)

        def address(name: str, *index: ir.Value) -> ir.Value:
            return cgutils.get_item_pointer(context, builder, *arrays[name], index)

        def vectors(name: str, row: ir.Value, count: int) -> list[ir.Value]:
            first = builder.bitcast(address(name, row, column), vector.as_pointer())
            return [builder.gep(first, [intp(v)]) for v in range(count)]

        def load(pointers: list[ir.Value]) -> list[ir.Value]:
            return [builder.load(pointer, align=bits // 8) for pointer in pointers]

        n_rows, _ = cgutils.unpack_tuple(builder, arrays["L"][1].shape)
        last_row = builder.sub(n_rows, intp(1))
        rows = [builder.add(first_row, intp(r)) for r in range(_TILE_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", r, last_row), r, last_row) for r in rows]

        def emit_tile(count: int) -> None:
            targets = [vectors("O", row, count) for row in rows]
            tile = [[cgutils.alloca_once_value(builder, v) for v in load(each)] for each in targets]
            with cgutils.for_range_slice(builder, start, stop, intp(1)) as (k, _):
                right_vectors = load(vectors("R", k, count))
                for row, sums in zip(rows, tile, strict=True):
                    x = emit_broadcast(builder, vector, builder.load(address("L", row, k)))
                    for z, total in zip(right_vectors, sums, strict=True):
                        builder.store(emit_multiply_add(builder, x, z, builder.load(total)), total)
            for sums, pointers in zip(tile, targets, strict=True):
                for total, pointer in zip(sums, pointers, strict=True):
                    builder.store(builder.load(total), pointer, align=bits // 8)

        for count in range(1, _MAX_TILE_VECTORS + 1):
            with builder.if_then(builder.icmp_signed("==", n_vectors, intp(count))):
                emit_tile(count)
        return context.get_dummy_value()

    return types.void(left, right, out, *[types.intp] * 5), emit
