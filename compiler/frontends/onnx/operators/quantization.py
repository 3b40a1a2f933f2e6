"""Integers, or narrow floats, that stand for real numbers: `real = (integer - zero_point) * scale`."""

from __future__ import annotations

from typing import Any

from compiler.frontends.graph.axes import along
from compiler.frontends.graph.narrowing import computable
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.narrow_types import cast_to
from compiler.frontends.onnx.operators.convolution import convolution
from compiler.frontends.onnx.tensors import element_type
from compiler.ir import build
from compiler.ir.dtype import FLOAT32, INT32, UINT8, DType
from compiler.ir.graph import Operand
from compiler.ops.loops import working_type

_NARROWER = "Quantize to integers, or to floats of 8 bits or 4."


def _is_single(node: OnnxNode, parameter: Operand) -> bool:
    return all(build.int_value(size) == 1 for size in node.shape(parameter))


def _spread(node: OnnxNode, parameter: Operand, x: Operand, axis: int, block_size: int = 0) -> Operand:
    """A scale or a zero point, made to broadcast over `x`. It is for the whole, for each slice or for each block."""
    if _is_single(node, parameter):
        return node.reshape(parameter, [])
    if node.rank(parameter) != (node.rank(x) if block_size else 1):
        raise node.invalid(f"A scale or zero point of rank {node.rank(parameter)} does not suit this `block_size`.")
    if not block_size:
        return node.call("broadcast_to", along(node, parameter, node.axis(x, axis), node.rank(x)), shape=node.shape(x))
    blocks = node.call("repeat", parameter, repeats=block_size, axis=axis)
    spread = node.slice(blocks, axis, 0, node.static_size(x, axis))
    return node.call("broadcast_to", spread, shape=node.shape(x))


def _rounded(node: OnnxNode, steps: Operand, zero_point: Operand | None, dtype: DType, saturate: int = 1) -> Operand:
    """Halves go to the even side. An integer always saturates, as `astype` does."""
    if not (dtype.is_integer or dtype.is_for_storage):
        raise node.unsupported(f"to {dtype}", _NARROWER)
    steps = node.call("round", node.widened(steps)) if dtype.is_integer else node.widened(steps)
    if zero_point is not None:
        steps = node.call("add", steps, node.cast(zero_point, node.dtype(steps)))
    return node.cast(steps, dtype) if dtype.is_integer else cast_to(node, steps, dtype, saturate=bool(saturate))


def _centred(node: OnnxNode, x: Operand, zero_point: Operand | None) -> Operand:
    if not ((dtype := node.dtype(x)).is_integer or dtype.is_for_storage):
        raise node.unsupported(f"of {dtype}", _NARROWER)
    wide = node.cast(x, INT32 if dtype.is_integer else FLOAT32)
    return wide if zero_point is None else node.call("subtract", wide, node.cast(zero_point, node.dtype(wide)))


@converts("QuantizeLinear")
def quantize(
    node: OnnxNode,
    x: Operand,
    scale: Operand,
    zero_point: Operand | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Operand:
    dtype = node.dtype(zero_point) if zero_point else UINT8
    dtype = element_type(output_dtype, node.origin) if output_dtype else dtype
    exact = element_type(precision, node.origin) if precision else node.dtype(computable(node, scale))
    if not exact.is_float:
        raise node.unsupported(f"with a division in {exact}", "Use a float32 scale.")
    steps = node.call("divide", node.cast(x, exact), _spread(node, node.cast(scale, exact), x, axis, block_size))
    return _rounded(node, steps, zero_point and _spread(node, zero_point, x, axis, block_size), dtype, saturate)


@converts("DequantizeLinear")
def dequantize(
    node: OnnxNode,
    x: Operand,
    scale: Operand,
    zero_point: Operand | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Operand:
    dtype = element_type(output_dtype, node.origin) if output_dtype else node.dtype(computable(node, scale))
    steps = _centred(node, x, zero_point and _spread(node, zero_point, x, axis, block_size))
    factor = _spread(node, node.cast(scale, working_type(dtype)), x, axis, block_size)
    return node.cast(node.call("multiply", node.cast(steps, working_type(dtype)), factor), dtype)


@converts("DynamicQuantizeLinear")
def quantize_dynamically(node: OnnxNode, x: Operand) -> tuple[Operand, Operand, Operand]:
    lowest, highest = node.call("minimum", node.call("min", x), 0), node.call("maximum", node.call("max", x), 0)
    width = node.call("subtract", highest, lowest)
    scale = node.call("where", node.call("equal", width, 0), 1, node.call("divide", width, UINT8.highest))
    zero_point = _rounded(node, node.call("divide", node.call("negative", lowest), scale), None, UINT8)
    return _rounded(node, node.call("divide", x, scale), zero_point, UINT8), scale, zero_point


def _for_rows(node: OnnxNode, parameter: Operand) -> Operand:
    """A vector has a value for each row. Other shapes broadcast as they are."""
    if _is_single(node, parameter):
        return node.reshape(parameter, [])
    return along(node, parameter, 0, 2) if node.rank(parameter) == 1 else parameter


def _for_columns(node: OnnxNode, parameter: Operand) -> Operand:
    return node.reshape(parameter, []) if _is_single(node, parameter) else parameter


@converts("MatMulInteger")
def integer_product(
    node: OnnxNode, a: Operand, b: Operand, a_zero_point: Operand | None = None, b_zero_point: Operand | None = None
) -> Operand:
    left = _centred(node, a, a_zero_point and _for_rows(node, a_zero_point))
    return node.call("matmul", left, _centred(node, b, b_zero_point and _for_columns(node, b_zero_point)))


def _requantized(
    node: OnnxNode, total: Operand, left_scale: Operand, right_scale: Operand, scale: Operand, zero_point: Operand
) -> Operand:
    if not (_is_single(node, scale) and _is_single(node, zero_point)):
        raise node.unsupported("with several scales for its result", "Quantize the result as a whole.")
    left, right, own = (node.cast(each, FLOAT32) for each in (left_scale, right_scale, node.reshape(scale, [])))
    factor = node.call("divide", node.call("multiply", left, right), own)
    steps = node.call("multiply", node.cast(total, FLOAT32), factor)
    return _rounded(node, steps, node.reshape(zero_point, []), node.dtype(zero_point))


@converts("QLinearMatMul")
def quantized_product(
    node: OnnxNode,
    a: Operand,
    a_scale: Operand,
    a_zero_point: Operand,
    b: Operand,
    b_scale: Operand,
    b_zero_point: Operand,
    scale: Operand,
    zero_point: Operand,
) -> Operand:
    if min(node.rank(a), node.rank(b)) < 2 and not (_is_single(node, a_scale) and _is_single(node, b_scale)):
        raise node.unsupported("of a vector with several scales", "Make the vector a matrix.")
    total = integer_product(node, a, b, a_zero_point, b_zero_point)
    return _requantized(node, total, _for_rows(node, a_scale), _for_columns(node, b_scale), scale, zero_point)


@converts("ConvInteger")
def integer_convolution(
    node: OnnxNode,
    x: Operand,
    w: Operand,
    x_zero_point: Operand | None = None,
    w_zero_point: Operand | None = None,
    **attributes: Any,
) -> Operand:
    """The image is centred first, so that the padding's zeros stand for real ones."""
    image = _centred(node, x, x_zero_point and node.reshape(x_zero_point, []))
    weight = _centred(node, w, w_zero_point and _spread(node, w_zero_point, w, 0))
    return convolution(node, image, weight, **attributes)


@converts("QLinearConv")
def quantized_convolution(
    node: OnnxNode,
    x: Operand,
    x_scale: Operand,
    x_zero_point: Operand,
    w: Operand,
    w_scale: Operand,
    w_zero_point: Operand,
    scale: Operand,
    zero_point: Operand,
    bias: Operand | None = None,
    **attributes: Any,
) -> Operand:
    total = integer_convolution(node, x, w, x_zero_point, w_zero_point, **attributes)
    if bias is not None:
        total = node.call("add", total, along(node, bias, 1, node.rank(total)))
    return _requantized(node, total, node.reshape(x_scale, []), _spread(node, w_scale, total, 1), scale, zero_point)


@converts("BitCast")
def bit_cast(node: OnnxNode, x: Operand, *, to: int) -> Operand:
    dtype = element_type(to, node.origin)
    if dtype.is_bool:
        return node.cast(node.call("bitcast", x, dtype=UINT8), dtype)
    return node.call("bitcast", node.cast(x, UINT8) if node.dtype(x).is_bool else x, dtype=dtype)
