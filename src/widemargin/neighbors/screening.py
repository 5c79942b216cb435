"""Test a group of lower bounds against a limit at once, with vector instructions."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from widemargin.kernels.functions import Reals
from widemargin.numerics.jit import inline
from widemargin.numerics.prefetch import Intrinsic

GROUP_SIZE = 64


@inline
def row_bound(row_terms: Reals, products: Reals, j: int) -> float:
    """Return the lower bound of row j, less the query's own term."""
    return row_terms[j] - (products[j] + products[j])  # type: ignore[no-any-return]


@inline
def screen_group(row_terms: Reals, products: Reals, start: int, limit: float) -> int:
    """Return a mask whose bit k says whether the `row_bound` of row start + k is within a limit."""
    if start + GROUP_SIZE <= len(products):
        return int(_screen_full_group(row_terms, products, start, products.dtype.type(limit)))
    mask = 0
    for k in range(len(products) - start):
        mask |= (row_bound(row_terms, products, start + k) <= limit) << k
    return mask


@inline
def pop_lowest_bit(mask: int) -> tuple[int, int]:
    """Return the position of a mask's lowest bit, and the mask without it."""
    return trailing_zeros(mask), mask & (mask - 1)


@intrinsic  # type: ignore[untyped-decorator]
def _screen_full_group(
    _: object,
    row_terms: types.Array,
    products: types.Array,
    start: types.Integer,
    limit: types.Float,
) -> Intrinsic:
    assert row_terms.layout == products.layout == "C"
    assert row_terms.dtype == products.dtype == limit

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        vector = ir.VectorType(context.get_value_type(limit), GROUP_SIZE)

        def load_group(position: int) -> ir.Value:
            array = context.make_array(signature.args[position])(context, builder, args[position])
            address = builder.bitcast(builder.gep(array.data, [args[2]]), vector.as_pointer())
            return builder.load(address, align=limit.bitwidth // 8)

        group_products = load_group(1)
        bounds = builder.fsub(load_group(0), builder.fadd(group_products, group_products))
        single = builder.insert_element(vector(None), args[3], cgutils.int32_t(0))
        zeros = ir.VectorType(cgutils.int32_t, GROUP_SIZE)(None)
        is_within = builder.fcmp_ordered(
            "<=", bounds, builder.shuffle_vector(single, single, zeros)
        )
        return builder.bitcast(is_within, ir.IntType(GROUP_SIZE))

    return types.int64(row_terms, products, types.intp, limit), emit
