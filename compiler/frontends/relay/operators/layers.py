"""Products, convolutions and pooling."""

from __future__ import annotations

from compiler.frontends.graph.axes import matrices_transposed
from compiler.frontends.graph.layers import adaptive_max_pool
from compiler.frontends.graph.movement import in_order
from compiler.frontends.relay.operators.converter import Relay, converts
from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints


def _in_one_type(relay: Relay, x: Operand, weight: Operand, out_dtype: DType | None) -> list[Operand]:
    """With an `out_dtype`, Relay multiplies operands of two types, such as uint8 by int8."""
    if out_dtype is None or relay.dtype(x) is relay.dtype(weight):
        return [x, weight]
    return [relay.call("astype", each, dtype=out_dtype) for each in (x, weight)]


@converts("nn.dense")
def dense(
    relay: Relay, x: Operand, weight: Operand, *, units: int | None = None, out_dtype: DType | None = None
) -> Operand:
    relay.need_rank(weight, 2)
    relay.need_size(weight, 0, units, "units")
    return relay.call("linear", *_in_one_type(relay, x, weight, out_dtype), out_dtype=out_dtype)


@converts("nn.matmul", "nn.batch_matmul")
def matmul(
    relay: Relay,
    x: Operand,
    y: Operand,
    *,
    units: int | None = None,
    out_dtype: DType | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Operand:
    x = matrices_transposed(relay, x) if transpose_a else x
    y = matrices_transposed(relay, y) if transpose_b else y
    return relay.call("matmul", *_in_one_type(relay, x, y, out_dtype), out_dtype=out_dtype)


def _convolutions(rank: int, spatial: str) -> None:
    @converts(f"nn.conv{rank}d")
    def convolution(
        relay: Relay,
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
        relay.need_layout(weight, kernel_layout, "OI" + spatial)
        outputs, inputs = (kernel_layout.index(letter) for letter in "OI")
        shape = relay.shape(weight)
        if groups > 1 and build.int_value(shape[outputs]) == groups and (relay.static_size(weight, inputs)) > 1:
            relay.need_layout(x, data_layout, "NC" + spatial)
            if build.int_value(relay.shape(x)[data_layout.index("C")]) == groups:
                # A depthwise weight may be (channels, multiplier, ...) for (channels * multiplier, 1, ...).
                ordered = in_order(relay, weight, kernel_layout, "OI" + spatial)
                weight = relay.call("reshape", ordered, shape=(-1, 1, *relay.shape(ordered)[2:]))
                kernel_layout, outputs = "OI" + spatial, 0
        relay.need_size(weight, outputs, channels, "channels")
        for letter, size in zip(spatial, kernel_size or (), strict=False):
            relay.need_size(weight, kernel_layout.index(letter), size, "kernel_size")
        return relay.call(
            f"nn.conv{rank}d",
            *_in_one_type(relay, x, weight, out_dtype),
            strides=strides,
            padding=relay.each_side(padding, rank),
            dilation=dilation,
            groups=groups,
            data_layout=data_layout,
            kernel_layout=kernel_layout,
            out_layout=out_layout,
            out_dtype=out_dtype,
        )


def _pools(kind: str, rank: int, spatial: str) -> None:
    def spatial_axes(relay: Relay, x: Operand, layout: str, out_layout: str | None) -> list[int]:
        relay.need_layout(x, layout, "NC" + spatial)
        if out_layout not in (None, layout):
            raise relay.refuse("pooling that changes the layout", "Use `layout_transform` after it.")
        return [layout.index(letter) for letter in spatial]

    @converts(f"nn.{kind}_pool{rank}d")
    def pool(
        relay: Relay,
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
        spatial_axes(relay, x, layout, out_layout)
        given = {"pool_size": pool_size, "strides": strides, "dilation": dilation}
        window = {name: relay.each_axis(amounts, rank, name) for name, amounts in given.items()}
        return relay.call(
            f"nn.{kind}_pool{rank}d",
            x,
            **window,
            padding=relay.each_side(padding, rank),
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            layout=layout,
            keep_outside=ceil_mode,
        )

    @converts(f"nn.adaptive_{kind}_pool{rank}d")
    def adaptive_pool(
        relay: Relay, x: Operand, *, output_size: Ints = (), layout: str = "NC" + spatial, out_layout: str | None = None
    ) -> Operand:
        axes = spatial_axes(relay, x, layout, out_layout)
        if not output_size:
            return x
        sizes = relay.each_axis(output_size, rank, "output_size")
        if kind == "avg":
            return relay.call(f"nn.adaptive_avg_pool{rank}d", x, output_size=sizes, layout=layout)
        return adaptive_max_pool(relay, x, dict(zip(axes, sizes, strict=True)))

    @converts(f"nn.global_{kind}_pool{rank}d")
    def global_pool(
        relay: Relay, x: Operand, *, layout: str = "NC" + spatial, out_layout: str | None = None
    ) -> Operand:
        return adaptive_pool(relay, x, output_size=(1,), layout=layout, out_layout=out_layout)


for _rank, _spatial in enumerate(("W", "HW", "DHW"), start=1):
    _convolutions(_rank, _spatial)
    _pools("max", _rank, _spatial)
    _pools("avg", _rank, _spatial)
