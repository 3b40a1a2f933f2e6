"""Generators for convolutions, pools, resampling, attention and recurrent layers."""

import numpy as np

from tests.compiler.oracles.pytorch_draws import draws
from tests.support.importer_draws import FLOATS


def in_each_rank(names):
    return draws(" ".join(name.replace("#", str(rank)) for name in names.split() for rank in (1, 2, 3)))


def rank_of(d):
    return next((int(letter) for letter in d.name if letter.isdigit()), None) or d.between(1, 3)


def amounts(d, rank, lowest, highest):
    """One for each axis, or one for all."""
    return d.several(d.pick(rank, rank, 1), lowest, highest)


def image(d, rank, channels=None, least=1):
    """PyTorch lets the batch axis be left out."""
    return [*[d.size()] * d.chance(0.8), channels or d.size(1), *d.several(rank, least, 7)]


@in_each_rank("conv#d conv_transpose#d")
@draws("convolution _convolution _convolution_mode")
def convolution(d):
    rank, (groups, depth, filters) = rank_of(d), d.several(3, 1, 2)
    d.dtype, is_general = d.number_type(), d.name.endswith("convolution")
    d.has_weights = True
    transposed = "transpose" in d.name or (is_general and d.chance())
    channels = [groups * depth, filters] if transposed else [groups * filters, depth]
    weight = d.ordinary([*channels, *d.several(rank, 1, 3)], scale=min(d.scale, 50))
    x, bias = (
        d.ordinary(image(d, rank, groups * depth, 3)),
        d.maybe(d.ordinary([groups * filters], scale=100 * d.scale)),
    )
    window = {"stride": amounts(d, rank, 1, 3), "padding": amounts(d, rank, 0, 2), "dilation": amounts(d, rank, 1, 2)}
    extra = amounts(d, rank, 0, transposed)
    if is_general:
        return [x, weight, bias, *window.values(), transposed, extra, groups, *[False] * 4 * (d.name[0] == "_")]
    if d.name == "_convolution_mode" or (not transposed and d.chance(0.3)):
        return [x, weight, bias, [1], d.pick("same", "valid"), window["dilation"], groups]
    d.options(**window, **({"output_padding": extra} if transposed else {}))
    d.keywords["groups"] = groups
    return [x, weight, bias]


@in_each_rank("max_pool#d max_pool#d_with_indices avg_pool#d")
def pool(d):
    rank, d.results = rank_of(d), 1
    d.options(stride=amounts(d, rank, 1, 3), padding=amounts(d, rank, 0, 1), ceil_mode=d.chance())
    if d.name.startswith("max"):
        d.options(dilation=amounts(d, rank, 1, 2))
        return [d.data(image(d, rank)), amounts(d, rank, 1, 3)]
    d.options(count_include_pad=d.chance(), **({"divisor_override": d.pick(None, 1, 5, -2)} if rank > 1 else {}))
    d.floor = d.scale = d.pick(1, 300, 30_000)
    return [d.ordinary(image(d, rank)), amounts(d, rank, 1, 3)]


@in_each_rank("adaptive_avg_pool#d adaptive_max_pool#d")
@draws("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def adaptive_pool(d):
    d.dtype, rank, d.results = d.pick(*FLOATS), rank_of(d), 1
    shape, d.floor = image(d, rank), d.scale
    return [d.data(shape) if "max" in d.name else d.ordinary(shape), d.pick([1] * rank, d.several(rank, 1, 8))]


@in_each_rank("upsample_nearest#d _upsample_nearest_exact#d")
@draws("upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d")
def upsample(d):
    rank, is_nearest = rank_of(d), "nearest" in d.name
    shape, d.floor = [d.size(), d.size(1), *d.several(rank, 1, 7)], 2 * d.scale
    corners = [] if is_nearest else [d.chance()]
    d.dtype = d.pick(*FLOATS, *["uint8"] * is_nearest)
    scales = [d.pick(1.0, 2.0, 3.0, 1.5, 1.25, 1.7, 0.5, 0.6) for _ in range(rank)]
    sizes, scaled = d.several(rank, 1, 12), [int(size * scale) for size, scale in zip(shape[2:], scales, strict=True)]
    ways = [None, *corners, scales], [sizes, *corners, None], [sizes, *corners], [scaled, *corners, *scales]
    return [d.ordinary(shape), *d.pick(*ways)]


@draws("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sampler(d):
    rank = d.between(2, 3) if d.name == "grid_sampler" else rank_of(d)
    shape, d.floor = d.shape(rank + 2, rank + 2, least=1), 2 * d.scale
    grid = d.uniform([shape[0], *d.shape(rank, rank, least=1), rank], -1.5, 1.5)
    return [d.ordinary(shape), grid, d.between(0, 4 - rank), d.between(0, 2), d.chance()]


@draws("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu")
def attention(d):
    (batch, heads, queries, keys, depth), sharing = d.several(5, 1, 4), d.pick(1, 1, 2)
    d.dtype, d.floor, d.looseness, d.results = d.pick(*FLOATS), 2, 3, 1
    mask = d.ordinary(d.pick([queries, keys], [batch, 1, queries, keys]), d.pick("bool", d.dtype), 1)
    d.options(scale=d.pick(0.25, 1.0), **d.pick({"is_causal": True}, {"attn_mask": mask}))
    if sharing > 1 and d.name[0] != "_":
        d.keywords["enable_gqa"] = True
    scale = d.pick(1, 300) if d.dtype == "float16" else 1
    query, key = (
        d.ordinary([batch, *each, depth], scale=scale) for each in ([heads * sharing, queries], [heads, keys])
    )
    return [query, key, d.ordinary(key.shape, scale=1)]


def _attention_layer(d):
    """An input, its width, its heads, four weights, and a mask with its kind."""
    (batch, steps), heads = d.several(2, 1, 3), d.between(1, 2)
    d.dtype, d.scale, d.floor, d.looseness, width = d.pick(*FLOATS), 0.5, 2, 5, 2 * heads
    kind, d.has_weights = d.pick(None, 0, 1, 2), True
    shapes = [steps, steps], [batch, steps], [batch, heads, steps, steps]
    mask = None if kind is None else d.ordinary(shapes[kind], "bool") & (np.arange(steps) > 0)
    weights = [d.ordinary(shape) for shape in ([3 * width, width], [3 * width], [width, width], [width])]
    return d.ordinary([batch, steps, width]), [width, heads, *weights], mask, kind


@draws("_native_multi_head_attention")
def multi_head_attention(d):
    x, settings, mask, kind = _attention_layer(d)
    needs_weights = d.chance()
    d.results = 1 + needs_weights
    return [x, d.ordinary(x.shape), d.ordinary(x.shape), *settings, mask, needs_weights, d.chance(), kind]


@draws("_transformer_encoder_layer_fwd _nested_tensor_from_mask to_padded_tensor")
def encoder_layer(d):
    x, settings, mask, kind = _attention_layer(d)
    (batch, steps, width), is_ragged = x.shape, d.name != "_transformer_encoder_layer_fwd" or d.chance(0.3)
    settings += [d.chance(), d.chance() and not is_ragged, 0.1]
    settings += map(d.ordinary, [*[[width]] * 4, [3, width], [3], [width, 3], [width]])
    if not is_ragged:
        return [x, *settings, mask, kind]

    def ragged(torch, x, present, *settings):
        packed = torch._transformer_encoder_layer_fwd(torch._nested_tensor_from_mask(x, present), *settings)
        return packed.to_padded_tensor(0.5, x.size())

    d.function, d.forms = ragged, ("trace",)
    return [x, np.arange(steps) < d.integers([batch, 1], 1, steps), *settings]


_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


@draws(" ".join(f"{name} {name}_cell" for name in _GATES))
def recurrent(d):
    (steps, batch, depth, width), has_biases = d.several(4, 1, 3), d.chance()
    rows, is_lstm = _GATES[d.name.removesuffix("_cell")] * width, "lstm" in d.name
    d.dtype, d.scale, d.floor, d.looseness = d.pick(*FLOATS), 0.5, 1, 5
    d.has_weights = True

    def weights(inputs, hidden):
        return [d.ordinary(shape) for shape in ([rows, inputs], [rows, hidden], *[[rows]] * 2 * has_biases)]

    def state(hidden, *outer):
        return [d.ordinary([*outer, hidden]), d.ordinary([*outer, width])] if is_lstm else d.ordinary([*outer, hidden])

    if d.name.endswith("_cell"):
        return [d.ordinary([batch, depth]), state(width, batch), *weights(depth, width)]
    (layers, ways), batch_first = d.several(2, 1, 2), d.chance()
    hidden, params = d.between(1, width) if is_lstm else width, []
    for place in range(layers * ways):
        params += weights(depth if place < ways else hidden * ways, hidden)
        params += [d.ordinary([hidden, width])] * (hidden < width)
    x = d.ordinary([*[steps, batch][:: -1 if batch_first else 1], depth])
    return [x, state(hidden, layers * ways, batch), params, has_biases, layers, 0.3, False, ways == 2, batch_first]


@draws("unfold")
def unfold(d):
    shape = d.shape(1, least=3)
    return [d.ordinary(shape), d.axis(len(shape)), d.between(1, 3), d.between(1, 3)]


@draws("im2col col2im")
def image_to_columns(d):
    d.dtype, outer, sizes = "float32", d.shape(1, 2, least=1), d.several(2, 5, 7)
    taps, gaps, pads, strides = window = [d.several(2, *ends) for ends in ((1, 3), (1, 2), (0, 2), (1, 3))]
    if d.name == "im2col":
        return [d.ordinary([*outer, *sizes]), *window]
    steps = (np.array(sizes) + 2 * np.array(pads) - (np.array(taps) - 1) * gaps - 1) // strides + 1
    return [d.ordinary([*outer[:-1], outer[-1] * taps[0] * taps[1], int(steps.prod())]), sizes, *window]
