"""Products, convolutions and pooling."""

from __future__ import annotations

from compiler.frontends.builder import Builder
from compiler.frontends.relay.operators.converter import (
    converts,
    each_axis,
    each_side,
    in_order,
    need_layout,
    need_rank,
    need_size,
    permuted,
    static_size,
)
from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.graph import Operand
from compiler.ir.origin import unsupported
from compiler.ops.attributes import Ints


def _in_one_type(builder: Builder, x: Operand, weight: Operand, out_dtype: DType | None) -> list[Operand]:
    """With an `out_dtype`, Relay multiplies operands of two types, such as uint8 by int8."""
    if out_dtype is None or builder.dtype(x) is builder.dtype(weight):
        return [x, weight]
    return [builder.call("astype", each, dtype=out_dtype) for each in (x, weight)]


def _transposed(builder: Builder, x: Operand, wanted: bool) -> Operand:
    rank = builder.rank(x)
    return permuted(builder, x, [*range(rank - 2), rank - 1, rank - 2]) if wanted and rank > 1 else x


@converts("nn.dense")
def dense(
    builder: Builder, x: Operand, weight: Operand, *, units: int | None = None, out_dtype: DType | None = None
) -> Operand:
    need_rank(builder, weight, 2)
    need_size(builder, weight, 0, units, "units")
    return builder.call("linear", *_in_one_type(builder, x, weight, out_dtype), out_dtype=out_dtype)


@converts("nn.matmul", "nn.batch_matmul")
def matmul(
    builder: Builder,
    x: Operand,
    y: Operand,
    *,
    units: int | None = None,
    out_dtype: DType | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Operand:
    x, y = _transposed(builder, x, transpose_a), _transposed(builder, y, transpose_b)
    return builder.call("matmul", *_in_one_type(builder, x, y, out_dtype), out_dtype=out_dtype)


def _convolutions(rank: int, spatial: str) -> None:
    @converts(f"nn.conv{rank}d")
    def convolution(
        builder: Builder,
        x: Operand,
        weight: Operand,
        *,
        strides: Ints = (1,) * rank,
        padding: Ints = (0,),
        dilation: Ints = (1,) * rank,
        groups: int = 1,
        channels: int | None = None,
        kernel_size: Ints | None = None,
        data_layout: str = "NC" + spatial,
        kernel_layout: str = "OI" + spatial,
        out_layout: str | None = None,
        out_dtype: DType | None = None,
    ) -> Operand:
        need_layout(builder, kernel_layout, "OI" + spatial)
        need_rank(builder, weight, rank + 2)
        outputs, inputs = (kernel_layout.index(letter) for letter in "OI")
        shape = builder.shape(weight)
        if groups > 1 and build.int_value(shape[outputs]) == groups and (static_size(builder, weight, inputs)) > 1:
            need_layout(builder, data_layout, "NC" + spatial)
            need_rank(builder, x, rank + 2)
            if build.int_value(builder.shape(x)[data_layout.index("C")]) == groups:
                # A depthwise weight may be (channels, multiplier, ...) for (channels * multiplier, 1, ...).
                ordered = in_order(builder, weight, kernel_layout, "OI" + spatial)
                weight = builder.call("reshape", ordered, shape=(-1, 1, *builder.shape(ordered)[2:]))
                kernel_layout, outputs = "OI" + spatial, 0
        need_size(builder, weight, outputs, channels, "channels")
        for letter, size in zip(spatial, kernel_size or (), strict=False):
            need_size(builder, weight, kernel_layout.index(letter), size, "kernel_size")
        return builder.call(
            f"nn.conv{rank}d",
            *_in_one_type(builder, x, weight, out_dtype),
            strides=strides,
            padding=each_side(builder, padding, rank),
            dilation=dilation,
            groups=groups,
            data_layout=data_layout,
            kernel_layout=kernel_layout,
            out_layout=out_layout,
            out_dtype=out_dtype,
        )


def _pools(kind: str, rank: int, spatial: str) -> None:
    def spatial_axes(builder: Builder, x: Operand, layout: str, out_layout: str | None) -> list[int]:
        need_layout(builder, layout, "NC" + spatial)
        need_rank(builder, x, rank + 2)
        if out_layout not in (None, layout):
            raise unsupported(builder.origin, "pooling that changes the layout", "Use `layout_transform` after it.")
        return [layout.index(letter) for letter in spatial]

    @converts(f"nn.{kind}_pool{rank}d")
    def pool(
        builder: Builder,
        x: Operand,
        *,
        pool_size: Ints,
        strides: Ints = (1,),
        dilation: Ints = (1,),
        padding: Ints = (0,),
        layout: str = "NC" + spatial,
        out_layout: str | None = None,
        ceil_mode: bool = False,
        count_include_pad: bool = False,
    ) -> Operand:
        spatial_axes(builder, x, layout, out_layout)
        given = {"pool_size": pool_size, "strides": strides, "dilation": dilation}
        window = {name: each_axis(builder, amounts, rank, name) for name, amounts in given.items()}
        return builder.call(
            f"nn.{kind}_pool{rank}d",
            x,
            **window,
            padding=each_side(builder, padding, rank),
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            layout=layout,
            keep_outside=ceil_mode,
        )

    @converts(f"nn.adaptive_{kind}_pool{rank}d")
    def adaptive_pool(
        builder: Builder,
        x: Operand,
        *,
        output_size: Ints = (),
        layout: str = "NC" + spatial,
        out_layout: str | None = None,
    ) -> Operand:
        axes = spatial_axes(builder, x, layout, out_layout)
        if not output_size:
            return x
        sizes = each_axis(builder, output_size, rank, "output_size")
        if kind == "avg":
            return builder.call(f"nn.adaptive_avg_pool{rank}d", x, output_size=sizes, layout=layout)
        if set(sizes) == {1}:
            return builder.call("max", x, axis=axes, keepdims=True)
        wholes = [static_size(builder, x, axis) for axis in axes]
        if any(size < 1 or whole % size for whole, size in zip(wholes, sizes, strict=True)):
            construct = "adaptive max pooling with windows of several sizes"
            raise unsupported(builder.origin, construct, "Use an `output_size` that divides the image's size.")
        window = [whole // size for whole, size in zip(wholes, sizes, strict=True)]
        return builder.call(f"nn.max_pool{rank}d", x, pool_size=window, strides=window, layout=layout)

    @converts(f"nn.global_{kind}_pool{rank}d")
    def global_pool(
        builder: Builder, x: Operand, *, layout: str = "NC" + spatial, out_layout: str | None = None
    ) -> Operand:
        return adaptive_pool(builder, x, output_size=(1,), layout=layout, out_layout=out_layout)


for _rank, _spatial in enumerate(("W", "HW", "DHW"), start=1):
    _convolutions(_rank, _spatial)
    _pools("max", _rank, _spatial)
    _pools("avg", _rank, _spatial)
