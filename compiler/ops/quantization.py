"""Integers that stand for real numbers: `real = (integer - zero_point) * scale`."""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.analysis.polynomial import polynomial
from compiler.common.arrays import Array
from compiler.common.number_types import integer_range, largest_float
from compiler.ir import build, expr
from compiler.ir.dtype import FLOAT32, INT4, INT8, INT32, UINT4, UINT8, DType
from compiler.ir.expr import Expr
from compiler.ops.arithmetic import divide
from compiler.ops.checks import axis_of, bad_attribute, need_elements, need_rank, need_shape
from compiler.ops.loops import Index, Loops, Tensor
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size


def _for_element(loops: Loops, parameter: Tensor, data: Tensor, axis: int, i: Index) -> Expr:
    """There is one scale or zero point in all, or one for each place along the axis."""
    if all(build.int_value(size) == 1 for size in parameter.shape):
        return parameter[[loops.size(0)] * parameter.rank]
    along = axis_of(loops, axis, data.rank)
    need_shape(loops, parameter, [data.shape[along]], f"one value for each place along axis {axis} of {data.label}")
    return parameter[[i[along]]]


def _spread(parameter: Array, data: Array, axis: int) -> Array:
    return parameter.reshape(() if parameter.size == 1 else (-1, *[1] * (data.ndim - 1 - axis % data.ndim)))


@operator("quantize", Fusion.ELEMENTWISE)
def quantize(
    loops: Loops, data: Tensor, scale: Tensor, zero_point: Tensor, axis: int = -1, out_dtype: DType = INT8
) -> Tensor:
    need_elements(loops, "floats", data)
    need_elements(loops, "floats", scale)
    if not out_dtype.is_integer:
        raise bad_attribute(loops, f"cannot give {out_dtype}", 'Use an integer type, such as "int8".')

    def element(i: Index) -> Expr:
        step, zero = (_for_element(loops, each, data, axis, i) for each in (scale, zero_point))
        steps = build.cast(build.call("nearbyint", divide(data[i], step)), FLOAT32)
        return build.cast(build.add(steps, zero), out_dtype)

    return loops.compute(data.shape, element)


@quantize.meaning
def _quantize_meaning(data: Array, scale: Array, zero_point: Array, axis: int, out_dtype: np.dtype[Any]) -> Any:
    steps = np.rint(data / _spread(scale, data, axis)).astype(float) + _spread(zero_point, data, axis)
    return np.nan_to_num(steps).clip(*integer_range(out_dtype))


@operator("dequantize", Fusion.ELEMENTWISE)
def dequantize(
    loops: Loops, data: Tensor, scale: Tensor, zero_point: Tensor, axis: int = -1, out_dtype: DType = FLOAT32
) -> Tensor:
    """The result is kept finite, unless it is float32."""
    need_elements(loops, "anything" if data.dtype in (INT4, UINT4) else "integers", data)
    need_elements(loops, "floats", scale)
    if not out_dtype.is_float:
        raise bad_attribute(loops, f"cannot give {out_dtype}", 'Use a float type, such as "float32".')
    largest = largest_float(out_dtype.name)

    def element(i: Index) -> Expr:
        step, zero = (_for_element(loops, each, data, axis, i) for each in (scale, zero_point))
        real = build.mul(build.sub(build.cast(data[i], INT32), zero), build.cast(step, FLOAT32))
        return build.cast(
            real if out_dtype.bits > 16 else build.minimum(build.maximum(real, -largest), largest), out_dtype
        )

    return loops.compute(data.shape, element)


@dequantize.meaning
def _dequantize_meaning(data: Array, scale: Array, zero_point: Array, axis: int, out_dtype: np.dtype[Any]) -> Any:
    real = (data.astype(float) - _spread(zero_point, data, axis)) * _spread(scale, data, axis)
    return real if out_dtype.itemsize > 2 else real.clip(-largest_float(out_dtype), largest_float(out_dtype))


@operator("unpack", Fusion.INJECTIVE)
def unpack(loops: Loops, x: Tensor, dtype: DType = UINT4) -> Tensor:
    """Each byte along the last axis becomes two elements of 4 bits, its lower half first."""
    need_rank(loops, x, 1, or_more=True)
    if x.dtype is not UINT8 or dtype.bits != 4:
        fix = 'Give it uint8, and ask for "int4", "uint4" or "float4_e2m1fn".'
        raise bad_attribute(loops, f"cannot make {dtype} from {x.dtype}", fix)

    def element(i: Index) -> Expr:
        byte, shift = x[[*i[:-1], build.floordiv(i[-1], 2)]], build.mul(build.floormod(i[-1], 2), 4)
        half = build.cast(build.binary(expr.ShiftRight, byte, shift), UINT4)
        return half if dtype is UINT4 else expr.Reinterpret(half, dtype=dtype, origin=loops.origin)

    return loops.compute((*x.shape[:-1], as_size(polynomial(x.shape[-1]) * 2, loops.origin)), element)


@unpack.meaning
def _unpack_meaning(x: Array, dtype: np.dtype[Any]) -> Any:
    return np.stack([x & 15, x >> 4], -1).reshape(*x.shape[:-1], 2 * x.shape[-1]).view(dtype)
