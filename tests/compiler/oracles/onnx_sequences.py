"""Generators for the operators that work along time: recurrent layers, attention, signals and n-grams."""

import itertools

import numpy as np

from tests.compiler.oracles.onnx_draws import code_of, draws

_GATES = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}  # and how many activations


@draws("RNN GRU LSTM")
def recurrent(d):
    (gates, functions), (steps, batch, depth, width) = _GATES[d.name], d.several(4, 1, 3)
    ways = 1 + (d.option("direction", "forward", "reverse", "bidirectional") == "bidirectional")
    d.set("hidden_size", width), d.flag("linear_before_reset")
    order = -1 if d.option("layout", 0, 0, 1) else 1
    if order < 0:
        d.runtime_fault = "It has no kernel for `layout`. The reference has no lengths, clipping or other activations."
    else:
        d.option("clip", 0.5, 3.0), d.flag("input_forget")
    if order > 0 and d.chance():
        names = d.random.choices(
            ["Sigmoid", "Tanh", "Relu", "Softsign", "HardSigmoid", "LeakyRelu"], k=ways * functions
        )
        d.set("activations", names)
        if alphas := [d.pick(0.1, 0.3) for name in names if name in ("HardSigmoid", "LeakyRelu")]:
            d.set("activation_alpha", alphas)
        if betas := [d.pick(0.4, 0.6) for name in names if name == "HardSigmoid"]:
            d.set("activation_beta", betas)
    d.scale, d.floor, d.looseness, d.output_count = 0.5, 1, 5, d.between(1, len(d.schema.outputs))
    first = [*[ways, batch][::order], width]
    lengths = d.integers([batch], 0, steps, "int32") if order > 0 else None
    optional = [d.ordinary([ways, 2 * gates * width]), lengths, d.ordinary(first)]
    optional += [d.ordinary(first), d.ordinary([ways, 3 * width])] * (d.name == "LSTM")
    x = d.ordinary([*[steps, batch][::order], depth])
    return [x, *(d.ordinary([ways, gates * width, size]) for size in (depth, width)), *map(d.maybe, optional)]


@draws("Attention")
def attention(d):
    batch, queries, keys, past, depth, width = d.several(6, 1, 4)
    heads = d.between(1, 2)
    query_heads, is_flat, has_past = heads * d.between(1, 2), d.chance(), d.chance(0.3)
    shapes = [[batch, query_heads, queries, depth], [batch, heads, keys, depth], [batch, heads, keys, width]]
    if is_flat:
        d.set("q_num_heads", query_heads), d.set("kv_num_heads", heads)
        shapes = [[batch, length, count * size] for _, count, length, size in shapes]
    d.flag("is_causal"), d.option("scale", 0.25, 1.0), d.option("softcap", 0.0, 2.0), d.option("softmax_precision", 1)
    (
        d.option("left_window_size", -1, 2),
        d.option("right_window_size", -1, 1),
        d.option("qk_matmul_output_mode", 0, 1, 2, 3),
    )
    d.scale, d.floor, d.looseness, d.precision = 1, 2, 3, "float32"
    if d.attributes.get("is_causal") and has_past and queries == 1 < keys:
        d.unsettled = "The runtime lets a single query see every new key, which the specification hides."
    mask = d.ordinary([queries, keys + past * has_past], d.pick("bool", d.dtype))
    mask[:, 0] = 1
    pasts = [d.ordinary([batch, heads, past, size]) if has_past else None for size in (depth, width)]
    d.output_count = d.pick(3, 4) if has_past else 1
    lengths = d.maybe(d.integers([batch], 1, keys)) if d.takes(6) and not has_past else None
    query, key, value = map(d.ordinary, shapes)
    if d.dtype == "float16" and d.output_count < 4 and d.chance(0.3):  # the scores are beyond float16
        query, key = 300 * query, 300 * key
    return [query, key, value, d.maybe(mask), *pasts, lengths]


@draws("FlexAttention")
def flex_attention(d):
    batch, heads, queries, keys, depth, width = d.several(6, 1, 3)
    d.option("scale", 0.25, 1.0), d.option("softmax_precision", 1)
    d.scale, d.floor, d.looseness, d.precision = 1, 2, 3, "float32"
    return [d.ordinary([batch, heads, *each]) for each in ([queries, depth], [keys, depth], [keys, width])]


@draws("LinearAttention")
def linear_attention(d):
    batch, steps, heads, depth, width = d.several(5, 1, 3)
    d.set("kv_num_heads", heads), d.option("scale", 0.5), d.option("chunk_size", 1, 16)
    value_heads = d.option("v_num_heads", 0, 2 * heads) or heads
    query_heads = d.set("q_num_heads", heads * d.between(1, 1 + (value_heads == heads)))
    rule = d.option("update_rule", "linear", "gated", "delta", "gated_delta")
    d.scale, d.floor, d.output_count = 0.5, 1, 2
    packed = [d.ordinary([batch, steps, size]) for size in (query_heads * depth, heads * depth, value_heads * width)]
    decay = d.uniform([batch, steps, value_heads * d.pick(1, depth)], -1, 0) if "gated" in rule else None
    rate = d.uniform([batch, steps, d.pick(1, value_heads)], 0, 1) if "delta" in rule else None
    return [*packed, d.maybe(d.ordinary([batch, value_heads, depth, width])), decay, rate]


@draws("RotaryEmbedding")
def rotary_embedding(d):
    batch, heads, steps, pairs = d.several(4, 1, 3)
    d.flag("interleaved")
    turned = d.option("rotary_embedding_dim", 0, 2) // 2 or pairs
    shape = [batch, heads, steps, 2 * pairs] if d.chance() else [batch, steps, d.set("num_heads", heads) * 2 * pairs]
    positions = d.maybe(d.integers([batch, steps], 0, 5))
    cache = [batch, steps, turned] if positions is None else [6, turned]
    return [d.ordinary(shape), d.uniform(cache, -1, 1), d.uniform(cache, -1, 1), positions]


@draws("DFT")
def dft(d):
    shape, inverse, onesided = d.shape(2, 3, least=2), d.flag("inverse"), d.flag("onesided")
    parts = d.between(1, 2) if not onesided else 2 if inverse else 1
    axis = d.pick(*range(1, len(shape)), -2)
    d.option("axis", axis)
    d.looseness, d.precision = 5, "float32"  # that of the runtime's roots of unity
    length = d.maybe(d.between(2, 9))
    if inverse and onesided and length and length // 2 + 1 != shape[axis + (axis < 0)]:
        d.runtime_fault = "It neither pads nor cuts the frequencies to suit `dft_length`."
    length = d.setting(length, d.type_of(1))
    return [d.ordinary([*shape, parts]), length, d.setting(d.maybe(axis)) if d.takes(2) else None]


@draws("STFT")
def short_time_transform(d):
    length, parts = d.between(2, 8), 1 if d.flag("onesided") else d.between(1, 2)
    window, kind, d.looseness = d.maybe(d.uniform([length], 0, 1)), d.type_of(1), 5
    signal = d.ordinary([d.size(1), length + d.between(0, 9), parts])
    given = length if window is None else d.maybe(length)
    return [signal, d.setting(d.between(1, 4), kind), window, d.setting(given, kind)]


@draws("HannWindow HammingWindow BlackmanWindow")
def window(d):
    d.flag("periodic"), d.option("alpha", 0.5, 0.6), d.option("beta", 0.4, 0.5)
    d.option("output_datatype", code_of("float32"), code_of("float64"))
    kind, d.precision, d.floor = d.dtype, "float32", 1
    return [d.setting(d.between(2, 12), kind)]


@draws("MelWeightMatrix")
def mel_weights(d):
    d.option("output_datatype", code_of("float32"), code_of("float64"))
    d.precision = "float32"
    counts = [d.setting(each, d.dtype) for each in (d.between(1, 8), d.pick(16, 31, 64), 8000)]
    return [*counts, d.uniform([], 0, 300, "float32"), d.uniform([], 2000, 3900, "float32")]


@draws("TfIdfVectorizer")
def count_grams(d):
    pools = [d.shuffled(list(itertools.product(range(3), repeat=length)))[: d.between(1, 3)] for length in (1, 2, 3)]
    count, shortest = sum(map(len, pools)), d.set("min_gram_length", d.between(1, 3))
    d.set("max_gram_length", d.between(shortest, 3)), d.set("max_skip_count", d.between(0, 2))
    d.set("mode", d.pick("TF", "IDF", "TFIDF"))
    d.set("pool_int64s", [item for pool in pools for gram in pool for item in gram])
    d.set("ngram_counts", [0, len(pools[0]), len(pools[0]) + 2 * len(pools[1])])
    weights = d.option("weights", np.linspace(0.5, 2, count).tolist())
    d.set("ngram_indexes", list(range(count)) if weights else d.shuffled(range(count)))
    return [d.integers([*d.shape(0, 1, least=1), d.between(1, 12)], 0, 2, d.dtype)]
