"""Software prefetch instructions. They are only hints, so an index out of bounds is harmless."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

# Importing widemargin.numerics.jit is what puts a file in the digest of compiled sources.
import widemargin.numerics.jit  # noqa: F401

Intrinsic: TypeAlias = tuple[Signature, Callable[..., ir.Value]]
"""What the definition of a Numba intrinsic returns: its signature and its code generator."""

CACHE_LINE_BYTES = 64

# The arguments of llvm.prefetch.
_READ = 0
_HIGH_LOCALITY = 3
_DATA_CACHE = 1


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: object, array: types.Array, index: types.Integer) -> Intrinsic:
    """Start loading ``array[index]``."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        emit_prefetch(builder, builder.gep(data, [args[1]]))
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_run(
    _: object, array: types.Array, start: types.Integer, count: types.Integer
) -> Intrinsic:
    """Start loading ``array[start : start + count]``."""
    step = CACHE_LINE_BYTES * 8 // array.dtype.bitwidth

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        first = args[1]
        stop = builder.add(builder.add(first, args[2]), first.type(step - 1))
        with cgutils.for_range_slice(builder, first, stop, first.type(step)) as (index, _):
            emit_prefetch(builder, builder.gep(data, [index]))
            body = builder.block
        _disable_unrolling(builder.module, body.terminator)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64), emit


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Emit a prefetch instruction, for use within an intrinsic."""
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    flags = map(cgutils.int32_t, (_READ, _HIGH_LOCALITY, _DATA_CACHE))
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *flags])


def _disable_unrolling(module: ir.Module, back_edge: ir.Instruction) -> None:
    """Keep LLVM from unrolling a loop 64 times, at more cost in branches than a short row takes."""
    option = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [option], name=str(len(module.metadata)))
    loop.operands = (loop, option)  # a loop's metadata node lists itself first
    back_edge.set_metadata("llvm.loop", loop)
