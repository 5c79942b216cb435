"""A dense matrix product whose right side is packed once, and then used many times.

A kernel machine multiplies a few rows at a time by all the others. BLAS would repack all the others
on every call, which costs as much as the product itself. The scheme is otherwise that of Goto and
van de Geijn (2008): the right side is cut into panels, one row a lane, and a small block of sums
stays in vector registers while one panel streams past.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

from widemargin.kernels.functions import Reals
from widemargin.numerics.jit import jit
from widemargin.numerics.prefetch import hint
from widemargin.numerics.threads import ThreadPool

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# The sums take 24 of 32 registers, or 12 of the 16 that AVX has.
_VECTOR_BYTES, _VECTORS = (
    (64, 4) if "+avx512f" in _FEATURES else (32, 2) if "+avx" in _FEATURES else (16, 4)
)
_HEIGHT = 6
_DEPTH = 1024  # columns at a time, so that a panel stays in the second-level cache

ALIGNMENT = 64
"""A run of the right side may begin at any multiple of this."""


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Reals:
    """Return an array that begins on a cache line. A vector across two takes twice as long."""
    size = math.prod(shape)
    space = np.empty(size + 16, dtype)
    skip = -space.ctypes.data % 64 // space.itemsize
    return space[skip : skip + size].reshape(shape)


def pack(matrix: Reals, pool: ThreadPool) -> Reals:
    """Return panels[p, k, lane] = matrix[p·lanes + lane, k]."""
    (height, width), lanes = matrix.shape, _VECTORS * _VECTOR_BYTES // matrix.itemsize
    panels = aligned_empty((-(-height // lanes), width, lanes), matrix.dtype)
    panels[-1:] = 0

    def job(share: slice) -> None:
        _transpose(matrix[share.start * lanes : share.stop * lanes], panels[share])

    pool.run(job, len(panels), 2 * panels.size)
    return panels


def multiply(left: Reals, panels: Reals, first: int, block: Reals) -> None:
    """Write the dot products of the left rows with the packed rows from ``first`` on."""
    lanes = panels.shape[2]
    _multiply(left, panels[first // lanes :], block, np.empty((_HEIGHT, lanes), block.dtype))


@jit
def _transpose(matrix: Reals, panels: Reals) -> None:
    """Move 16 columns at a time: they share a cache line in each row."""
    lanes = panels.shape[2]
    for i in range(0, len(matrix), lanes):
        rows, panel = matrix[i : i + lanes], panels[i // lanes]
        for k in range(0, matrix.shape[1], 16):
            lines = panel[k : k + 16]
            for lane in range(len(rows)):
                values = rows[lane, k : k + 16]
                for offset in range(len(values)):
                    lines[offset, lane] = values[offset]


@jit
def _multiply(left: Reals, panels: Reals, block: Reals, edge: Reals) -> None:
    (height, width), lanes = block.shape, panels.shape[2]
    for k in range(0, left.shape[1], _DEPTH):
        for j in range(0, width, lanes):
            panel = panels[j // lanes, k : k + _DEPTH]
            for i in range(0, height, _HEIGHT):
                is_inside = k == 0 and i + _HEIGHT <= height and j + lanes <= width
                sums, top, start = (block, i, j) if is_inside else (edge, 0, 0)
                _multiply_in_registers(left, i, k, panel, sums, top, start)
                for r in range(0 if is_inside else min(_HEIGHT, height - i)):
                    line, more = block[i + r, j : j + lanes], edge[r]
                    for lane in range(len(line)):
                        line[lane] = line[lane] + more[lane] if k else more[lane]


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_in_registers(
    _: Any, left: Any, i: Any, k: Any, panel: Any, sums: Any, top: Any, start: Any
) -> Any:
    """Set sums[top:, start:] to left[i:, k:] @ panel, for `_HEIGHT` rows. The last may repeat."""
    bits = left.dtype.bitwidth
    count = _VECTOR_BYTES * 8 // bits

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(left.dtype), count)
        kind = ir.FunctionType(vector, [vector] * 3)
        fused = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.fmuladd.v{count}f{bits}"
        )
        number = cgutils.intp_t

        def open_matrix(position: int) -> tuple[Any, Any]:
            """Return an argument's height, and a function from a row and column to an address."""
            array = context.make_array(signature.args[position])(
                context, builder, arguments[position]
            )
            height, width = cgutils.unpack_tuple(builder, array.shape)
            return height, lambda r, c: builder.gep(
                array.data, [builder.add(builder.mul(r, width), c)]
            )

        def vectors(address: Any) -> list[Any]:
            run = builder.bitcast(address, vector.as_pointer())
            return [builder.gep(run, [number(v)]) for v in range(_VECTORS)]

        def spread(value: Any) -> Any:
            lone = builder.insert_element(vector(None), value, cgutils.int32_t(0))
            return builder.shuffle_vector(lone, lone, ir.VectorType(cgutils.int32_t, count)(None))

        (height, in_left), (depth, in_panel), (_, in_sums) = map(open_matrix, (0, 3, 4))
        last = builder.sub(height, number(1))
        rows = [builder.add(arguments[1], number(r)) for r in range(_HEIGHT)]
        rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        sources = [in_left(row, arguments[2]) for row in rows]
        totals = [
            [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_VECTORS)]
            for _ in rows
        ]
        # Successive calls each fetch a different part of the panel that comes next in memory.
        part = builder.urem(builder.udiv(arguments[1], number(_HEIGHT)), number(_VECTORS))
        with cgutils.for_range(builder, depth) as loop:
            hint(
                builder, in_panel(builder.add(depth, loop.index), builder.mul(part, number(count)))
            )
            line = [
                builder.load(at, align=bits // 8) for at in vectors(in_panel(loop.index, number(0)))
            ]
            for source, registers in zip(sources, totals, strict=True):
                x = spread(builder.load(builder.gep(source, [loop.index])))
                for z, total in zip(line, registers, strict=True):
                    builder.store(builder.call(fused, [x, z, builder.load(total)]), total)
        for r, registers in enumerate(totals):
            targets = vectors(in_sums(builder.add(arguments[5], number(r)), arguments[6]))
            for at, total in zip(targets, registers, strict=True):
                builder.store(builder.load(total), at, align=bits // 8)
        return context.get_dummy_value()

    assert left.layout == panel.layout == sums.layout == "C"
    return types.void(left, types.intp, types.intp, panel, sums, types.intp, types.intp), emit
