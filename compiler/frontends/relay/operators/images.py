"""Operators that enlarge an image or lay it out anew. Each is a few of our own."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from compiler.frontends.graph.movement import DEPTH_ORDERS, blocks_moved, in_order, regrouped
from compiler.frontends.graph.resizing import COORDINATES, ROUNDINGS, interpolated, nearest, source_places
from compiler.frontends.relay.operators.converter import Relay, converts
from compiler.frontends.relay.operators.shapes import pad
from compiler.ir.dtype import FLOAT32, FLOAT64, DType
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints

_ROUNDINGS = {"round": "round_prefer_ceil"} | {name: name for name in ROUNDINGS}


def _resizing(rank: int, spatial: str) -> Callable[..., Operand]:
    @converts(f"image.resize{rank}d")
    def resize(
        relay: Relay,
        x: Operand,
        *,
        size: Ints,
        roi: Any = None,
        layout: str = "NC" + spatial,
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: Any = "round",
        cubic_alpha: float = -0.5,
        cubic_exclude: int = 0,
        extrapolation_value: float = 0.0,
        out_dtype: DType | None = None,
    ) -> Operand:
        """An empty `rounding_method`, which TVM's importers write, rounds down unless corners are aligned."""
        relay.need_layout(x, layout, "NC" + spatial)
        mode, dtype = coordinate_transformation_mode, out_dtype or relay.dtype(x)
        rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
        methods = ("nearest_neighbor", "linear", "bilinear", "trilinear")
        for given, known in ((method, methods), (mode, tuple(COORDINATES)), (rounding, tuple(_ROUNDINGS))):
            if given not in known:
                raise relay.refuse(f'resizing by "{given}"', f"Use one of {', '.join(known)}.")
        if method != "nearest_neighbor" and relay.dtype(x) not in (FLOAT32, FLOAT64):
            x = relay.call("astype", x, dtype=FLOAT32)
        for letter, new in zip(spatial, relay.each_axis(size, rank, "size"), strict=True):
            old = relay.static_size(x, axis := layout.index(letter))
            places = source_places(relay, mode, old, new)
            if method != "nearest_neighbor":
                x = interpolated(relay, x, axis, places)
            elif (rank, mode, rounding) == (2, "asymmetric", "round") and new % old == 0:
                x = nearest(relay, x, axis, places, "floor")  # TVM enlarges by a whole factor with integer division
            else:
                x = nearest(relay, x, axis, places, _ROUNDINGS[rounding])
        return relay.cast(x, dtype)

    return resize


_resizing(1, "W")
_resize2d = _resizing(2, "HW")
_resizing(3, "DHW")


@converts("nn.upsampling")
def upsampling(
    relay: Relay,
    x: Operand,
    *,
    scale_h: float,
    scale_w: float,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Operand:
    relay.need_layout(x, layout, "NCHW")
    scaled = [relay.static_size(x, layout.index(axis)) * by for axis, by in (("H", scale_h), ("W", scale_w))]
    size = tuple(math.floor(each + 0.5) if math.isfinite(each) else 0 for each in scaled)
    mode = "align_corners" if align_corners else "asymmetric"
    return _resize2d(
        relay, x, size=size, layout=layout, method=method, coordinate_transformation_mode=mode, rounding_method=""
    )


@converts("nn.mirror_pad")
def mirror_pad(relay: Relay, x: Operand, *, pad_width: Any, mode: str = "SYMMETRIC") -> Operand:
    relay.need_choice("mode", mode, ("SYMMETRIC", "REFLECT"))
    return pad(relay, x, pad_width=pad_width, pad_mode=mode.lower())


@converts("nn.depth_to_space")
def depth_to_space(
    relay: Relay, x: Operand, *, block_size: int = 1, layout: str = "NCHW", mode: str = "DCR"
) -> Operand:
    relay.need_layout(x, layout, "NCHW")
    relay.need_choice("mode", mode, DEPTH_ORDERS)
    return blocks_moved(relay, x, block_size, layout, mode, to_space=True)


@converts("nn.space_to_depth")
def space_to_depth(relay: Relay, x: Operand, *, block_size: int = 1, layout: str = "NCHW") -> Operand:
    relay.need_layout(x, layout, "NCHW")
    return blocks_moved(relay, x, block_size, layout, "DCR", to_space=False)


@converts("layout_transform")
def layout_transform(relay: Relay, x: Operand, *, src_layout: str, dst_layout: str) -> Operand:
    """In "NCHW4c", `C` counts blocks of 4 channels, and `c` the channels of a block."""
    if sorted(re.sub("[^A-Z]", "", src_layout)) != sorted(re.sub("[^A-Z]", "", dst_layout)):
        message = f'"{src_layout}" and "{dst_layout}" have different axes.'
        raise relay.invalid(message, "Use the same capital letters in both.")
    for layout, is_source in ((src_layout, True), (dst_layout, False)):
        axes = re.sub(r"\d", "", layout)
        if not re.fullmatch(r"([A-Z]|\d{1,9}[a-z])+", layout) or any(
            axes.count(axis) > 1 or axis.upper() not in axes for axis in axes
        ):
            raise relay.invalid(f'"{layout}" is not a layout.', 'Write one such as "NHWC" or "NCHW4c".')
        factors = {axis: int(size) for size, axis in re.findall(r"(\d+)([a-z])", layout)}
        whole = [axis + axis.lower() * (axis.lower() in factors) for axis in src_layout if axis.isupper()]
        old, new = (list(axes), whole) if is_source else (whole, list(axes))
        relay.need_rank(x, len(old))
        x = regrouped(relay, x, old, new, factors) if factors else in_order(relay, x, "".join(old), "".join(new))
    return x


def _transposed_convolution(rank: int, spatial: str) -> None:
    @converts(f"nn.conv{rank}d_transpose")
    def convolution(
        relay: Relay,
        x: Operand,
        weight: Operand,
        *,
        channels: int | None = None,
        kernel_size: Ints | None = None,
        strides: Ints = (1,),
        output_padding: Ints = (0,),
        padding: Ints = (0,),
        dilation: Ints = (1,),
        groups: int = 1,
        data_layout: str = "NC" + spatial,
        kernel_layout: str = "IO" + spatial,
        out_layout: str | None = None,
        out_dtype: DType | None = None,
    ) -> Operand:
        relay.need_layout(weight, kernel_layout, "IO" + spatial)
        if channels is not None and groups > 0:
            relay.need_size(weight, kernel_layout.index("O"), channels // groups, "channels // groups")
        return relay.call(
            f"nn.conv{rank}d_transpose",
            x,
            weight,
            strides=strides,
            padding=padding,
            output_padding=output_padding,
            dilation=dilation,
            groups=groups,
            data_layout=data_layout,
            kernel_layout=kernel_layout,
            out_layout=out_layout,
            out_dtype=out_dtype,
        )


for _rank, _spatial in enumerate(("W", "HW", "DHW"), start=1):
    _transposed_convolution(_rank, _spatial)
