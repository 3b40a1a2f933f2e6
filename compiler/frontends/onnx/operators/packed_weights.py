"""GGUF's formats. A block has a scale, perhaps an offset, and a small code for each of its 32 weights.

In the K formats a block has 256 weights, in groups whose scales and offsets are themselves small codes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.tensors import element_type
from compiler.ir.dtype import FLOAT16, FLOAT32, INT8, INT32, UINT8, UINT16
from compiler.ir.graph import Operand

BLOCK, K_BLOCK = 32, 256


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
_K_BYTES = {"gguf:q2_k": 84, "gguf:q3_k": 110, "gguf:q4_k": 144, "gguf:q5_k": 176, "gguf:q6_k": 210}  # of a block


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


def _of_small_blocks(node: OnnxNode, blocks: Operand, layout: _Format) -> Operand:
    header, bits, levels, has_offset = layout
    codes = _codes(node, node.slice(blocks, 1, header), bits)
    if levels:
        table = node.constant(np.array(levels, np.float32), "levels")
        codes = node.call("take", table, node.cast(codes, INT32), axis=0)
    scale = _power_of_two(node, blocks) if header == 1 else _half(node, blocks, 0)
    weights = node.call("multiply", node.cast(codes, FLOAT32), scale)
    return node.call("add", weights, _half(node, blocks, 2)) if has_offset else weights


def _of_k_blocks(node: OnnxNode, blocks: Operand, format: str) -> Operand:
    call, count = node.call, node.shape(blocks)[0]

    def field(start: int, end: int, bits: int, run: int) -> Operand:
        """Each `run` bytes hold a code each in their lowest bits, then the next `run` codes above those, and so on."""
        runs = node.reshape(node.cast(node.slice(blocks, 1, start, end), INT32), [count, (end - start) // run, 1, run])
        shifts = node.constant(np.arange(0, 8, bits, dtype=np.int32)[:, None], "shifts")
        codes = call("bitwise_and", call("right_shift", runs, shifts), 2**bits - 1)
        return node.reshape(codes, [count, (end - start) * 8 // bits])

    def joined(low: Operand, high: Operand, low_bits: int, middle: int = 0) -> Operand:
        return call("subtract", call("bitwise_or", low, call("left_shift", high, low_bits)), middle)

    def for_each_weight(groups: Operand, scale_at: int) -> Operand:
        scaled = call("multiply", node.cast(groups, FLOAT32), _half(node, blocks, scale_at))
        return call("repeat", scaled, repeats=K_BLOCK // node.static_size(groups, 1), axis=1)

    def six_bits(start: int, nibble: int) -> Operand:
        """Four bytes hold four whole codes, and the top bits of four more, whose nibbles are in bytes 12 to 15."""
        tops, nibbles = node.slice(field(start, start + 4, 2, 4), 1, 12), field(12, 16, 4, 4)
        later = joined(node.slice(nibbles, 1, 4 * nibble, 4 * nibble + 4), tops, 4)
        return node.join([call("bitwise_and", field(start, start + 4, 8, 4), 63), later], 1)

    offsets = None
    if format == "gguf:q2_k":
        codes, groups = field(16, 80, 2, 32), field(0, 16, 4, 16)
        scales, offsets = (
            for_each_weight(node.slice(groups, 1, 0, 16), 80),
            for_each_weight(node.slice(groups, 1, 16), 82),
        )
    elif format == "gguf:q3_k":
        codes = joined(field(32, 96, 2, 32), field(0, 32, 1, 32), 2, middle=4)
        scales = for_each_weight(joined(field(96, 104, 4, 8), field(104, 108, 2, 4), 4, middle=32), 108)
    elif format == "gguf:q6_k":
        codes = joined(field(0, 128, 4, 64), field(128, 192, 2, 32), 4, middle=32)
        scales = for_each_weight(call("bitcast", node.slice(blocks, 1, 192, 208), dtype=INT8), 208)
    else:
        is_wide = format == "gguf:q5_k"
        codes = joined(field(48, 176, 4, 32), field(16, 48, 1, 32), 4) if is_wide else field(16, 144, 4, 32)
        scales, offsets = for_each_weight(six_bits(4, 0), 0), for_each_weight(six_bits(8, 1), 2)
    weights = call("multiply", scales, node.cast(codes, FLOAT32))
    return call("subtract", weights, offsets) if offsets else weights


@converts("DequantizePacked")
def unpack_weights(node: OnnxNode, x: Operand, *, format: str, shape: tuple[int, ...], output_dtype: int) -> Operand:
    if format not in _FORMATS | _K_BYTES:
        raise node.unsupported(f'in the format "{format}"', f"Use one of {', '.join(_FORMATS | _K_BYTES)}.")
    layout = _FORMATS.get(format)
    block, size = (BLOCK, layout.header + BLOCK * layout.bits // 8) if layout else (K_BLOCK, _K_BYTES[format])
    if not shape or min(shape) < 0 or shape[-1] % block or node.dtype(x) is not UINT8:
        raise node.invalid(f"`DequantizePacked` needs bytes, and a shape that ends in a multiple of {block}.")
    blocks = node.reshape(x, [math.prod(shape) // block, size])
    weights = _of_small_blocks(node, blocks, layout) if layout else _of_k_blocks(node, blocks, format)
    return node.reshape(node.cast(weights, element_type(output_dtype, node.origin)), shape)
