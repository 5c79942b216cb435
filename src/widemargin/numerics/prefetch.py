"""Ask the processor for memory before it is needed. These are hints: no index makes them fail."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Importing widemargin.numerics.jit is what puts a file in the digest of compiled sources.
import widemargin.numerics.jit  # noqa: F401

_CACHE_LINE = 64
_READ, _KEEP_CLOSE, _DATA = 0, 3, 1  # the arguments of llvm.prefetch


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading ``array[index]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        hint(builder, builder.gep(data, [arguments[1]]))
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_run(_: Any, array: Any, start: Any, count: Any) -> Any:
    """Start loading ``array[start : start + count]``."""
    step = _CACHE_LINE * 8 // array.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        first = arguments[1]
        stop = builder.add(builder.add(first, arguments[2]), first.type(step - 1))
        with cgutils.for_range_slice(builder, first, stop, first.type(step)) as (index, _):
            hint(builder, builder.gep(data, [index]))
            body = builder.block
        _forbid_unrolling(builder.module, body.terminator)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64), emit


def hint(builder: Any, address: Any) -> None:
    """Emit a prefetch, for use within another intrinsic."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    manner = map(cgutils.int32_t, (_READ, _KEEP_CLOSE, _DATA))
    builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), *manner])


def _forbid_unrolling(module: Any, back_edge: Any) -> None:
    """LLVM would unroll 64 times, and the mispredicted branches cost more than a short row does."""
    option = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [option], name=str(len(module.metadata)))
    loop.operands = (loop, option)  # a loop's node names itself first
    back_edge.set_metadata("llvm.loop", loop)
