"""Attention, and the fused layers that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` use in inference."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from compiler.frontends.graph.builder import Size
from compiler.frontends.pytorch.operators.activations import dropout, safe_softmax
from compiler.frontends.pytorch.operators.arithmetic import add, binary, masked_fill, where
from compiler.frontends.pytorch.operators.aten import Aten, Tensor, Unavailable, Value
from compiler.frontends.pytorch.operators.converter import converts
from compiler.frontends.pytorch.operators.creation import full
from compiler.frontends.pytorch.operators.layers import layer_norm, linear, matmul
from compiler.frontends.pytorch.operators.views import chunk, flatten, transpose, unflatten, unsqueeze
from compiler.ir.dtype import INT32
from compiler.ops.loops import working_type

_KEY_PADDING = 1  # the `mask_type` of a mask of shape (batch, keys)
_LAYER_SETTINGS = 17  # the arguments of the fused encoder layer between its input and its mask


def _scores(aten: Aten, query: Tensor, key: Tensor, scale: Value | None) -> Tensor:
    scale = aten.static_size(query, -1) ** -0.5 if scale is None else scale
    return binary(aten, "multiply", matmul(aten, query, transpose(aten, key, -1, -2)), scale)


@converts("scaled_dot_product_attention")
def attention(
    aten: Aten,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Value | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    dtype = aten.dtype(query)
    query, key, value = (aten.cast(each, working_type(dtype)) for each in (query, key, value))
    if enable_gqa:
        heads = aten.static_size(query, -3)
        key, value = (
            aten.call("repeat", each, repeats=heads // aten.static_size(each, -3), axis=-3) for each in (key, value)
        )
    scores = _scores(aten, query, key, scale)
    if is_causal:
        scores = where(aten, aten.call("tril", full(aten, list(aten.shape(scores)[-2:]), True)), scores, -math.inf)
    if attn_mask is None:
        weights: Tensor = aten.call("nn.softmax", scores)
    elif aten.dtype(attn_mask).is_bool:
        weights = safe_softmax(aten, where(aten, attn_mask, scores, -math.inf), -1)
    else:
        weights = safe_softmax(aten, add(aten, scores, attn_mask), -1)
    return aten.cast(matmul(aten, dropout(aten, weights, dropout_p, train=True), value), dtype)


@converts("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    aten: Aten,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Tensor | None = None,
    scale: Value | None = None,
) -> list[Any]:
    is_grouped = aten.size(query, -3) != aten.size(key, -3)
    result = attention(aten, query, key, value, attn_mask, dropout_p, is_causal, scale, is_grouped)
    return [result, Unavailable("the sums that attention saves for training")]


@converts("_native_multi_head_attention")
def multi_head_attention(
    aten: Aten,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> list[Any]:
    """This path hides every place whose mask is not zero, even if the mask is of floats."""
    projections = zip((query, key, value), chunk(aten, qkv_weight, 3), chunk(aten, qkv_bias, 3), strict=True)
    query, key, value = (
        transpose(aten, unflatten(aten, linear(aten, *each), -1, [num_head, embed_dim // num_head]), 1, 2)
        for each in projections
    )
    scores = _scores(aten, query, key, None)
    if mask is not None:
        if mask_type == _KEY_PADDING and aten.rank(mask) == 2:
            mask = aten.call("expand_dims", mask, axis=[1, 2])
        scores = masked_fill(aten, scores, mask, -math.inf)
    weights = aten.call("nn.softmax", scores)
    result = linear(aten, flatten(aten, transpose(aten, matmul(aten, weights, value), 1, 2), 2), proj_weight, proj_bias)
    if not need_weights:
        return [result, None]
    return [result, aten.call("mean", weights, axis=[1]) if average_attn_weights else weights]


@converts("_transformer_encoder_layer_fwd")
def encoder_layer(
    aten: Aten,
    src: Tensor,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    ffn_weight_1: Tensor,
    ffn_bias_1: Tensor,
    ffn_weight_2: Tensor,
    ffn_bias_2: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Any:
        weights = (qkv_weight, qkv_bias, proj_weight, proj_bias)
        return multi_head_attention(aten, x, x, x, embed_dim, num_heads, *weights, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Any:
        hidden = aten.call("nn.gelu" if use_gelu else "nn.relu", linear(aten, x, ffn_weight_1, ffn_bias_1))
        return linear(aten, hidden, ffn_weight_2, ffn_bias_2)

    x = src
    for block, weight, bias in ((attend, norm_weight_1, norm_bias_1), (feed_forward, norm_weight_2, norm_bias_2)):
        if norm_first:
            x = add(aten, x, block(layer_norm(aten, x, [embed_dim], weight, bias, eps)))
        else:
            x = layer_norm(aten, add(aten, x, block(x)), [embed_dim], weight, bias, eps)
    return x


@dataclass
class _Ragged:
    """Sequences of several lengths, as `nn.TransformerEncoder` packs them. Here they stay padded."""

    padded: Tensor
    padding: Tensor


@converts("_nested_tensor_from_mask")
def pack(aten: Aten, t: Tensor, mask: Tensor, mask_check: bool = True) -> _Ragged:
    """Each sequence ends where its mask is first false."""
    return _Ragged(t, aten.call("equal", aten.call("cumprod", aten.cast(mask, INT32), axis=1), 0))


@converts("_transformer_encoder_layer_fwd")
def ragged_encoder_layer(aten: Aten, src: Any, *settings: Any) -> _Ragged:
    if not isinstance(src, _Ragged) or len(settings) != _LAYER_SETTINGS:
        raise aten.refuse("this form of the fused encoder layer", "Use `torch.export`.")
    arguments: list[Any] = [src.padded, *settings, src.padding, _KEY_PADDING]
    return _Ragged(encoder_layer(aten, *arguments), src.padding)


@converts("to_padded_tensor")
def unpack(aten: Aten, x: Any, padding: float, output_size: list[Size] | None = None) -> Tensor:
    if not isinstance(x, _Ragged) or not output_size:
        raise aten.refuse("a nested tensor outside `nn.TransformerEncoder`", "Pad the sequences, and use a mask.")
    return aten.broadcast(masked_fill(aten, x.padded, unsqueeze(aten, x.padding, -1), padding), output_size)
