"""Convolutions."""

from __future__ import annotations

from compiler.frontends.halves import wider_type
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.windows import kernel_taps, spatial_rank, window_of
from compiler.ir.dtype import DType
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints


def with_bias(node: OnnxNode, image: Operand, bias: Operand | None, dtype: DType) -> Operand:
    """With a bias, a float16 image has been left in float32. It is rounded here."""
    if bias is not None:
        column = node.reshape(node.widened(bias), [node.shape(image)[1], *[1] * (node.rank(image) - 2)])
        image = node.call("add", image, column)
    return node.cast(image, dtype)


@converts("Conv")
def convolution(
    node: OnnxNode,
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
) -> Operand:
    rank, taps = spatial_rank(node, x), kernel_taps(node, weight, kernel_shape)
    _, strides, dilations, pads = window_of(node, rank, taps, strides, dilations, pads, auto_pad).fitted(
        node, x, auto_pad
    )
    geometry = {"strides": strides, "padding": pads, "dilation": dilations, "groups": group}
    result = node.call(f"nn.conv{rank}d", x, weight, **geometry, out_dtype=bias and wider_type(node.dtype(x)))
    return with_bias(node, result, bias, node.dtype(x))


@converts("ConvTranspose")
def transposed_convolution(
    node: OnnxNode,
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> Operand:
    """Here padding crops the result. A result that is asked to be larger than the stamps reach gains zeros."""
    rank, taps = spatial_rank(node, x), kernel_taps(node, weight, kernel_shape)
    window = window_of(node, rank, taps, strides, dilations, pads, auto_pad)
    extra = output_padding or (0,) * rank
    if len(extra) != rank or len(output_shape) not in (0, rank, rank + 2):
        raise node.invalid(f"`output_padding` and `output_shape` need {rank} numbers each.")
    if output_shape or auto_pad.startswith("SAME"):
        totals = [window.span(axis) + extra[axis] - window.strides[axis] for axis in range(rank)]
        for axis, size in enumerate(output_shape[-rank:]):
            totals[axis] += node.static_size(x, axis + 2) * window.strides[axis] - size
        window = window.padded_by(totals, auto_pad)
        if not auto_pad.startswith("SAME"):  # the zeros all go at the end
            before = [max(amount, 0) for amount in window.pads[:rank]]
            window = window._replace(pads=(*before, *(total - own for total, own in zip(totals, before, strict=True))))
    result = node.call(
        f"nn.conv{rank}d_transpose",
        x,
        weight,
        strides=window.strides,
        padding=[max(amount, 0) for amount in window.pads],
        output_padding=[own + max(-amount, 0) for own, amount in zip(extra, window.pads[rank:], strict=True)],
        dilation=window.dilations,
        groups=group,
        out_dtype=bias and wider_type(node.dtype(x)),
    )
    if min(window.pads[:rank]) < 0:
        widths = [width for amount in (0, 0, *window.pads[:rank]) for width in (max(-amount, 0), 0)]
        result = node.call("nn.pad", result, pad_width=widths)
    return with_bias(node, result, bias, node.dtype(x))
