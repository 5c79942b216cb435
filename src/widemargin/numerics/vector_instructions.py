"""SIMD instructions for intrinsics. Numba itself vectorises only long loops."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

# Importing widemargin.numerics.jit is what puts a file in the digest of compiled sources.
import widemargin.numerics.jit  # noqa: F401
from widemargin.numerics.prefetch import Intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def add_quadratics(
    _: object,
    out: types.Array,
    row: types.Integer,
    column: types.Integer,
    x: types.Float,
    linear: types.UniTuple,
    quadratic: types.UniTuple,
) -> Intrinsic:
    """Add x·linear[k] + x²·quadratic[k] to out[row, column + k], for each k of the tuples."""
    assert out.layout == "C"
    assert out.dtype == linear.dtype == types.float64
    vector = ir.VectorType(ir.DoubleType(), len(linear))

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        array, row, column, x, *coefficients = args
        xs = emit_broadcast(builder, vector, x)
        linear, quadratic = (_pack(builder, vector, values) for values in coefficients)
        struct = context.make_array(out)(context, builder, array)
        first = cgutils.get_item_pointer(context, builder, out, struct, [row, column])
        address = builder.bitcast(first, vector.as_pointer())
        slopes = emit_multiply_add(builder, xs, quadratic, linear)
        sums = emit_multiply_add(builder, xs, slopes, builder.load(address, align=8))
        builder.store(sums, address, align=8)
        return context.get_dummy_value()

    return types.void(out, types.intp, types.intp, types.float64, linear, linear), emit


def emit_multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    """Emit a·b + c for vectors, which is fused where the processor can."""
    vector = a.type
    name = f"llvm.fmuladd.v{vector.count}{vector.element.intrinsic_name}"
    function_type = ir.FunctionType(vector, [vector] * 3)
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, [a, b, c])


def emit_broadcast(builder: ir.IRBuilder, vector: ir.VectorType, value: ir.Value) -> ir.Value:
    """Emit a vector that has one value in every lane."""
    single = builder.insert_element(vector(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(single, single, ir.VectorType(cgutils.int32_t, len(vector))(None))


def _pack(builder: ir.IRBuilder, vector: ir.VectorType, values: ir.Value) -> ir.Value:
    """Emit a vector of a tuple's values."""
    packed = vector(None)
    for lane, value in enumerate(cgutils.unpack_tuple(builder, values)):
        packed = builder.insert_element(packed, value, cgutils.int32_t(lane))
    return packed
