"""What ONNX Runtime's quantiser writes beyond ONNX's own operators. Most work on the real numbers, and round again."""

from __future__ import annotations

from typing import Any

from compiler.frontends.graph.axes import matrices_transposed
from compiler.frontends.onnx.contributed import contributed
from compiler.frontends.onnx.converter import OnnxNode
from compiler.frontends.onnx.operators.activations import of_rows
from compiler.frontends.onnx.operators.contributed_attention import MASKED, self_attention
from compiler.frontends.onnx.operators.contributed_layers import embed, summed
from compiler.frontends.onnx.operators.pooling import pooled
from compiler.frontends.onnx.operators.quantization import dequantize, integer_product, quantize, quantize_dynamically
from compiler.frontends.onnx.windows import spatial_rank, window_of
from compiler.ir.dtype import FLOAT32
from compiler.ir.graph import Operand


@contributed("QuantizeLinear")
def to_integers(node: OnnxNode, x: Operand, scale: Operand, zero: Operand | None = None, *, axis: int = 1) -> Operand:
    return quantize(node, x, node.widened(scale), zero, axis=axis)


@contributed("DequantizeLinear")
def to_reals(node: OnnxNode, x: Operand, scale: Operand, zero: Operand | None = None, *, axis: int = 1) -> Operand:
    return dequantize(node, x, scale, zero, axis=axis)


def _like(node: OnnxNode, x: Operand, real: Operand, scale: Operand, zero: Operand | None) -> Operand:
    """The real numbers, quantised to the type of `x`."""
    return quantize(node, real, scale, zero or node.number(0, node.dtype(x)))


@contributed("QLinearAdd", "QLinearMul")
def arithmetic(
    node: OnnxNode,
    a: Operand,
    a_scale: Operand,
    a_zero: Operand | None,
    b: Operand,
    b_scale: Operand,
    b_zero: Operand | None,
    scale: Operand,
    zero: Operand | None = None,
) -> Operand:
    left, right = dequantize(node, a, a_scale, a_zero), dequantize(node, b, b_scale, b_zero)
    return _like(node, a, node.call("add" if node.op_type == "QLinearAdd" else "multiply", left, right), scale, zero)


@contributed("QLinearSigmoid")
def sigmoid(
    node: OnnxNode, x: Operand, x_scale: Operand, x_zero: Operand | None, scale: Operand, zero: Operand | None = None
) -> Operand:
    return _like(node, x, node.call("sigmoid", dequantize(node, x, x_scale, x_zero)), scale, zero)


@contributed("QLinearLeakyRelu")
def leaky_relu(
    node: OnnxNode,
    x: Operand,
    x_scale: Operand,
    x_zero: Operand | None,
    scale: Operand,
    zero: Operand | None = None,
    *,
    alpha: float = 0.01,
) -> Operand:
    return _like(node, x, node.call("nn.leakyrelu", dequantize(node, x, x_scale, x_zero), alpha=alpha), scale, zero)


@contributed("QLinearSoftmax")
def softmax(
    node: OnnxNode,
    x: Operand,
    x_scale: Operand,
    x_zero: Operand | None,
    scale: Operand,
    zero: Operand,
    *,
    opset: int,
    axis: int = -1,
) -> Operand:
    """`opset` is that of the Softmax that it replaced."""
    real = dequantize(node, x, x_scale, x_zero)
    shares = node.call("nn.softmax", real, axis=node.axis(x, axis)) if opset >= 13 else of_rows(node, real, axis=axis)
    return _like(node, x, shares, scale, zero)


@contributed("QLinearGlobalAveragePool")
def global_average_pool(
    node: OnnxNode,
    x: Operand,
    x_scale: Operand,
    x_zero: Operand,
    scale: Operand,
    zero: Operand,
    *,
    channels_last: int = 0,
) -> Operand:
    axes = range(1, node.rank(x) - 1) if channels_last else range(2, node.rank(x))
    mean = node.call("mean", dequantize(node, x, x_scale, x_zero), axis=axes, keepdims=True)
    return _like(node, x, mean, scale, zero)


@contributed("QLinearAveragePool", channels_last=0)
def average_pool(
    node: OnnxNode,
    x: Operand,
    x_scale: Operand,
    x_zero: Operand | None,
    scale: Operand,
    zero: Operand | None = None,
    *,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **window: Any,
) -> Operand:
    if ceil_mode and count_include_pad:  # ONNX Runtime then counts what overhangs, unlike in its `AveragePool`
        raise node.unsupported("with both `ceil_mode` and `count_include_pad`")
    slide = window_of(node, spatial_rank(node, x), window).fitted(node, x)
    real = dequantize(node, x, x_scale, x_zero)
    mean = pooled(node, "avg", real, slide, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    return _like(node, x, mean, scale, zero)


@contributed("QLinearConcat")
def concat(node: OnnxNode, scale: Operand, zero: Operand, *inputs: Operand, axis: int) -> Operand:
    if not inputs or len(inputs) % 3:
        raise node.invalid("`QLinearConcat` needs a scale and a zero point after each tensor.")
    parts = [dequantize(node, *inputs[at : at + 3]) for at in range(0, len(inputs), 3)]
    return quantize(node, node.join(parts, axis), scale, zero)


@contributed("QLinearWhere")
def where(
    node: OnnxNode,
    condition: Operand,
    a: Operand,
    a_scale: Operand,
    a_zero: Operand,
    b: Operand,
    b_scale: Operand,
    b_zero: Operand,
    scale: Operand,
    zero: Operand,
) -> Operand:
    chosen = node.call("where", condition, dequantize(node, a, a_scale, a_zero), dequantize(node, b, b_scale, b_zero))
    return quantize(node, chosen, scale, zero)


def _scaled(node: OnnxNode, total: Operand, a_scale: Operand, b_scale: Operand) -> Operand:
    """An integer product as real numbers. `b_scale` may have a value for each column."""
    factor = node.call("multiply", node.widened(a_scale), node.widened(b_scale))
    return node.call("multiply", node.cast(total, FLOAT32), factor)


@contributed("QGemm")
def gemm(
    node: OnnxNode,
    a: Operand,
    a_scale: Operand,
    a_zero: Operand,
    b: Operand,
    b_scale: Operand,
    b_zero: Operand,
    c: Operand | None = None,
    scale: Operand | None = None,
    zero: Operand | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Operand:
    """Without a scale of its own, the result is real."""
    left, right = (matrices_transposed(node, each) if flag else each for each, flag in ((a, transA), (b, transB)))
    total = summed(node, integer_product(node, left, right, a_zero, b_zero), c)
    real = _scaled(node, total, node.call("multiply", a_scale, alpha), b_scale)
    return _like(node, a, real, scale, zero) if scale else real


@contributed("MatMulIntegerToFloat")
def real_product(
    node: OnnxNode,
    a: Operand,
    b: Operand,
    a_scale: Operand,
    b_scale: Operand,
    a_zero: Operand | None = None,
    b_zero: Operand | None = None,
    bias: Operand | None = None,
) -> Operand:
    real = _scaled(node, integer_product(node, a, b, a_zero, b_zero), a_scale, b_scale)
    return node.cast(summed(node, real, bias), node.dtype(a_scale))


@contributed("DynamicQuantizeMatMul")
def dynamic_product(
    node: OnnxNode, a: Operand, b: Operand, b_scale: Operand, b_zero: Operand | None = None, bias: Operand | None = None
) -> Operand:
    integers, a_scale, a_zero = quantize_dynamically(node, a)
    return real_product(node, integers, b, a_scale, b_scale, a_zero, b_zero, bias)


@contributed("QAttention", do_rotary=0, past_present_share_buffer=0)
def attention(
    node: OnnxNode,
    x: Operand,
    weights: Operand,
    bias: Operand,
    x_scale: Operand,
    weight_scale: Operand,
    mask: Operand | None = None,
    x_zero: Operand | None = None,
    weight_zero: Operand | None = None,
    past: Operand | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = MASKED,
    unidirectional: int = 0,
) -> tuple[Operand, Operand | None]:
    """Only the projection is of integers."""
    return self_attention(
        node,
        real_product(node, x, weights, x_scale, weight_scale, x_zero, weight_zero, bias),
        mask,
        past,
        None,
        heads=num_heads,
        widths=(),
        scale=scale,
        masked=mask_filter_value,
        is_causal=unidirectional,
    )


@contributed("QEmbedLayerNormalization")
def quantized_embed(
    node: OnnxNode, word_ids: Operand, segment_ids: Operand | None, *inputs: Operand | None, epsilon: float = 1e-12
) -> tuple[Operand, ...]:
    """After the ids come three tables, gamma and beta, then the mask, then five scales and five zero points."""
    quantized = zip(inputs[:5], inputs[6:11], inputs[11:], strict=False)
    match [x and scale and dequantize(node, x, scale, zero) for x, scale, zero in quantized]:
        case [words, positions, segments, gamma, beta] if words and positions and gamma and beta:
            return embed(
                node, word_ids, segment_ids, words, positions, segments, gamma, beta, inputs[5], epsilon=epsilon
            )
    raise node.invalid("`QEmbedLayerNormalization` needs its weights, each with a scale and a zero point.")
