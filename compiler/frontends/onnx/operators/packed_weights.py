"""GGUF's formats of 32 weights a block: a scale, perhaps an offset, and a small code for each weight."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.tensors import element_type
from compiler.ir.dtype import FLOAT16, FLOAT32, INT8, INT32, UINT8, UINT16
from compiler.ir.graph import Operand

BLOCK = 32


class _Format(NamedTuple):
    header: int  # bytes before the codes
    bits: int
    levels: tuple[int, ...] = ()  # what each code stands for, if not itself
    has_offset: bool = False


_FORMATS = {
    "gguf:q4_0": _Format(2, 4, tuple(range(-8, 8))),
    "gguf:q4_1": _Format(4, 4, has_offset=True),
    "gguf:q5_0": _Format(2, 5, tuple(range(-16, 16))),
    "gguf:q5_1": _Format(4, 5, has_offset=True),
    "gguf:q8_0": _Format(2, 8),
    "gguf:q8_1": _Format(4, 8),
    "gguf:iq4_nl": _Format(2, 4, (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)),
    "gguf:mxfp4": _Format(1, 4, tuple(sign * level for sign in (1, -1) for level in (0, 1, 2, 3, 4, 6, 8, 12))),
}


def _half(node: OnnxNode, blocks: Operand, first: int) -> Operand:
    low, high = (node.cast(node.slice(blocks, 1, at, at + 1), UINT16) for at in (first, first + 1))
    bits = node.call("bitwise_or", low, node.call("left_shift", high, 8))
    return node.cast(node.call("bitcast", bits, dtype=FLOAT16), FLOAT32)


def _power_of_two(node: OnnxNode, blocks: Operand) -> Operand:
    """MXFP4's scale is only an exponent. Its levels are kept doubled, as integers, so this is half of the scale."""
    powers = np.ldexp(np.float32(1), np.arange(256) - 128)
    return node.call("take", node.constant(powers, "powers"), node.slice(blocks, 1, 0, 1), axis=0)


def _codes(node: OnnxNode, body: Operand, bits: int) -> Operand:
    """Low nibbles are the first half of the block. Fifth bits come before them, eight to a byte."""
    if bits == 8:
        return node.call("bitcast", body, dtype=INT8)
    nibbles = node.slice(body, 1, -BLOCK // 2)
    halves = [node.call("bitwise_and", nibbles, 15), node.call("right_shift", nibbles, 4)]
    codes = node.join(halves, 1)
    if bits == 4:
        return codes
    holders = node.call("repeat", node.slice(body, 1, 0, BLOCK // 8), repeats=8, axis=1)
    shifts = node.constant(np.arange(BLOCK, dtype=np.uint8) % 8, "shifts")
    fifth = node.call("bitwise_and", node.call("right_shift", holders, shifts), 1)
    return node.call("bitwise_or", codes, node.call("left_shift", fifth, 4))


@converts("DequantizePacked")
def unpack_weights(node: OnnxNode, x: Operand, *, format: str, shape: tuple[int, ...], output_dtype: int) -> Operand:
    if format not in _FORMATS:
        raise node.unsupported(f'in the format "{format}"', f"Use one of {', '.join(_FORMATS)}.")
    if not shape or min(shape) < 0 or shape[-1] % BLOCK or node.dtype(x) is not UINT8:
        raise node.invalid(f"`DequantizePacked` needs bytes, and a shape that ends in a multiple of {BLOCK}.")
    header, bits, levels, has_offset = _FORMATS[format]
    blocks = node.reshape(x, [math.prod(shape) // BLOCK, header + BLOCK * bits // 8])
    codes = _codes(node, node.slice(blocks, 1, header), bits)
    if levels:
        table = node.constant(np.array(levels, np.float32), "levels")
        codes = node.call("take", table, node.cast(codes, INT32), axis=0)
    scale = _power_of_two(node, blocks) if header == 1 else _half(node, blocks, 0)
    weights = node.call("multiply", node.cast(codes, FLOAT32), scale)
    weights = node.call("add", weights, _half(node, blocks, 2)) if has_offset else weights
    return node.reshape(node.cast(weights, element_type(output_dtype, node.origin)), shape)
