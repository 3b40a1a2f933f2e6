"""Padding, where a negative amount crops."""

from __future__ import annotations

from collections.abc import Sequence

from compiler.frontends.graph.builder import terms
from compiler.frontends.graph.movement import padded
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints

_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _padded(node: OnnxNode, x: Operand, pads: Ints, axes: Sequence[int], mode: str, value: Operand | float) -> Operand:
    """`pads` has the start of each of the axes, and then their ends."""
    found, widths = [node.axis(x, axis) for axis in axes], [0] * (2 * node.rank(x))
    if len(pads) != 2 * len(set(found)) or len(set(found)) < len(found):
        raise node.invalid(f"The pads {list(pads)} do not suit the axes {found}.", "Give two amounts for each axis.")
    node.need_choice("mode", mode, _MODES)
    for place, axis in enumerate(found):
        widths[2 * axis : 2 * axis + 2] = ends = pads[place :: len(found)]
        change = sum(each for each in ends if each < 0 or mode == "constant")
        if ((terms(node.size(x, axis)) + change).constant or 0) < 0:
            raise node.invalid(f"The pads remove more than all of axis {axis}.", "Crop less.")
    return padded(node, x, widths, _MODES[mode], value, crops_first=mode != "constant") if any(widths) else x


@converts("Pad", since=2, until=11)
def pad_by_attributes(node: OnnxNode, x: Operand, *, pads: Ints, mode: str, value: float) -> Operand:
    return _padded(node, x, pads, range(node.rank(x)), mode, value)


@converts("Pad", since=11)
def pad(
    node: OnnxNode, x: Operand, pads: Operand, value: Operand | None = None, axes: Operand | None = None, *, mode: str
) -> Operand:
    fill: Operand | float = 0.0 if value is None else value
    known = None if value is None else node.if_constant(value)
    if known is not None and known.size == 1 and known.dtype.name not in ("bool", "uint64"):
        fill = known.item()
    return _padded(node, x, node.ints(pads), range(node.rank(x)) if axes is None else node.ints(axes), mode, fill)


@converts("CenterCropPad")
def center_crop_pad(node: OnnxNode, x: Operand, shape: Operand, *, axes: Ints = ()) -> Operand:
    sizes, chosen = node.ints(shape), [node.axis(x, axis) for axis in axes or range(node.rank(x))]
    if len(sizes) != len(chosen):
        raise node.invalid(f"The shape {list(sizes)} does not suit the axes {chosen}.", "Give one size for each axis.")
    changes = [size - node.static_size(x, axis) for size, axis in zip(sizes, chosen, strict=True)]
    before = [change // 2 if change > 0 else -(-change // 2) for change in changes]
    after = [change - first for change, first in zip(changes, before, strict=True)]
    return _padded(node, x, (*before, *after), chosen, "constant", 0.0)
