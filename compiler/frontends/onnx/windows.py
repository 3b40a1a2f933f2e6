"""The attributes that ONNX's sliding windows share, checked and with `auto_pad` worked out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from compiler.frontends.onnx.converter import OnnxNode
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints
from compiler.ops.windows import SPATIAL

MAX_TABLE = 1 << 22
WINDOW_ATTRIBUTES = ("kernel_shape", "strides", "dilations", "pads", "auto_pad")


class OnnxWindow(NamedTuple):
    taps: Ints
    strides: Ints
    dilations: Ints
    pads: Ints  # all the starts, and then all the ends
    auto_pad: str

    @property
    def rank(self) -> int:
        return len(self.taps)

    def span(self, axis: int) -> int:
        return (self.taps[axis] - 1) * self.dilations[axis] + 1

    def steps(self, axis: int, size: int) -> int:
        return (size + sum(self.pads[axis :: self.rank]) - self.span(axis)) // self.strides[axis] + 1

    def padded_by(self, totals: Sequence[int]) -> OnnxWindow:
        """With each axis's padding shared between its ends. SAME_UPPER puts the odd one last."""
        smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return self._replace(pads=(*smaller, *larger) if self.auto_pad == "SAME_UPPER" else (*larger, *smaller))

    def fitted(self, node: OnnxNode, x: Operand) -> OnnxWindow:
        """SAME pads so that there is one step for every stride that starts in the image."""
        if not self.auto_pad.startswith("SAME"):
            return self
        totals = []
        for axis, stride in enumerate(self.strides):
            last_step = (node.static_size(x, axis + 2) - 1) % stride + 1 if stride > 1 else 1
            totals.append(max(self.span(axis) - last_step, 0))
        return self.padded_by(totals)


def spatial_rank(node: OnnxNode, x: Operand) -> int:
    if node.rank(x) - 2 not in SPATIAL:
        raise node.unsupported(f"on a tensor of rank {node.rank(x)}", "Give it batch, channels and 1 to 3 more axes.")
    return node.rank(x) - 2


def window_of(node: OnnxNode, rank: int, given: Mapping[str, Any], weight: Operand | None = None) -> OnnxWindow:
    """From a node's `WINDOW_ATTRIBUTES`. A convolution's taps are those of its weight."""
    taps, strides, dilations, pads, auto_pad = (given.get(name, ()) for name in WINDOW_ATTRIBUTES)
    if weight is not None:
        stated, taps = taps, tuple(node.static_size(weight, axis) for axis in range(2, node.rank(weight)))
        if stated and stated != taps:
            raise node.invalid(f"`kernel_shape` says {list(stated)}, but the weight has {list(taps)}.")
    node.need_choice("auto_pad", auto_pad := auto_pad or "NOTSET", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    if any(pads) and auto_pad != "NOTSET":
        raise node.invalid("This node has both `pads` and `auto_pad`.", "Remove one of them.")
    window = OnnxWindow(taps, strides or (1,) * rank, dilations or (1,) * rank, pads or (0,) * (2 * rank), auto_pad)
    for name, values in zip(WINDOW_ATTRIBUTES, window[:4], strict=False):
        count, least = (2 * rank, 0) if name == "pads" else (rank, 1)
        if len(values) != count or min(values, default=least) < least:
            raise node.invalid(f"`{name}` cannot be {list(values)}.", f"Give it {count} numbers of {least} or more.")
    return window


def need_small_table(node: OnnxNode, *sizes: int) -> None:
    """For a table of indices that the importer is about to fill."""
    if math.prod(sizes) > MAX_TABLE:
        raise node.unsupported(f"over more than {MAX_TABLE:,} places of an image", "Use a smaller image or window.")
