"""The attributes that ONNX's sliding windows share, checked and with `auto_pad` worked out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from compiler.frontends.onnx.converter import OnnxNode
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints
from compiler.ops.windows import SPATIAL

MAX_TABLE = 1 << 22


class OnnxWindow(NamedTuple):
    taps: Ints
    strides: Ints
    dilations: Ints
    pads: Ints  # all the starts, and then all the ends

    @property
    def rank(self) -> int:
        return len(self.taps)

    def span(self, axis: int) -> int:
        return (self.taps[axis] - 1) * self.dilations[axis] + 1

    def steps(self, axis: int, size: int) -> int:
        return (size + sum(self.pads[axis :: self.rank]) - self.span(axis)) // self.strides[axis] + 1

    def padded_by(self, totals: Sequence[int], auto_pad: str) -> OnnxWindow:
        """With each axis's padding shared between its ends. SAME_UPPER puts the odd one last."""
        smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return self._replace(pads=(*smaller, *larger) if auto_pad == "SAME_UPPER" else (*larger, *smaller))

    def fitted(self, node: OnnxNode, x: Operand, auto_pad: str) -> OnnxWindow:
        """SAME pads so that there is one step for every stride that starts in the image."""
        if not auto_pad.startswith("SAME"):
            return self
        totals = []
        for axis, stride in enumerate(self.strides):
            last_step = (node.static_size(x, axis + 2) - 1) % stride + 1 if stride > 1 else 1
            totals.append(max(self.span(axis) - last_step, 0))
        return self.padded_by(totals, auto_pad)


def spatial_rank(node: OnnxNode, x: Operand) -> int:
    if node.rank(x) - 2 not in SPATIAL:
        raise node.unsupported(f"on a tensor of rank {node.rank(x)}", "Give it batch, channels and 1 to 3 more axes.")
    return node.rank(x) - 2


def window_of(
    node: OnnxNode, rank: int, taps: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str = "NOTSET"
) -> OnnxWindow:
    """A list that is left out is empty."""
    if auto_pad not in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise node.invalid(f'There is no `auto_pad` "{auto_pad}".', "Use NOTSET, VALID, SAME_UPPER or SAME_LOWER.")
    if any(pads) and auto_pad not in ("", "NOTSET"):
        raise node.invalid("This node has both `pads` and `auto_pad`.", "Remove one of them.")
    window = OnnxWindow(taps, strides or (1,) * rank, dilations or (1,) * rank, pads or (0,) * (2 * rank))
    for name, values in zip(("kernel_shape", "strides", "dilations", "pads"), window, strict=True):
        count, least = (2 * rank, 0) if name == "pads" else (rank, 1)
        if len(values) != count or min(values, default=least) < least:
            raise node.invalid(f"`{name}` cannot be {list(values)}.", f"Give it {count} numbers of {least} or more.")
    return window


def kernel_taps(node: OnnxNode, weight: Operand, kernel_shape: Ints) -> Ints:
    taps = tuple(node.static_size(weight, axis) for axis in range(2, node.rank(weight)))
    if kernel_shape and kernel_shape != taps:
        raise node.invalid(f"`kernel_shape` says {list(kernel_shape)}, but the weight has {list(taps)}.")
    return taps


def need_small_table(node: OnnxNode, *sizes: int) -> None:
    """For a table of indices that the importer is about to fill."""
    if math.prod(sizes) > MAX_TABLE:
        raise node.unsupported(f"over more than {MAX_TABLE:,} places of an image", "Use a smaller image or window.")
