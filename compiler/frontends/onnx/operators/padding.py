"""Padding, where a negative amount crops."""

from __future__ import annotations

from collections.abc import Sequence

from compiler.analysis.polynomial import polynomial
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.dtype import BOOL
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints
from compiler.ops.sizes import as_size

_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}

Margins = dict[int, tuple[int, int]]  # by axis: before, and after


def _margins(node: OnnxNode, x: Operand, pads: Ints, axes: Sequence[int]) -> Margins:
    found = [node.axis(axis, node.rank(x)) for axis in axes]
    if len(pads) != 2 * len(set(found)) or len(set(found)) < len(found):
        raise node.invalid(f"The pads {list(pads)} do not suit the axes {found}.", "Give two amounts for each axis.")
    return {axis: (pads[place], pads[len(found) + place]) for place, axis in enumerate(found)}


def _cropped(node: OnnxNode, x: Operand, margins: Margins) -> Operand:
    for axis, (before, after) in margins.items():
        if min(before, after) < 0:
            end = polynomial(node.shape(x)[axis]) + min(after, 0)
            if ((end + min(before, 0)).constant or 0) < 0:
                raise node.invalid(f"The pads remove more than all of axis {axis}.", "Crop less.")
            x = node.call("strided_slice", x, axes=axis, begin=max(-before, 0), end=as_size(end, node.builder.origin))
    return x


def _padded(node: OnnxNode, x: Operand, margins: Margins, mode: str, value: Operand | float) -> Operand:
    if mode not in _MODES:
        raise node.invalid(f'There is no mode "{mode}".', f"Use one of {', '.join(_MODES)}.")
    widths = [max(amount, 0) for axis in range(node.rank(x)) for amount in margins.get(axis, (0, 0))]
    if not any(widths):
        return _cropped(node, x, margins)
    if mode != "constant":
        return node.call("nn.pad", _cropped(node, x, margins), pad_width=widths, pad_mode=_MODES[mode])
    if not isinstance(value, Operand):
        return _cropped(node, node.call("nn.pad", x, pad_width=widths, pad_value=value), margins)
    inside = node.call("nn.pad", node.call("ones", shape=node.shape(x), dtype=BOOL), pad_width=widths)
    filled = node.call("where", inside, node.call("nn.pad", x, pad_width=widths), node.reshape(value, []))
    return _cropped(node, filled, margins)


@converts("Pad", since=2, until=11)
def pad_by_attributes(node: OnnxNode, x: Operand, *, pads: Ints, mode: str, value: float) -> Operand:
    return _padded(node, x, _margins(node, x, pads, range(node.rank(x))), mode, value)


@converts("Pad", since=11)
def pad(
    node: OnnxNode, x: Operand, pads: Operand, value: Operand | None = None, axes: Operand | None = None, *, mode: str
) -> Operand:
    margins = _margins(node, x, node.ints(pads), range(node.rank(x)) if axes is None else node.ints(axes))
    fill: Operand | float = 0.0 if value is None else value
    known = None if value is None else node.constant(value)
    if known is not None and known.size == 1 and known.dtype.name not in ("bool", "uint64"):
        fill = known.item()
    return _padded(node, x, margins, mode, fill)


@converts("CenterCropPad")
def center_crop_pad(node: OnnxNode, x: Operand, shape: Operand, *, axes: Ints = ()) -> Operand:
    sizes, chosen = node.ints(shape), [node.axis(axis, node.rank(x)) for axis in axes or range(node.rank(x))]
    if len(sizes) != len(chosen):
        raise node.invalid(f"The shape {list(sizes)} does not suit the axes {chosen}.", "Give one size for each axis.")
    changes = [size - node.static_size(x, axis) for size, axis in zip(sizes, chosen, strict=True)]
    before = [change // 2 if change > 0 else -(-change // 2) for change in changes]
    after = [change - first for change, first in zip(changes, before, strict=True)]
    return _padded(node, x, _margins(node, x, (*before, *after), chosen), "constant", 0.0)
