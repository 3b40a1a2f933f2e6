"""ONNX's rules for the floats of 8 bits and the types of 4."""

from __future__ import annotations

import math

import numpy as np

from compiler.common.arrays import Array
from compiler.frontends.graph.narrowing import within_range
from compiler.frontends.onnx.converter import OnnxNode
from compiler.ir.dtype import FLOAT8_E4M3_UZ, FLOAT8_E5M2_UZ, FLOAT8_E8M0, FLOAT32, INT32, SCALAR_TYPES, UINT8, DType
from compiler.ir.graph import Operand
from compiler.ir.printer.graph import is_printed

_INFINITY_SATURATES = 24  # from this opset on. Before it, infinity becomes NaN in the floats that have no -0

# For each way of rounding a float32's bits to their exponent: what is added first, and the least that gives 2 ** -126.
_ROUNDINGS = {"up": (0x7FFFFF, 0x400001), "nearest": (0x400000, 0x600000), "down": (0, 0x800000)}
_LEAST_POWER, _NAN_CODE = 0x400000, 255


def stored_constant(node: OnnxNode, array: Array, name: str) -> Operand:
    """Weights of 4 bits are kept two to a byte, and a kernel unpacks them."""
    dtype = SCALAR_TYPES[array.dtype.name]
    if dtype.bits != 4 or is_printed(array) or not array.size:
        return node.constant(array, name)
    halves = array.view(np.uint8)
    if array.shape[-1] % 2:  # then a byte may lie across two rows
        halves = np.pad(halves.ravel(), (0, array.size % 2))
    unpacked = node.call("unpack", node.constant(halves[..., ::2] | halves[..., 1::2] << 4, name), dtype=dtype)
    return node.reshape(node.slice(unpacked, 0, 0, array.size), array.shape)


def cast_to(node: OnnxNode, x: Operand, dtype: DType, *, saturate: bool, round_mode: str = "up") -> Operand:
    if not dtype.is_for_storage or node.dtype(x) is dtype:
        return node.cast(x, dtype)
    if dtype.is_integer:
        return node.cast(_nearest_integer(node, x, dtype) if node.dtype(x).is_float else x, dtype)
    if dtype is FLOAT8_E8M0:
        return _power_of_two(node, node.cast(x, FLOAT32), saturate=saturate, round_mode=round_mode)
    if dtype.bits == 4 or not saturate:  # a float of 4 bits always saturates
        return node.cast(x, dtype)
    if dtype in (FLOAT8_E4M3_UZ, FLOAT8_E5M2_UZ) and node.opset < _INFINITY_SATURATES:
        x = node.cast(x, FLOAT32)
        x = node.call("where", node.call("isinf", x), math.nan, x)
    return node.cast(within_range(node, x, dtype), dtype)


def _nearest_integer(node: OnnxNode, x: Operand, dtype: DType) -> Operand:
    """ONNX leaves one beyond the type's range undefined. Its evaluator gives 0, and so do its node tests."""
    whole = node.call("round", node.cast(x, FLOAT32))
    fits = node.call("equal", whole, node.call("clip", whole, min=dtype.lowest, max=dtype.highest))
    return node.call("where", fits, whole, 0)


def _power_of_two(node: OnnxNode, x: Operand, *, saturate: bool, round_mode: str) -> Operand:
    """It works on the bits, since the least power is a subnormal float32. ONNX leaves open what a sign does."""
    node.need_choice("round_mode", round_mode, _ROUNDINGS)
    added, least_normal = _ROUNDINGS[round_mode]
    bits = node.call("bitwise_and", node.call("bitcast", x, dtype=INT32), INT32.highest)
    code = node.call("minimum", node.call("right_shift", node.call("add", bits, added), 23), _NAN_CODE - saturate)
    code = node.call("where", node.call("less", bits, least_normal), 0, code)
    is_nan: Operand = node.call("isnan", x)
    if not saturate:
        is_nan = node.call("logical_or", is_nan, node.call("less", bits, _LEAST_POWER))
    return node.call("bitcast", node.cast(node.call("where", is_nan, _NAN_CODE, code), UINT8), dtype=FLOAT8_E8M0)
