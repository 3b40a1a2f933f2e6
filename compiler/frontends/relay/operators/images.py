"""Operators that enlarge an image or lay it out anew. Each is a few of our own."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from compiler.frontends.builder import Builder
from compiler.frontends.relay.operators.converter import (
    bad_attribute,
    converts,
    each_axis,
    in_order,
    in_type,
    need_layout,
    need_rank,
    need_size,
    static_size,
)
from compiler.frontends.relay.operators.shapes import pad
from compiler.frontends.resizing import COORDINATES, ROUNDINGS, interpolated, nearest, source_places
from compiler.ir.dtype import FLOAT32, FLOAT64, DType
from compiler.ir.graph import Operand
from compiler.ir.origin import unsupported
from compiler.ops.attributes import Ints

_ROUNDINGS = {"round": "round_prefer_ceil"} | {name: name for name in ROUNDINGS}


def _resizing(rank: int, spatial: str) -> Callable[..., Operand]:
    @converts(f"image.resize{rank}d")
    def resize(
        builder: Builder,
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
        need_layout(builder, layout, "NC" + spatial)
        need_rank(builder, x, rank + 2)
        mode, dtype = coordinate_transformation_mode, out_dtype or builder.dtype(x)
        rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
        methods = ("nearest_neighbor", "linear", "bilinear", "trilinear")
        for given, known in ((method, methods), (mode, tuple(COORDINATES)), (rounding, tuple(_ROUNDINGS))):
            if given not in known:
                raise unsupported(builder.origin, f'resizing by "{given}"', f"Use one of {', '.join(known)}.")
        if method != "nearest_neighbor" and builder.dtype(x) not in (FLOAT32, FLOAT64):
            x = builder.call("astype", x, dtype=FLOAT32)
        for letter, new in zip(spatial, each_axis(builder, size, rank, "size"), strict=True):
            old = static_size(builder, x, axis := layout.index(letter))
            places = source_places(builder, mode, old, new)
            if method != "nearest_neighbor":
                x = interpolated(builder, x, axis, places)
            elif (rank, mode, rounding) == (2, "asymmetric", "round") and new % old == 0:
                x = nearest(builder, x, axis, places, "floor")  # TVM enlarges by a whole factor with integer division
            else:
                x = nearest(builder, x, axis, places, _ROUNDINGS[rounding])
        return in_type(builder, x, dtype)

    return resize


_resizing(1, "W")
_resize2d = _resizing(2, "HW")
_resizing(3, "DHW")


@converts("nn.upsampling")
def upsampling(
    builder: Builder,
    x: Operand,
    *,
    scale_h: float,
    scale_w: float,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Operand:
    need_layout(builder, layout, "NCHW")
    need_rank(builder, x, 4)
    scaled = [static_size(builder, x, layout.index(axis)) * by for axis, by in (("H", scale_h), ("W", scale_w))]
    size = tuple(math.floor(each + 0.5) if math.isfinite(each) else 0 for each in scaled)
    mode = "align_corners" if align_corners else "asymmetric"
    return _resize2d(
        builder, x, size=size, layout=layout, method=method, coordinate_transformation_mode=mode, rounding_method=""
    )


@converts("nn.mirror_pad")
def mirror_pad(builder: Builder, x: Operand, *, pad_width: Any, mode: str = "SYMMETRIC") -> Operand:
    if mode not in ("SYMMETRIC", "REFLECT"):
        raise bad_attribute(builder, f'There is no `mode="{mode}"`.', 'Use "SYMMETRIC" or "REFLECT".')
    return pad(builder, x, pad_width=pad_width, pad_mode=mode.lower())


def _regrouped(builder: Builder, x: Operand, old: list[str], new: list[str], factors: dict[str, int]) -> Operand:
    """Each string is an axis, and its letters are its factors, outermost first. `factors` sizes all but one of each."""
    need_rank(builder, x, len(old))
    sizes: dict[str, Any] = dict(factors)
    for axis, group in enumerate(old):
        known, others = math.prod(factors.get(each, 1) for each in group), set(group) - set(factors)
        if len(group) == 1 and others:
            sizes[group] = builder.shape(x)[axis]
        elif known < 1 or (whole := static_size(builder, x, axis)) % known or (not others and whole != known):
            raise bad_attribute(builder, f"Axis {axis} does not divide into blocks of {known}.", "Use a divisor of it.")
        elif others:
            sizes[others.pop()] = whole // known
    apart = builder.call("reshape", x, shape=[sizes[letter] for letter in "".join(old)])
    moved = in_order(builder, apart, "".join(old), "".join(new))
    return builder.call("reshape", moved, shape=[builder.product(sizes[letter] for letter in group) for group in new])


@converts("nn.depth_to_space")
def depth_to_space(
    builder: Builder, x: Operand, *, block_size: int = 1, layout: str = "NCHW", mode: str = "DCR"
) -> Operand:
    need_layout(builder, layout, "NCHW")
    if mode not in ("DCR", "CRD"):
        raise bad_attribute(builder, f'There is no `mode="{mode}"`.', 'Use "DCR" or "CRD".')
    deep = [axis.replace("C", "hwC" if mode == "DCR" else "Chw") for axis in layout]
    return _regrouped(builder, x, deep, _blocked(layout), {"h": block_size, "w": block_size})


@converts("nn.space_to_depth")
def space_to_depth(builder: Builder, x: Operand, *, block_size: int = 1, layout: str = "NCHW") -> Operand:
    need_layout(builder, layout, "NCHW")
    deep = [axis.replace("C", "hwC") for axis in layout]
    return _regrouped(builder, x, _blocked(layout), deep, {"h": block_size, "w": block_size})


def _blocked(layout: str) -> list[str]:
    return [axis + axis.lower() if axis in "HW" else axis for axis in layout]


@converts("layout_transform")
def layout_transform(builder: Builder, x: Operand, *, src_layout: str, dst_layout: str) -> Operand:
    """In "NCHW4c", `C` counts blocks of 4 channels, and `c` the channels of a block."""
    if sorted(re.sub("[^A-Z]", "", src_layout)) != sorted(re.sub("[^A-Z]", "", dst_layout)):
        message = f'"{src_layout}" and "{dst_layout}" have different axes.'
        raise bad_attribute(builder, message, "Use the same capital letters in both.")
    for layout, is_source in ((src_layout, True), (dst_layout, False)):
        axes = re.sub(r"\d", "", layout)
        if not re.fullmatch(r"([A-Z]|\d{1,9}[a-z])+", layout) or any(
            axes.count(axis) > 1 or axis.upper() not in axes for axis in axes
        ):
            raise bad_attribute(builder, f'"{layout}" is not a layout.', 'Write one such as "NHWC" or "NCHW4c".')
        factors = {axis: int(size) for size, axis in re.findall(r"(\d+)([a-z])", layout)}
        whole = [axis + axis.lower() * (axis.lower() in factors) for axis in src_layout if axis.isupper()]
        old, new = (list(axes), whole) if is_source else (whole, list(axes))
        need_rank(builder, x, len(old))
        x = _regrouped(builder, x, old, new, factors) if factors else in_order(builder, x, "".join(old), "".join(new))
    return x


def _transposed_convolution(rank: int, spatial: str) -> None:
    @converts(f"nn.conv{rank}d_transpose")
    def convolution(
        builder: Builder,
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
        need_layout(builder, kernel_layout, "IO" + spatial)
        need_rank(builder, weight, rank + 2)
        if channels is not None and groups > 0:
            need_size(builder, weight, kernel_layout.index("O"), channels // groups, "channels // groups")
        return builder.call(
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
