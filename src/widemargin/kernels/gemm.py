"""A dense matrix product (GEMM) whose right operand is packed once and then used many times.

A kernel SVM multiplies a few rows at a time by all the others. BLAS would repack all the others on
every call, which costs as much as the product itself. The scheme is otherwise that of Goto and
van de Geijn (2008): the right operand is packed into panels, with one of its rows in each SIMD
lane, and a micro-kernel keeps a small tile of sums in registers while it reads through one panel.
"""

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from widemargin.kernels.functions import Reals
from widemargin.numerics.jit import jit
from widemargin.numerics.prefetch import Intrinsic, emit_prefetch
from widemargin.numerics.threads import ThreadPool
from widemargin.numerics.tiles import VECTOR_BYTES, aligned_empty
from widemargin.numerics.vector_instructions import emit_broadcast, emit_multiply_add

_TILE_VECTORS = 2 if VECTOR_BYTES == 32 else 4  # the tile takes 12 of 16 registers, or 24 of 32
_TILE_ROWS = 6
_PANEL_DEPTH = 1024  # features at a time, so that a panel stays in the L2 cache

ALIGNMENT = 64
"""A product may start at any row of the right operand that is a multiple of this."""


def pack(matrix: Reals, pool: ThreadPool) -> Reals:
    """Return the packed right operand: panels[p, k, lane] = matrix[p·n_lanes + lane, k]."""
    n_samples, n_features = matrix.shape
    n_lanes = _TILE_VECTORS * VECTOR_BYTES // matrix.itemsize
    panels = aligned_empty((math.ceil(n_samples / n_lanes), n_features, n_lanes), matrix.dtype)
    panels[-1:] = 0

    def pack_chunk(chunk: slice) -> None:
        _transpose(matrix[chunk.start * n_lanes : chunk.stop * n_lanes], panels[chunk])

    pool.run(pack_chunk, len(panels), 2 * panels.size)
    return panels


def multiply(
    left: Reals, panels: Reals, first: int, out: Reals, *, is_triangular: bool = False
) -> None:
    """Write the dot products of the left rows with the packed rows from ``first`` on.

    If the packed matrix is lower triangular, the zeros above its diagonal can be skipped.
    """
    n_lanes = panels.shape[2]
    scratch = np.empty((_TILE_ROWS, n_lanes), out.dtype)
    bandwidth = first if is_triangular else left.shape[1]
    _multiply(left, panels[first // n_lanes :], bandwidth, out, scratch)


@jit
def _transpose(matrix: Reals, panels: Reals) -> None:
    """Copy rows into lanes, 16 features at a time since those share a cache line."""
    n_lanes = panels.shape[2]
    for i in range(0, len(matrix), n_lanes):
        rows = matrix[i : i + n_lanes]
        panel = panels[i // n_lanes]
        for k in range(0, matrix.shape[1], 16):
            target = panel[k : k + 16]
            for lane in range(len(rows)):
                values = rows[lane, k : k + 16]
                for offset in range(len(values)):
                    target[offset, lane] = values[offset]


@jit
def _multiply(left: Reals, panels: Reals, bandwidth: int, out: Reals, scratch: Reals) -> None:
    """Packed row j is zero beyond feature j + ``bandwidth``.

    A tile goes through ``scratch`` if it overhangs ``out``, or adds to earlier features.
    """
    n_rows, n_columns = out.shape
    n_lanes = panels.shape[2]
    for k in range(0, left.shape[1], _PANEL_DEPTH):
        for j in range(0, n_columns, n_lanes):
            panel = panels[j // n_lanes, k : min(k + _PANEL_DEPTH, j + n_lanes + bandwidth)]
            if not len(panel):
                continue
            for i in range(0, n_rows, _TILE_ROWS):
                is_direct = k == 0 and i + _TILE_ROWS <= n_rows and j + n_lanes <= n_columns
                target, target_row, target_column = (out, i, j) if is_direct else (scratch, 0, 0)
                _micro_kernel(left, i, k, panel, target, target_row, target_column)
                if is_direct:
                    continue
                for r in range(min(_TILE_ROWS, n_rows - i)):
                    row = out[i + r, j : j + n_lanes]
                    sums = scratch[r]
                    for lane in range(len(row)):
                        row[lane] = row[lane] + sums[lane] if k else sums[lane]


class _IrMatrix:
    """A C-ordered matrix that is an argument of an intrinsic."""

    def __init__(
        self, context: BaseContext, builder: ir.IRBuilder, array_type: types.Array, value: ir.Value
    ) -> None:
        array = context.make_array(array_type)(context, builder, value)
        self._builder = builder
        self._data = array.data
        self.n_rows, self._n_columns = cgutils.unpack_tuple(builder, array.shape)

    def address(self, row: ir.Value, column: ir.Value) -> ir.Value:
        offset = self._builder.add(self._builder.mul(row, self._n_columns), column)
        return self._builder.gep(self._data, [offset])


@intrinsic  # type: ignore[untyped-decorator]
def _micro_kernel(
    _: object,
    left: types.Array,
    i: types.Integer,
    k: types.Integer,
    panel: types.Array,
    out: types.Array,
    out_row: types.Integer,
    out_column: types.Integer,
) -> Intrinsic:
    """Set out[out_row:, out_column:] to left[i:, k:] @ panel, for `_TILE_ROWS` rows.

    Past the end of ``left``, its last row is repeated.
    """
    assert left.layout == panel.layout == out.layout == "C"
    bits = left.dtype.bitwidth
    vector_length = VECTOR_BYTES * 8 // bits

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        left_value, first_row, first_feature, panel_value, out_value, out_row, out_column = args
        left_matrix = _IrMatrix(context, builder, left, left_value)
        panel_matrix = _IrMatrix(context, builder, panel, panel_value)
        out_matrix = _IrMatrix(context, builder, out, out_value)
        intp = cgutils.intp_t
        vector = ir.VectorType(context.get_value_type(left.dtype), vector_length)

        def vector_addresses(address: ir.Value) -> list[ir.Value]:
            first = builder.bitcast(address, vector.as_pointer())
            return [builder.gep(first, [intp(v)]) for v in range(_TILE_VECTORS)]

        last_row = builder.sub(left_matrix.n_rows, intp(1))
        left_rows = []
        for r in range(_TILE_ROWS):
            row = builder.add(first_row, intp(r))
            row = builder.select(builder.icmp_signed("<", row, last_row), row, last_row)
            left_rows.append(left_matrix.address(row, first_feature))
        tile = [
            [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_TILE_VECTORS)]
            for _ in range(_TILE_ROWS)
        ]

        # Successive calls each prefetch a different vector of the panel that is next in memory.
        next_vector = builder.urem(builder.udiv(first_row, intp(_TILE_ROWS)), intp(_TILE_VECTORS))
        next_lane = builder.mul(next_vector, intp(vector_length))
        depth = panel_matrix.n_rows
        with cgutils.for_range(builder, depth) as loop:
            emit_prefetch(builder, panel_matrix.address(builder.add(depth, loop.index), next_lane))
            addresses = vector_addresses(panel_matrix.address(loop.index, intp(0)))
            right_vectors = [builder.load(address, align=bits // 8) for address in addresses]
            for left_row, sums in zip(left_rows, tile, strict=True):
                value = builder.load(builder.gep(left_row, [loop.index]))
                x = emit_broadcast(builder, vector, value)
                for z, total in zip(right_vectors, sums, strict=True):
                    builder.store(emit_multiply_add(builder, x, z, builder.load(total)), total)

        for r, sums in enumerate(tile):
            start = out_matrix.address(builder.add(out_row, intp(r)), out_column)
            for address, total in zip(vector_addresses(start), sums, strict=True):
                builder.store(builder.load(total), address, align=bits // 8)
        return context.get_dummy_value()

    return types.void(left, types.intp, types.intp, panel, out, types.intp, types.intp), emit
