"""Generators for the operators that make, view, join and index tensors."""

import math

import numpy as np

from tests.compiler.oracles.pytorch_draws import draws


def viewed(d, shape):
    d.writes_to_result = d.chance(0.2)
    return d.data(shape)


def changed(shape, axis, size):
    return [size if at == axis % len(shape) else each for at, each in enumerate(shape)]


@draws("alias alias_copy clone contiguous detach detach_copy lift_fresh lift_fresh_copy positive ravel")
@draws("resolve_conj resolve_neg t numpy_T mT zero")
def whole(d):
    if d.name == "contiguous":
        d.function = lambda torch, x: x.mT.contiguous()
    d.is_in_place |= d.name == "zero" and d.chance(0.8)  # a trace has only that form
    return [viewed(d, d.shape())]


@draws("requires_grad_")
def requires_grad(d):
    return [d.data(d.shape()), False]


@draws("to _to_copy type_as")
def convert(d):
    x, to = d.data(d.shape()), d.any_type()
    if x.dtype.kind == "f" and to.kind in "iu":  # a float beyond the integers' range is undefined
        x = np.where(np.abs(x) < 127, x, 0).astype(x.dtype)
    if d.name == "type_as" or (d.name == "to" and d.chance(0.3)):
        return [x, d.ordinary([2], to)]
    d.keywords["dtype"] = to
    return [x]


@draws("view _unsafe_view reshape view_copy view_as reshape_as")
def view(d):
    shape = d.shape()
    sizes = d.factors(shape)
    if d.name.endswith("_as"):
        return [viewed(d, shape), d.ordinary(sizes)]
    return [viewed(d, shape), d.computed(changed(sizes, d.axis(len(sizes)), -1) if d.chance() else sizes)]


@draws("flatten")
def flatten(d):
    shape = d.shape()
    d.options(start_dim=d.axis(len(shape)), end_dim=d.axis(len(shape)))
    return [viewed(d, shape)]


@draws("unflatten")
def unflatten(d):
    shape, sizes = d.shape(1, 3), d.shape(1, 3)
    axis = d.axis(len(shape))
    x = viewed(d, changed(shape, axis, math.prod(sizes)))
    return [x, axis, d.computed(changed(sizes, d.axis(len(sizes)), -1) if d.chance() else sizes)]


@draws("squeeze")
def squeeze(d):
    shape = [d.pick(1, size) for size in d.shape()]
    return [viewed(d, shape), *d.pick([], [d.axis(len(shape))], [d.axes(len(shape), least=0)])]


@draws("unsqueeze")
def unsqueeze(d):
    shape = d.shape()
    return [viewed(d, shape), d.axis(len(shape) + 1)]


@draws("expand broadcast_to expand_as")
def expand(d):
    shape = d.shape()
    x = d.data(d.narrowed(shape))
    return [x, d.ordinary(shape) if d.name == "expand_as" else d.computed([d.pick(n, n, n, -1) for n in shape])]


@draws("permute transpose swapaxes swapdims movedim moveaxis")
def permute(d):
    rank = len(shape := d.shape())
    if d.name == "permute":
        return [viewed(d, shape), d.axes(rank, least=rank)]
    if d.name.startswith("move") and d.chance():
        count = d.between(0, rank)
        return [viewed(d, shape), *(d.axes(rank, least=rank)[:count] for _ in range(2))]
    return [viewed(d, shape), d.axis(rank), d.axis(rank)]


@draws("slice slice_copy slice_scatter")
def slice_(d):
    shape = d.shape(1)
    axis, step = d.axis(len(shape)), d.pick(1, 1, 2, 3)
    start, end = d.maybe(d.between(-9, 9)), d.pick(None, 2**63 - 1, *d.several(3, -9, 9))
    bounds = [axis, d.computed(start), d.computed(end), step]
    if d.name != "slice_scatter":
        return [viewed(d, shape), *bounds[: d.pick(0, 2, 3, 4, 4, 4)]]
    return [d.data(shape), d.data(changed(shape, axis, len(range(shape[axis])[start:end:step]))), *bounds]


@draws("select select_copy select_scatter narrow")
def select(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    index = d.computed(d.axis(shape[axis]))
    if d.name == "select_scatter":
        return [d.data(shape), d.data(np.delete(shape, axis).tolist()), axis, index]
    return [viewed(d, shape), axis, index, *[d.computed(d.between(0, shape[axis]))] * (d.name == "narrow")]


@draws("split unsafe_split chunk unsafe_chunk split_with_sizes unsafe_split_with_sizes tensor_split unbind")
def split(d):
    shape = d.shape(1)
    d.options(dim=d.axis(len(shape)))
    how = [d.between(1, 5)]
    if d.name.endswith("sizes") or (d.name == "split" and d.chance()):
        how = [d.computed(d.parts(shape[d.keywords.get("dim", 0)], d.between(1, 3)))]
    elif d.name == "tensor_split" and d.chance():
        how = [d.several(2, -6, 6)]
    return [viewed(d, shape), *how * (d.name != "unbind")]


@draws("cat concat concatenate stack")
def join(d):
    shape, stacks = d.shape(1), d.name == "stack"
    d.options(dim=d.axis(len(shape) + stacks))
    shapes = [shape if stacks else changed(shape, d.keywords.get("dim", 0), d.size()) for _ in range(d.between(1, 3))]
    d.floor = 0
    return [[d.extreme(each, d.other_type()) for each in [*shapes, *[[0]] * d.chance(0.1)]]]


@draws("meshgrid")
def meshgrid(d):
    d.options(indexing=d.pick("ij", "xy"))
    return [[d.data(d.shape(0, 1)) for _ in range(d.between(1, 3))]]


@draws("repeat tile")
def repeat(d):
    return [d.data(d.shape(0, 3)), d.computed([min(size, 3) for size in d.shape()])]


@draws("repeat_interleave")
def repeat_interleave(d):
    shape = d.shape()
    d.options(dim=d.axis(len(shape)))
    return [d.data(shape), d.between(0, 3)]


@draws("flip")
def flip(d):
    shape = d.shape()
    return [d.data(shape), d.axes(len(shape), least=0) if shape else d.pick([], [0])]


@draws("roll")
def roll(d):
    shape = d.shape()
    axes = [d.axis(len(shape)) for _ in range(d.between(0, 2))]
    return [d.data(shape), d.several(len(axes) or 1, -9, 9), axes]


@draws("pad constant_pad_nd")
@draws(" ".join(f"{mode}_pad{rank}d" for mode in ("reflection", "replication") for rank in (1, 2, 3)))
def pad(d):
    rank = int(d.name[-2]) if d.name[-2].isdigit() else d.between(1, 3)
    if d.name == "pad":
        d.options(mode=d.pick("constant", "reflect", "replicate", "circular"))
    if d.name == "constant_pad_nd" or (d.name == "pad" and d.keywords.get("mode", "constant") == "constant"):
        d.options(value=d.number())
    shape = [*d.shape(1, 2), *(d.size(1) for _ in range(rank))]
    lowest = d.pick(0, -2)
    amounts = [d.between(max(lowest, -size), size - d.chance(0.8)) for size in shape[::-1][:rank] for _ in range(2)]
    margins = zip(shape[::-1], amounts[::2], amounts[1::2], strict=False)
    if d.keywords.get("mode") == "circular" and any(max(sides) > size + min(*sides, 0) for size, *sides in margins):
        d.unsettled = "Where the padding is longer than what cropping leaves, PyTorch reads memory that it never wrote."
    return [d.data(shape), d.computed(amounts) if d.chance(0.2) else amounts]


@draws("tril triu")
def triangle(d):
    d.options(diagonal=d.between(-6, 6))
    return [d.data(d.shape(2))]


@draws("pixel_shuffle pixel_unshuffle")
def pixels(d):
    *batch, channels, height, width = d.shape(3, 5, least=d.name == "pixel_unshuffle")  # it gives an empty one back
    factor = d.between(1, 3)
    image = (
        [channels * factor**2, height, width]
        if d.name == "pixel_shuffle"
        else [channels, height * factor, width * factor]
    )
    return [d.data([*batch, *image]), factor]


@draws("zeros ones empty full zeros_like ones_like empty_like full_like new_zeros new_ones new_empty new_full")
@draws("empty_permuted empty_strided")
def filled(d):
    shape, words = d.shape(), d.name.split("_")
    d.options(dtype=d.any_type())
    if "empty" in words:  # its elements are undefined until they are written
        d.function = lambda torch, *args, **keywords: getattr(torch.ops.aten, d.name)(*args, **keywords).fill_(1)
    arguments = [d.data(shape)] if "like" in words else [*[d.data([2])] * ("new" in words), d.computed(shape)]
    layouts = {"permuted": list(range(len(shape))), "strided": [math.prod(shape[at + 1 :]) for at in range(len(shape))]}
    return [*arguments, *[d.number()] * ("full" in words), *([layouts[words[-1]]] if words[-1] in layouts else [])]


@draws("fill")
def fill(d):
    d.is_in_place = d.chance(0.8)  # a trace has only that form
    return [d.data(d.shape()), d.pick(d.number(), d.ordinary([], d.other_type(), 1))]


@draws("copy")
def copy(d):
    shape = d.shape()
    return [d.data(shape), d.ordinary(d.narrowed(shape), d.other_type(), 1)]


@draws("scalar_tensor")
def scalar_tensor(d):
    d.options(dtype=d.any_type())
    return [d.pick(d.number(), d.computed(3))]


@draws("arange")
def arange(d):
    d.options(dtype=d.any_type())
    unit = d.pick(1, 1, 1.0, 0.25, 0.1)
    numbers = d.pick([d.between(0, 9)], d.several(2, -9, 9), [*d.several(2, -20, 20), d.pick(1, 3, -2)])
    return d.computed(numbers) if isinstance(unit, int) else [unit * each for each in numbers]


@draws("linspace")
def linspace(d):
    d.options(dtype=d.any_type())
    sign = 1 if d.keywords.get("dtype") == "uint8" else -1
    return [d.pick(0, 3 * sign, 0.5), d.pick(1, 10, 7.5 * sign, 100), d.between(0, 9)]


@draws("eye")
def eye(d):
    d.options(dtype=d.any_type())
    return d.computed(d.shape(1, 2))


@draws("embedding")
def embedding(d):
    rows = d.size(1)
    d.options(padding_idx=0, scale_grad_by_freq=True)
    return [d.data([rows, d.size()]), d.integers(d.shape(0, 3), 0, rows - 1, d.pick("int32", "int64"))]


@draws("one_hot")
def one_hot(d):
    classes = d.pick(1, 1, 2, 5)
    return [d.integers(d.shape(0, 3), 0, classes - 1), classes]


def _along(d):
    """The shapes of some data and of indices into it, an axis, and its size."""
    shape = d.shape(0, 3, least=1)
    axis = d.axis(len(shape))
    return shape, [d.pick(size, d.between(0, size)) for size in shape], axis, shape[axis] if shape else 1


@draws("index_select gather")
def gather(d):
    shape, used, axis, size = _along(d)
    used = changed(used, axis, d.size()) if d.name == "gather" else d.shape(0, 1)
    return [d.data(shape), axis, d.integers(used, 0, size - 1)]


@draws("scatter scatter_add")
def scatter(d):
    shape, used, axis, size = _along(d)
    source = d.ordinary([each + d.between(0, 1) for each in used], scale=1)
    if d.name == "scatter":
        d.options(reduce=d.pick("add", "multiply"))
        source = d.pick(source, source, d.between(0, 3))
    may_repeat = d.name == "scatter_add" or d.keywords or not shape
    indices = d.integers(used, 0, size - 1) if may_repeat else d.distinct_places(used, axis % len(shape), size)
    return [d.ordinary(shape), axis, indices, source]


def _indices(d, shape, *, repeat):
    """For some axes. Without repeats, the first of them alone tells the picks apart."""
    axes = sorted(d.shuffled(range(len(shape)))[: d.between(1, len(shape))])
    picks = d.shape(0, 2) if repeat else [d.between(1, shape[axes[0]])]
    indices = {axis: d.integers(d.narrowed(picks), -shape[axis], shape[axis] - 1) for axis in axes}
    if not repeat:
        indices[axes[0]] = d.distinct_places(picks, 0, shape[axes[0]])
    return [indices.get(axis) for axis in range(axes[-1] + 1)]


@draws("index _unsafe_index")
def index(d):
    shape = d.shape(1, least=1)
    return [d.data(shape), _indices(d, shape, repeat=True)]


@draws("index_put _unsafe_index_put")
def index_put(d):
    shape, accumulates = d.shape(1, least=1), d.chance()
    x = d.ordinary(shape)
    if d.chance(0.2):
        return [x, [d.ordinary(shape[: d.between(1, len(shape))], "bool")], d.ordinary(d.pick([], [1])), accumulates]
    indices = _indices(d, shape, repeat=accumulates)
    picked = x[tuple(slice(None) if each is None else each for each in indices)]
    return [x, indices, d.ordinary(d.narrowed(picked.shape)), accumulates]
