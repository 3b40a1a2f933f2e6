"""Matrix products."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.common.number_types import is_float
from compiler.ir import build
from compiler.ir.dtype import BOOL, DType
from compiler.ir.expr import Add, Expr
from compiler.ir.printer.expressions import show
from compiler.ops.arithmetic import astype_meaning
from compiler.ops.checks import bad_attribute, broadcast_shape, need_elements, need_rank, shape_mismatch, shaped
from compiler.ops.loops import Index, Loops, Tensor, widened, working_type
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import same_size

_LARGEST_WIDENED = 2**22  # elements of a weight that the meaning holds as doubles at once


def product_type(loops: Loops, left: Tensor, right: Tensor, out_dtype: DType | None) -> DType:
    """The type of a sum of products. The operands may differ only if `out_dtype` says what to convert both to."""
    need_elements(loops, "numbers", left, *([] if out_dtype else [right]))
    if out_dtype is BOOL:
        raise bad_attribute(loops, "cannot add up bools", 'Use `out_dtype="int32"`.')
    return out_dtype or left.dtype


def product_term(left: Expr, right: Expr, dtype: DType) -> Expr:
    return build.mul(widened(build.cast(left, dtype)), widened(build.cast(right, dtype)))


def factors_meaning(left: Array, right: Array, out_dtype: np.dtype[Any] | None) -> list[Array]:
    """Both operands in the result's type, and then, if that is a float, in the most exact one."""
    converted = [astype_meaning(each, out_dtype or left.dtype) for each in (left, right)]
    return [each.astype(float) if is_float(each.dtype) else each for each in converted]


def _product_meaning(left: Array, right: Array, out_dtype: np.dtype[Any] | None) -> Array:
    """A large weight is widened some columns at a time."""
    count = min(-(-right.size // _LARGEST_WIDENED), right.shape[-1]) if right.ndim > 1 else 1
    if count <= 1:
        return np.asarray(np.matmul(*factors_meaning(left, right, out_dtype)))
    parts = np.array_split(right, count, axis=-1)
    return np.concatenate([np.matmul(*factors_meaning(left, part, out_dtype)) for part in parts], axis=-1)


def _multiply(
    loops: Loops, left: Tensor, right: Tensor, dtype: DType, *, transposed: bool, rounds: bool = True
) -> Tensor:
    """NumPy's rule: a vector loses the axis that it would have had as a matrix, and leading axes broadcast."""
    for operand in (left, right):
        need_rank(loops, operand, 1, or_more=True)
    right_matrix = right.shape[-2:][::-1] if transposed else right.shape[-2:]
    depth, rows, columns = left.shape[-1], left.shape[-2:-1], right_matrix[1:]
    if not same_size(depth, right_matrix[0]):
        sizes = f"{show(depth)} is not {show(right_matrix[0])}"
        problem = f"sums over an axis that both operands share, but {shaped(left)} and {shaped(right)}: {sizes}"
        which = "last" if transposed or right.rank == 1 else "second to last"
        fix = f"Make the last size of {left.label} equal the {which} of {right.label}; `R.permute_dims` transposes."
        raise shape_mismatch(loops, problem, fix)
    batch = broadcast_shape(loops, left, right, but_last=2)

    def element(operand: Tensor, batch_index: Index, matrix_index: Index) -> Expr:
        own = zip(operand.shape[:-2][::-1], batch_index[::-1], strict=False)
        leading = [loops.size(0) if build.int_value(size) == 1 else at for size, at in own]
        return operand[*leading[::-1], *matrix_index]

    def term(i: Index, k: Index) -> Expr:
        leading, row, column = i[: len(batch)], i[len(batch) :][: len(rows)], i[len(batch) + len(rows) :]
        right_index = column + k if transposed else k + column
        return product_term(element(left, leading, row + k), element(right, leading, right_index), dtype)

    return loops.accumulate(Add, batch + rows + columns, [depth], term, dtype if rounds else working_type(dtype))


@operator("matmul", Fusion.ANCHOR)
def matmul(loops: Loops, x1: Tensor, x2: Tensor, out_dtype: DType | None = None) -> Tensor:
    return _multiply(loops, x1, x2, product_type(loops, x1, x2, out_dtype), transposed=False)


matmul.meaning(_product_meaning)


@operator("linear", Fusion.ANCHOR)
def linear(
    loops: Loops, data: Tensor, weight: Tensor, bias: Tensor | None = None, out_dtype: DType | None = None
) -> Tensor:
    if weight.rank > 2:
        need_rank(loops, weight, 2)
    dtype = product_type(loops, data, weight, out_dtype)
    product = _multiply(loops, data, weight, dtype, transposed=True, rounds=bias is None)
    if bias is None:
        return product
    need_elements(loops, "numbers", replace(product, buffer=product.buffer.replace(dtype=dtype)), bias)
    shape = broadcast_shape(loops, product, bias)
    return loops.compute(
        shape, lambda i: build.cast(build.add(product.stretched(i), widened(bias.stretched(i))), dtype), "biased"
    )


@linear.meaning
def _linear_meaning(data: Array, weight: Array, bias: Array | None, out_dtype: np.dtype[Any] | None) -> Any:
    product = _product_meaning(data, weight.T, out_dtype)
    return product if bias is None else product + bias
