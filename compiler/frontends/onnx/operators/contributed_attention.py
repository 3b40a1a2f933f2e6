"""ONNX Runtime's forms of attention. Inside, queries, keys and values are all (batch, heads, tokens, width)."""

from __future__ import annotations

import math

from compiler.frontends.graph.axes import along, matrices_transposed, positions
from compiler.frontends.graph.builder import terms
from compiler.frontends.graph.movement import cut
from compiler.frontends.onnx.contributed import contributed
from compiler.frontends.onnx.converter import OnnxNode
from compiler.frontends.onnx.operators.contributed_layers import summed
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.expr import Expr, Or
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints
from compiler.ops.loops import replaced
from compiler.ops.sizes import larger

MASKED = -10_000.0  # what is added to the score of a masked key, unless a node says otherwise

# Steps that the forms share


def _in_heads(node: OnnxNode, x: Operand, heads: int) -> Operand:
    if node.rank(x) != 3 or heads < 1 or node.static_size(x, 2) % heads:
        raise node.invalid(f"It needs (batch, tokens, features), with features that divide into {heads} heads.")
    apart = node.reshape(x, [*node.shape(x)[:2], heads, node.static_size(x, 2) // heads])
    return node.permute(apart, [0, 2, 1, 3])


def _heads_joined(node: OnnxNode, x: Operand) -> Operand:
    batch, heads, tokens, width = node.shape(x)
    return node.reshape(node.permute(x, [0, 2, 1, 3]), [batch, tokens, node.product([heads, width])])


def _scores(node: OnnxNode, query: Operand, key: Operand, scale: float) -> Operand:
    product = node.call("matmul", node.widened(query), matrices_transposed(node, node.widened(key)))
    return node.call("multiply", product, scale or node.static_size(query, -1) ** -0.5)


def _mixed(node: OnnxNode, weights: Operand, value: Operand) -> Operand:
    return node.cast(_heads_joined(node, node.call("matmul", weights, node.widened(value))), node.dtype(value))


def _rotated(node: OnnxNode, x: Operand, places: Operand, cos: Operand, sin: Operand, interleaved: int) -> Operand:
    """Turns pairs of each head's first features. `places` is (batch, tokens), and picks rows of the two tables."""
    call, pairs, wide = node.call, node.static_size(cos, -1), node.widened(x)
    rows = call("expand_dims", places, axis=1)
    cos, sin = (node.widened(call("take", table, rows, axis=0)) for table in (cos, sin))
    if interleaved:
        first, second = (node.slice(wide, 3, start, 2 * pairs, 2) for start in (0, 1))
    else:
        first, second = (node.slice(wide, 3, start, start + pairs) for start in (0, pairs))
    halves = [
        call("subtract", call("multiply", first, cos), call("multiply", second, sin)),
        call("add", call("multiply", second, cos), call("multiply", first, sin)),
    ]
    turned = [node.reshape(node.stack(halves, 4), [*node.shape(x)[:3], 2 * pairs])] if interleaved else halves
    rest = [node.slice(wide, 3, 2 * pairs)] if 2 * pairs < node.static_size(x, 3) else []
    return node.cast(node.join([*turned, *rest], 3), node.dtype(x))


def _counted_from(node: OnnxNode, starts: Operand, x: Operand) -> Operand:
    """The places of the tokens of `x`, as (batch, tokens). There is a start for each sequence, or one for all."""
    steps = node.call("arange", start=0, end=node.size(x, 2), dtype=INT64)
    return node.call("add", along(node, node.cast(starts, INT64), 0, 2), steps)


@contributed("RotaryEmbedding", scale=1.0, is_packed_batching=0)
def rotary_embedding(
    node: OnnxNode,
    x: Operand,
    position_ids: Operand,
    cos: Operand,
    sin: Operand,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Operand:
    """A single position is that of the first token."""
    if rotary_embedding_dim:
        if node.static_size(cos, -1) != rotary_embedding_dim // 2:
            raise node.unsupported("with tables that are not half as wide as `rotary_embedding_dim`")
    else:
        num_heads = node.static_size(x, -1) // max(2 * node.static_size(cos, -1), 1)
    heads = x if node.rank(x) == 4 else _in_heads(node, x, num_heads)
    places = position_ids if node.rank(position_ids) == 2 else _counted_from(node, position_ids, heads)
    turned = _rotated(node, heads, places, cos, sin, interleaved)
    return turned if node.rank(x) == 4 else _heads_joined(node, turned)


# Attention with a cache that grows


def _unmasked(node: OnnxNode, mask: Operand, scores: Operand) -> Operand:
    """A mask has a flag for each key or each score. A vector has the sequences' ends, and perhaps then their starts."""
    if node.rank(mask) in (2, 3):
        return node.call("expand_dims", node.call("greater", mask, 0), axis=range(1, 5 - node.rank(mask)))
    if node.rank(mask) != 1:
        raise node.unsupported(f"with a mask of rank {node.rank(mask)}")
    batch, keys = node.size(scores, 0), positions(node, scores, 3)
    surplus = node.formula(terms(node.size(mask, 0)) - terms(batch))
    has_starts = terms(surplus) == terms(batch) or bool(node.given_size(*node.sizes([surplus])))
    ends, *starts = (
        along(node, node.cast(each, INT64), 0, 4) for each in cut(node, mask, 0, [batch] * (1 + has_starts))
    )
    before_end = node.call("less", keys, ends)
    return node.call("logical_and", before_end, node.call("greater_equal", keys, *starts)) if starts else before_end


def _attended(
    node: OnnxNode,
    scores: Operand,
    value: Operand,
    mask: Operand | None,
    masked: float,
    past: Operand | None,
    is_causal: int,
) -> Operand:
    is_placeholder = mask and node.rank(mask) == 2 and node.size(mask, 1) == 1  # ONNX Runtime ignores such a mask
    if mask and not is_placeholder:
        scores = node.call("where", _unmasked(node, mask, scores), scores, node.call("add", scores, masked))
    if is_causal and node.size(scores, 2) != 1:
        scores = node.call("where", _is_not_later(node, scores, past), scores, -math.inf)
    return _mixed(node, node.call("nn.softmax", scores), value)


def _is_not_later(node: OnnxNode, scores: Operand, past: Operand | None) -> Operand:
    """A lone query sees every key. Several need a new key each, or nothing says which key is whose."""
    (*_, queries, keys), (held,) = node.shape(scores), node.sizes([node.shape(past)[-2] if past else 0])
    places = node.call("add", positions(node, scores, 2), node.size_scalar(held))
    is_seen = node.call("less_equal", positions(node, scores, 3), places)
    if (surplus := terms(keys) - terms(held) - terms(queries)) == 0:
        return is_seen
    if surplus.constant is not None and terms(queries).constant is not None:
        raise node.unsupported("that is unidirectional, with more or fewer new keys than queries")
    is_paired = build.equal(*node.sizes([node.formula(surplus), 0]))
    node.require(
        build.binary(Or, build.equal(queries, 1), is_paired), "unidirectional attention needs a key for each query"
    )
    return node.call("logical_or", is_seen, node.call("equal", node.size_scalar(queries), 1))


def self_attention(
    node: OnnxNode,
    projected: Operand,
    mask: Operand | None,
    past: Operand | None,
    score_bias: Operand | None,
    *,
    heads: int,
    widths: Ints,
    scale: float,
    masked: float,
    is_causal: int,
) -> tuple[Operand, Operand | None]:
    """`projected` has the queries, the keys and the values side by side. The cache stacks keys on values."""
    if len(widths := widths or (node.static_size(projected, -1) // 3,) * 3) != 3:
        raise node.invalid("`qkv_hidden_sizes` needs three numbers.")
    query, key, value = (_in_heads(node, each, heads) for each in cut(node, projected, -1, widths))
    if past is not None:
        key, value = (node.join([node.pick(past, at), new], 2) for at, new in enumerate((key, value)))
    scores = summed(node, _scores(node, query, key, scale), score_bias)
    present = node.stack([key, value], 0) if node.wants(1) else None
    return _attended(node, scores, value, mask, masked, past, is_causal), present


@contributed("Attention", do_rotary=0, rotary_embedding_dim=0, past_present_share_buffer=0)
def attention(
    node: OnnxNode,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    past: Operand | None = None,
    score_bias: Operand | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Ints = (),
    scale: float = 0.0,
    mask_filter_value: float = MASKED,
    unidirectional: int = 0,
) -> tuple[Operand, Operand | None]:
    projected = node.cast(summed(node, node.call("matmul", x, weights), bias), node.dtype(x))
    return self_attention(
        node,
        projected,
        mask,
        past,
        score_bias,
        heads=num_heads,
        widths=qkv_hidden_sizes,
        scale=scale,
        masked=mask_filter_value,
        is_causal=unidirectional,
    )


@contributed("MultiHeadAttention")
def multi_head_attention(
    node: OnnxNode,
    query: Operand,
    key: Operand,
    value: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    score_bias: Operand | None = None,
    past_key: Operand | None = None,
    past_value: Operand | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = MASKED,
    unidirectional: int = 0,
) -> tuple[Operand, Operand, Operand]:
    """Keys and values that come in heads are from an earlier step, and have had their bias."""
    width = node.static_size(query, -1)

    def prepared(x: Operand, start: int) -> Operand:
        if node.rank(x) == 4:
            return x
        own_bias = bias and node.slice(bias, 0, start, start + node.static_size(x, -1))
        return _in_heads(node, node.cast(summed(node, x, own_bias), node.dtype(x)), num_heads)

    query, key, value = prepared(query, 0), prepared(key, width), prepared(value, 2 * width)
    if past_key and past_value:
        key, value = node.join([past_key, key], 2), node.join([past_value, value], 2)
    scores = summed(node, _scores(node, query, key, scale), score_bias)
    return _attended(node, scores, value, mask, mask_filter_value, past_key, unidirectional), key, value


# Attention with a cache in which each sequence has a length of its own


def _appended(node: OnnxNode, past: Operand, new: Operand, starts: Operand, total: Expr) -> Operand:
    """The cache, with room for `total` tokens. Each sequence's new rows go at its start, and zeros follow them."""
    if node.rank(past) != 4:
        raise node.invalid("A cache must be (batch, heads, tokens, width).")
    call, held, added = node.call, node.shape(past)[2], node.size_scalar(node.shape(new)[2])
    room = node.formula(larger(terms(held), terms(total), node.origin))
    slots = along(node, call("arange", start=0, end=room, dtype=INT64), 2, 4)
    beyond = call("subtract", slots, starts)
    is_filled = call("less", beyond, added)
    rows = call("where", call("less", beyond, 0), slots, call("add", beyond, node.size_scalar(held)))
    sources = node.broadcast(call("where", is_filled, rows, 0), replaced(node.shape(new), 2, *node.sizes([room])))
    return call("where", is_filled, call("gather_elements", node.join([past, new], 2), sources, axis=2), 0)


def _places_of(node: OnnxNode, given: Operand, query: Operand, total_length: Operand) -> Operand:
    """In a first prompt, every sequence counts on from the very first of the given places."""
    total, tokens = node.cast(node.reshape(total_length, []), INT64), node.size_scalar(node.shape(query)[2])
    counted = _counted_from(node, node.slice(node.pick(given, 0), 0, 0, 1), query)
    return node.call("where", node.call("equal", total, tokens), counted, node.cast(given, INT64))


def _softmax_with_sink(node: OnnxNode, scores: Operand, sink: Operand) -> Operand:
    """The sink is the score of one more key, whose value is zero."""
    column = node.broadcast(along(node, node.widened(sink), 1, 4), [*node.shape(scores)[:3], 1])
    return cut(node, node.call("nn.softmax", node.join([scores, column], 3)), 3, [node.size(scores, 3), 1])[0]


@contributed(
    "GroupQueryAttention",
    k_quant_type="NONE",
    v_quant_type="NONE",
    kv_cache_bit_width=0,
    qk_output=0,
    sliding_window_cache=0,
)
def group_query_attention(
    node: OnnxNode,
    query: Operand,
    key: Operand | None,
    value: Operand | None,
    past_key: Operand | None,
    past_value: Operand | None,
    last_places: Operand,
    total_length: Operand,
    cos: Operand | None = None,
    sin: Operand | None = None,
    position_ids: Operand | None = None,
    score_bias: Operand | None = None,
    sink: Operand | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    qk_norm_epsilon: float = 1e-6,  # concerns only an input that is unsupported
) -> tuple[Operand, Operand, Operand]:
    """Several heads of queries share each head of keys. Without `key` and `value`, `query` holds all three."""
    call = node.call
    if kv_num_heads < 1 or num_heads % kv_num_heads:
        raise node.invalid(f"{num_heads} heads of queries do not divide among {kv_num_heads} heads of keys.")
    if local_window_size == 0:
        raise node.unsupported("with a window of no keys")
    if key and value:
        query = _in_heads(node, query, num_heads)
        key, value = (_in_heads(node, each, kv_num_heads) for each in (key, value))
    else:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        query, key, value = cut(node, _in_heads(node, query, sum(counts)), 1, counts)

    # A first prompt may be padded, and then has more tokens than its sequence will.
    lengths = along(node, call("add", node.cast(last_places, INT64), 1), 0, 4)
    starts = call("maximum", call("subtract", lengths, node.size_scalar(node.shape(query)[2])), 0)
    if do_rotary:
        if not (cos and sin):
            raise node.invalid("`do_rotary` needs the tables of cosines and sines.")
        places = (
            _places_of(node, position_ids, query, total_length) if position_ids else _counted_from(node, starts, query)
        )
        query, key = (_rotated(node, each, places, cos, sin, rotary_interleaved) for each in (query, key))

    total_length = node.reshape(total_length, [])
    total = node.read_size(total_length, "total") if node.sources(total_length) else node.as_sizes(total_length)[0]
    present = [
        _appended(node, past or node.slice(new, 2, 0, 0), new, starts, total)
        for past, new in ((past_key, key), (past_value, value))
    ]
    in_use = (call("strided_slice", each, axes=[2], begin=[0], end=[total], assume_inbound=True) for each in present)
    shared_key, shared_value = (call("repeat", each, repeats=num_heads // kv_num_heads, axis=1) for each in in_use)

    scores = _scores(node, query, shared_key, scale)
    if softcap > 0:
        scores = call("multiply", call("tanh", call("divide", scores, softcap)), softcap)
    scores, keys = summed(node, scores, score_bias), positions(node, scores, 3)
    ends = (
        call("minimum", call("add", call("add", starts, 1), positions(node, scores, 2)), lengths) if causal else lengths
    )
    is_seen = call("less", keys, ends)
    if local_window_size > 0:
        is_seen = call("logical_and", is_seen, call("greater_equal", keys, call("subtract", ends, local_window_size)))
    scores = call("where", is_seen, scores, -math.inf)
    if sink is None and smooth_softmax == 1:
        sink = node.number(0, node.dtype(scores))
    weights = _softmax_with_sink(node, scores, sink) if sink else call("nn.softmax", scores)
    return _mixed(node, weights, shared_value), present[0], present[1]
