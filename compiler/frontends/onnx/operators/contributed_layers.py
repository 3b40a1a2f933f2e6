"""ONNX Runtime's fused layers, taken apart again. lowerlab's own passes then fuse the parts in their way."""

from __future__ import annotations

from typing import Any

from compiler.frontends.graph.axes import matrices_transposed
from compiler.frontends.graph.layers import scaled_product
from compiler.frontends.graph.norms import normalized
from compiler.frontends.onnx.contributed import Floats, contributed
from compiler.frontends.onnx.converter import OnnxNode
from compiler.frontends.onnx.operators.algebra import gemm
from compiler.frontends.onnx.operators.convolution import convolution
from compiler.ir.dtype import INT32
from compiler.ir.graph import Operand


def summed(node: OnnxNode, first: Operand, *others: Operand | None) -> Operand:
    """Of those that are given, in the type that they are worked on in."""
    total = node.widened(first)
    for each in filter(None, others):
        total = node.call("add", total, node.widened(each))
    return total


@contributed("Gelu", "BiasGelu", "FastGelu")
def gelu(node: OnnxNode, x: Operand, bias: Operand | None = None) -> Operand:
    operator = "nn.gelu_tanh" if node.op_type == "FastGelu" else "nn.gelu"
    return node.cast(node.call(operator, summed(node, x, bias)), node.dtype(x))


@contributed("QuickGelu")
def quick_gelu(node: OnnxNode, x: Operand, *, alpha: float = 1.702) -> Operand:
    wide = node.widened(x)
    gate = node.call("sigmoid", node.call("multiply", wide, alpha))
    return node.cast(node.call("multiply", wide, gate), node.dtype(x))


@contributed("SimplifiedLayerNormalization", domain="", stash_type=1)
def rms_norm(node: OnnxNode, x: Operand, scale: Operand, *, axis: int = -1, epsilon: float = 1e-5) -> Operand:
    axes = range(node.axis(x, axis), node.rank(x))
    return node.cast(normalized(node, "nn.rms_norm", x, [scale], axes, epsilon), node.dtype(scale))


def _skip_norm(
    node: OnnxNode, operator: str, addends: list[Any], weights: list[Operand | None], epsilon: float
) -> tuple[Operand | None, ...]:
    if node.wants(1) or node.wants(2):
        raise node.unsupported("with the statistics that it saves for training", "Export the model for inference.")
    total, dtype = summed(node, *addends), node.dtype(addends[0])
    result = normalized(node, operator, total, weights, [node.rank(total) - 1], epsilon)
    return node.cast(result, dtype), None, None, node.cast(total, dtype)


@contributed("SkipLayerNormalization")
def skip_layer_norm(
    node: OnnxNode,
    x: Operand,
    skip: Operand,
    gamma: Operand,
    beta: Operand | None = None,
    bias: Operand | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Operand | None, ...]:
    return _skip_norm(node, "nn.layer_norm", [x, skip, bias], [gamma, beta], epsilon)


@contributed("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    node: OnnxNode, x: Operand, skip: Operand, gamma: Operand, bias: Operand | None = None, *, epsilon: float = 1e-12
) -> tuple[Operand | None, ...]:
    return _skip_norm(node, "nn.rms_norm", [x, skip, bias], [gamma], epsilon)


@contributed("EmbedLayerNormalization")
def embed(
    node: OnnxNode,
    word_ids: Operand,
    segment_ids: Operand | None,
    words: Operand,
    positions: Operand,
    segments: Operand | None,
    gamma: Operand,
    beta: Operand,
    mask: Operand | None = None,
    position_ids: Operand | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,  # says only whether the second output is used
) -> tuple[Operand, Operand, Operand]:
    """The second output is the number of tokens in each sequence, which `Attention` takes for a mask."""
    if node.rank(word_ids) != 2:
        raise node.invalid(f"The tokens must be a matrix, but have rank {node.rank(word_ids)}.")
    position_ids = position_ids or node.call("arange", start=0, end=node.size(word_ids, 1))
    tables = [(words, word_ids), (positions, position_ids), (segments, segment_ids)]
    total = summed(node, *(node.call("take", table, ids, axis=0) for table, ids in tables if table and ids))
    result = normalized(node, "nn.layer_norm", total, [gamma, beta], [2], epsilon)
    if mask is None:
        lengths = node.call("zeros", shape=node.shape(word_ids)[:1], dtype=INT32)
    else:
        lengths = node.call("sum", node.cast(node.call("equal", mask, 1), INT32), axis=1)
    return node.cast(result, node.dtype(words)), lengths, node.cast(total, node.dtype(words))


@contributed("FusedMatMul")
def fused_matmul(
    node: OnnxNode,
    a: Operand,
    b: Operand,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Operand:
    def arranged(x: Operand, has_rows_first: int, is_transposed: int) -> Operand:
        if has_rows_first and (rank := node.rank(x)) > 2:
            x = node.permute(x, [*range(1, rank - 1), 0, rank - 1])
        return matrices_transposed(node, x) if is_transposed else x

    left, right = arranged(a, transBatchA, transA), arranged(b, transBatchB, transB)
    return scaled_product(node, "matmul", left, right, None, (alpha, 0))


def _activated(node: OnnxNode, x: Operand, activation: str, *settings: float) -> Operand:
    match activation, settings:
        case "", _:
            return x
        case "Relu", _:
            return node.call("nn.relu", x)
        case "Tanh" | "Sigmoid", _:
            return node.call(activation.lower(), x)
        case "LeakyRelu", (alpha, *_):
            return node.call("nn.leakyrelu", x, alpha=alpha)
        case "Clip", (lowest, highest):
            return node.call("minimum", node.call("maximum", x, lowest), highest)
        case "HardSigmoid", (alpha, beta):
            return _activated(node, node.call("add", node.call("multiply", x, alpha), beta), "Clip", 0, 1)
        case "HardSwish", _:
            return node.call("multiply", x, _activated(node, x, "HardSigmoid", 1 / 6, 0.5))
    raise node.unsupported(f'with the activation "{activation}" and the parameters {list(settings)}')


@contributed("FusedConv")
def fused_convolution(
    node: OnnxNode,
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    addend: Operand | None = None,
    *,
    activation: str = "",
    activation_params: Floats = (),
    group: int = 1,
    **window: Any,
) -> Operand:
    total = summed(node, convolution(node, x, weight, bias, group=group, **window), addend)
    return node.cast(_activated(node, total, activation, *activation_params), node.dtype(x))


@contributed("FusedGemm")
def fused_gemm(
    node: OnnxNode,
    a: Operand,
    b: Operand,
    c: Operand | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Operand:
    product = gemm(node, a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    settings = (each for each in (activation_alpha, activation_beta) if each is not None)
    return _activated(node, product, activation, *settings)
