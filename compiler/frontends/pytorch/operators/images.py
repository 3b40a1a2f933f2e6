"""Convolution, pooling and resizing, in one to three dimensions. PyTorch lets the batch axis be left out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from compiler.frontends.graph.layers import adaptive_max_pool, wider_type, with_bias
from compiler.frontends.graph.resizing import interpolated, nearest, source_places
from compiler.frontends.pytorch.operators.aten import Aten, Tensor, Unavailable
from compiler.frontends.pytorch.operators.converter import also_gives, converts, rounds_once
from compiler.ir.dtype import FLOAT64

_INDICES = Unavailable("the indices that a max pool returns", "Leave out `return_indices=True`.")
_CUBIC_SLOPE = -0.75
_SMALL_IMAGE = 128  # height plus width up to which PyTorch's CPU kernel ignores a scale that rounds to 1 or 2


def _each(amounts: Sequence[int] | None, rank: int, default: int) -> list[int]:
    given = list(amounts or [default])
    return given * rank if len(given) == 1 else given


def _batched(aten: Aten, x: Tensor, rank: int, apply: Callable[[Tensor], Tensor]) -> Tensor:
    if aten.rank(x) != rank + 1:
        return apply(x)
    return aten.call("squeeze", apply(aten.call("expand_dims", x, axis=[0])), axis=[0])


def _convolved(aten: Aten, x: Tensor, weight: Tensor, bias: Tensor | None, suffix: str, **attributes: Any) -> Tensor:
    rank = aten.rank(weight) - 2
    if rank not in (1, 2, 3):
        raise aten.refuse(f"a convolution in {rank} dimensions")

    def convolve(image: Tensor) -> Tensor:
        wider = bias and wider_type(aten.dtype(x))
        y = aten.call(f"nn.conv{rank}d{suffix}", image, weight, out_dtype=wider, **attributes)
        return with_bias(aten, y, bias, aten.dtype(x))

    return _batched(aten, x, rank, convolve)


@converts("conv1d", "conv2d", "conv3d", "_convolution_mode")
def conv(
    aten: Aten,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: list[int] | None = None,
    padding: Any = None,
    dilation: list[int] | None = None,
    groups: int = 1,
) -> Tensor:
    rank = aten.rank(weight) - 2
    dilation = _each(dilation, rank, 1)
    if padding == "same":
        spans = [step * (aten.static(size) - 1) for step, size in zip(dilation, aten.shape(weight)[2:], strict=True)]
        sides = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    else:
        sides = _each(None if padding == "valid" else padding, rank, 0) * 2
    strides = _each(stride, rank, 1)
    return _convolved(aten, x, weight, bias, "", strides=strides, padding=sides, dilation=dilation, groups=groups)


@converts("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def conv_transpose(
    aten: Aten,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: list[int] | None = None,
    padding: list[int] | None = None,
    output_padding: list[int] | None = None,
    groups: int = 1,
    dilation: list[int] | None = None,
) -> Tensor:
    rank = aten.rank(weight) - 2
    steps = {"strides": _each(stride, rank, 1), "dilation": _each(dilation, rank, 1)}
    sides = {"padding": _each(padding, rank, 0) * 2, "output_padding": _each(output_padding, rank, 0)}
    return _convolved(aten, x, weight, bias, "_transpose", groups=groups, **steps, **sides)


@converts("convolution", "_convolution")
def convolution(
    aten: Aten,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    *cudnn_settings: Any,
) -> Tensor:
    if transposed:
        return conv_transpose(aten, x, weight, bias, stride, padding, output_padding, groups, dilation)
    return conv(aten, x, weight, bias, stride, padding, dilation, groups)


def _declare_pools(rank: int) -> None:
    def pooled(
        aten: Aten,
        kind: str,
        x: Tensor,
        size: list[int],
        stride: list[int] | None,
        padding: list[int] | None,
        **rest: Any,
    ) -> Tensor:
        window = {"pool_size": _each(size, rank, 1), "strides": _each(stride or size, rank, 1)}
        window["padding"] = _each(padding, rank, 0) * 2
        return _batched(aten, x, rank, lambda image: aten.call(f"nn.{kind}_pool{rank}d", image, **window, **rest))

    @converts(f"max_pool{rank}d")
    def max_pool(
        aten: Aten,
        x: Tensor,
        kernel_size: list[int],
        stride: list[int] | None = None,
        padding: list[int] | None = None,
        dilation: list[int] | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        return pooled(
            aten, "max", x, kernel_size, stride, padding, dilation=_each(dilation, rank, 1), ceil_mode=ceil_mode
        )

    converts(f"max_pool{rank}d_with_indices")(also_gives(max_pool, _INDICES))

    @converts(f"avg_pool{rank}d")
    def avg_pool(
        aten: Aten,
        x: Tensor,
        kernel_size: list[int],
        stride: list[int] | None = None,
        padding: list[int] | None = None,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        if divisor_override and ceil_mode:
            raise aten.refuse("an average pool with both `ceil_mode` and `divisor_override`")
        average = partial(pooled, aten, "avg", size=kernel_size, stride=stride, padding=padding, ceil_mode=ceil_mode)
        if not divisor_override:
            return average(x, count_include_pad=count_include_pad)
        # The sum of a window is the average of its elements times their number, which is exact for integers too.
        scaled = aten.call("multiply", aten.widened(x), math.prod(_each(kernel_size, rank, 1)))
        return aten.cast(aten.call("divide", average(scaled, count_include_pad=True), divisor_override), aten.dtype(x))

    @converts(f"adaptive_avg_pool{rank}d", *[f"_adaptive_avg_pool{rank}d"] * (rank > 1))
    def adaptive_avg_pool(aten: Aten, x: Tensor, output_size: list[int]) -> Tensor:
        name, sizes = f"nn.adaptive_avg_pool{rank}d", _each(output_size, rank, 1)
        return _batched(aten, x, rank, lambda image: aten.call(name, image, output_size=sizes))

    @converts(f"adaptive_max_pool{rank}d")
    def adaptive_max(aten: Aten, x: Tensor, output_size: list[int]) -> list[Any]:
        return [adaptive_max_pool(aten, x, dict(enumerate(_each(output_size, rank, 1), -rank))), _INDICES]


def _axes_to_resize(
    aten: Aten, x: Tensor, output_size: list[int] | None, scales: Sequence[Any]
) -> list[tuple[int, int, int, float | None]]:
    """Each axis with its old size, its new size and its scale. Scales come as one list, or one by one."""
    factors = scales[0] if scales and isinstance(scales[0], list) else scales
    plans = []
    for place in range(aten.rank(x) - 2):
        old, scale = aten.static_size(x, place + 2), factors[place] if place < len(factors) else None
        plans.append((place + 2, old, output_size[place] if output_size else int(old * (scale or 0)), scale))
    return plans


def _declare_nearest(name: str, offset: float) -> None:
    @converts(*(f"{name}{rank}d" for rank in (1, 2, 3)))
    def upsample(aten: Aten, x: Tensor, output_size: list[int] | None, *scales: Any) -> Tensor:
        """PyTorch multiplies by a float32 step, and which neighbour it picks depends on that rounding."""
        plans = _axes_to_resize(aten, x, output_size, scales)
        is_small = not offset and len(plans) == 2 and sum(plan[2] for plan in plans) <= _SMALL_IMAGE
        for axis, old, new, given in plans:
            scale = None if is_small and new in (old, 2 * old) else given
            step = np.float32(1 / scale) if scale else np.float32(old) / np.float32(new)
            places = (source_places(aten, "asymmetric", new, new) + offset) * step
            x = nearest(aten, x, axis, places.astype(np.float32), "floor")
        return x


def _declare_smooth(names: list[str], slope: float | None) -> None:
    @converts(*names)
    @rounds_once
    def upsample(aten: Aten, x: Tensor, output_size: list[int] | None, align_corners: bool, *scales: Any) -> Tensor:
        if not aten.dtype(x).is_float:
            raise aten.refuse("interpolating integers", "Convert the image with `.float()`.")
        for axis, old, new, scale in _axes_to_resize(aten, x, output_size, scales):
            if new != old or slope:
                places = source_places(aten, "align_corners" if align_corners else "half_pixel", old, new, scale)
                if aten.dtype(x) is FLOAT64 and not align_corners:  # those places are only as exact as float32
                    places = (np.arange(new) + 0.5) / (scale or new / old) - 0.5
                x = interpolated(aten, x, axis, places, slope)
        return x


for _rank in (1, 2, 3):
    _declare_pools(_rank)
_declare_nearest("upsample_nearest", 0)
_declare_nearest("_upsample_nearest_exact", 0.5)
_declare_smooth(["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"], None)
_declare_smooth(["upsample_bicubic2d"], _CUBIC_SLOPE)


@converts("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(
    aten: Aten, x: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    method = ["bilinear", "nearest", "bicubic"][interpolation_mode]
    padding, layout = ["zeros", "border", "reflection"][padding_mode], "NCHW" if aten.rank(x) == 4 else "NCDHW"
    return aten.call(
        "image.grid_sample", x, grid, method=method, layout=layout, padding_mode=padding, align_corners=align_corners
    )
