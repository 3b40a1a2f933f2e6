"""Calls of Relay's reductions and layers, with what TVM 0.19's source says that they give."""

import math
from fractions import Fraction

import numpy as np

from tests.compiler.oracles.relax_draws import ANYTHING, FLOATS, INTEGERS, NUMBERS, SPATIAL
from tests.compiler.oracles.relay_calls import exact, toward_zero
from tests.compiler.oracles.relay_draws import draws


def _in_pytorch(name, *arrays, **keywords):
    import torch

    tensors = (torch.from_numpy(np.array(each, float)) for each in arrays)
    return getattr(torch.nn.functional, name)(*tensors, **keywords).numpy()


def _share(total, count, dtype):
    return (total / count if dtype.kind == "f" else toward_zero(total, count)).astype(dtype)


def _wide(x):
    return x.astype(float if x.dtype.kind == "f" else object)


def _reduced_axes(d, rank):
    listed, exclude = d.default_or("axis", d.axes(rank)), d.default_or("exclude", False, True)
    if listed is None:
        return tuple(range(rank))
    return tuple(axis for axis in range(rank) if (axis in listed or axis - rank in listed) != exclude)


@draws("sum prod max min mean any all")
def _reduction(d):
    dtype = "bool" if d.operator in ("any", "all") else d.pick(*NUMBERS)
    shape, d.open_inputs = d.shape(1, 2 if d.operator == "prod" else 4), d.chance(0.3)
    is_exact = d.operator in ("max", "min") or (dtype in INTEGERS and (d.operator != "mean" or "64" not in dtype))
    x = d.extreme(shape, dtype) if is_exact else d.ordinary(shape, dtype)
    axes, keepdims = _reduced_axes(d, x.ndim), d.default_or("keepdims", True)
    if d.operator == "mean":
        total = np.asarray(_wide(x).sum(axes, keepdims=keepdims))
        return _share(total, math.prod(shape[axis] for axis in axes), x.dtype)
    return np.asarray(getattr(np, d.operator)(exact(x), axes, keepdims=keepdims)).astype(dtype)


@draws("variance")
def _variance(d):
    """Some squares of these float16 values overflow."""
    dtype = d.pick(*FLOATS, "float16", "int32")
    x = d.ordinary([size + 1 for size in d.shape(1)], dtype, 60 if dtype == "float16" else 1)
    axes = _reduced_axes(d, x.ndim)
    mean = d.given(x.astype(float).mean(axes, keepdims=True).astype(dtype))
    total = np.asarray(((_wide(x) - _wide(mean)) ** 2).sum(axes, keepdims=d.default_or("keepdims", True)))
    return _share(total, math.prod(x.shape[axis] for axis in axes) - d.default_or("unbiased", bool(axes)), x.dtype)


@draws("argmax argmin")
def _search(d):
    x = d.between(d.shape(1), d.pick(*NUMBERS), 0, 3)
    axes = _reduced_axes(d, x.ndim)
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    rows = np.moveaxis(x, axes, range(len(kept), x.ndim)).reshape(math.prod(kept), -1)
    which = -1 if d.default_or("select_last_index", True) else 0
    found = np.int32([np.flatnonzero(row == getattr(row, d.operator[3:])())[which] for row in rows]).reshape(kept)
    return np.expand_dims(found, axes) if d.default_or("keepdims", True) else found


@draws("nn.softmax nn.fast_softmax nn.log_softmax")
def _softmax(d):
    x, name = d.ordinary(d.shape(1), d.pick(*FLOATS), d.pick(1, 30)), d.operator[3:].removeprefix("fast_")
    return _in_pytorch(name, x, dim=d.default_or("axis", d.axis(x.ndim))).astype(x.dtype)


def _to_normalize(d, shape):
    """The squares of the float16 values overflow, and beside those of the small values `epsilon` counts."""
    dtype = d.pick(*FLOATS, "float16")
    return d.ordinary(shape, dtype, 200 if dtype == "float16" else d.pick(1, 0.003))


@draws("nn.batch_norm nn.layer_norm nn.instance_norm nn.group_norm")
def _normalization(d):
    shape = [size + 2 for size in d.shape(3)]
    axis = d.default_or("axis", d.pick(*range(1, len(shape)), -1)) % len(shape)
    groups = d.set("num_groups", d.integer(1, 3)) if d.operator == "nn.group_norm" else 1
    shape[axis] *= groups
    x, eps = _to_normalize(d, shape), d.default_or("epsilon", 1e-3, 0.5)
    gamma, beta, others = d.ordinary(shape[axis], x.dtype), d.ordinary(shape[axis], x.dtype), ()
    last = np.moveaxis(x, axis, -1).astype(float)
    if d.operator == "nn.batch_norm":
        others = d.ordinary(shape[axis], x.dtype), d.between(shape[axis], x.dtype, 0.01, 4)
        normal = _in_pytorch("batch_norm", last.reshape(-1, shape[axis]), *others, eps=eps).reshape(last.shape)
    elif d.operator == "nn.layer_norm":
        normal = _in_pytorch("layer_norm", last, normalized_shape=[shape[axis]], eps=eps)
    elif d.operator == "nn.instance_norm":
        normal = np.moveaxis(_in_pytorch("instance_norm", np.moveaxis(last, -1, 1), eps=eps), 1, -1)
    else:  # every axis before the channels is a batch
        rows = x.reshape(math.prod(shape[:axis]) * groups, -1)
        normal = _in_pytorch("layer_norm", rows, normalized_shape=rows.shape[1:], eps=eps)
        normal = np.moveaxis(normal.reshape(shape), axis, -1)
    result = normal * (gamma if d.default_or("scale", False) else 1) + (beta if d.default_or("center", False) else 0)
    return np.moveaxis(result, -1, axis).astype(x.dtype), *others


@draws("nn.l2_normalize")
def _l2_normalize(d):
    x = _to_normalize(d, d.shape(1))
    axes = d.set("axis", d.pick(None, d.axes(x.ndim)))
    squares = (exact(x) ** 2).sum(axes and tuple(axes), keepdims=True)
    return (x / np.sqrt(np.maximum(squares, d.set("eps", d.pick(1e-12, 0.5))))).astype(x.dtype)


@draws("nn.lrn")
def _local_response_norm(d):
    x, axis = _to_normalize(d, d.shape(4)), d.default_or("axis", 3)
    how = {"size": d.default_or("size", 1, 3), "alpha": d.default_or("alpha", 0.5), "beta": d.default_or("beta", 0.5)}
    return (
        _in_pytorch("local_response_norm", x.swapaxes(1, axis), k=d.default_or("bias", 1.0), **how)
        .swapaxes(1, axis)
        .astype(x.dtype)
    )


def _factors(d, left, right):
    """The operands, and a function that gives their exact product the result's type."""
    dtype = d.pick(*FLOATS, "int8", "uint8", "int32")
    result = d.default_or("out_dtype", "float32" if dtype == "float16" else dtype if dtype in FLOATS else "int32")
    x, y = d.ordinary(left, dtype), d.ordinary(right, "int8" if dtype == "uint8" and result else dtype)
    return x, y, lambda product: (product if dtype in FLOATS else product.astype("int64")).astype(result or dtype)


@draws("nn.dense nn.matmul nn.batch_matmul")
def _product(d):
    is_dense, (rows, depth, columns, batch) = d.operator == "nn.dense", d.shape(4)
    flips = (False, True) if is_dense else [d.default_or(f"transpose_{name}", True) for name in "ab"]
    left, right = (
        [*sizes[:: -1 if flip else 1]] for sizes, flip in zip([(rows, depth), (depth, columns)], flips, strict=True)
    )
    if d.operator == "nn.batch_matmul":
        left, right = [d.pick(1, batch), *left], [d.pick(1, batch), *right]
    else:
        left = d.shape(0, 1) + left
        d.set("units", d.pick(None, columns))
    *operands, typed = _factors(d, left, right)
    return typed(
        np.matmul(*(x.astype(float).mT if flip else x.astype(float) for x, flip in zip(operands, flips, strict=True)))
    )


def _layout(d, name, letters):
    return d.default_or(name, letters[0] + letters[2:] + letters[1], letters[2:] + letters[1::-1])


def _reordered(x, old, new):
    return x.transpose([old.index(letter) for letter in new])


def _image(d, name, sizes):
    """The shape of an image in a drawn layout, and functions that take one to NCHW and back."""
    letters = "NC" + SPATIAL[len(sizes) - 2]
    layout = _layout(d, name, letters)
    shape = [sizes[letters.index(letter)] for letter in layout]
    return shape, lambda x: _reordered(x, layout, letters), lambda x: _reordered(x, letters, layout)


def _window(d):
    """The strides, the dilation, and a pair of paddings for each axis."""
    rank = d.rank
    padding = d.default_or("padding", d.integers(1, 0, 2), d.integers(rank, 0, 2), d.integers(2 * rank, 0, 2))
    sides = padding * (2 * rank // len(padding))
    pairs = list(zip(sides[:rank], sides[rank:], strict=True))
    return d.default_or("strides", d.integers(rank, 1, 3)), d.default_or("dilation", d.integers(rank, 1, 2)), pairs


@draws("nn.convNd nn.convNd_transpose")
def _convolution(d):
    rank, is_transposed, groups = d.rank, "transpose" in d.operator, d.default_or("groups", 2, 3)
    (strides, dilation, pairs), depth, filters = _window(d), d.integer(1, 2), d.integer(1, 2)
    shape, to_standard, back = _image(d, "data_layout", [d.integer(1, 2), depth * groups, *d.integers(rank, 5, 7)])
    letters, window = ("IO" if is_transposed else "OI") + SPATIAL[rank], d.integers(rank, 1, 3)
    sizes = [depth * groups, filters, *window] if is_transposed else [filters * groups, depth, *window]
    layout = _layout(d, "kernel_layout", letters)
    d.default_or("channels", filters * groups), d.default_or("kernel_size", window)
    x, weight, typed = _factors(d, shape, [sizes[letters.index(letter)] for letter in layout])
    x, weight = to_standard(x), _reordered(weight, layout, letters)
    how = {"stride": strides, "dilation": dilation, "groups": groups}
    if not is_transposed:
        return typed(back(_in_pytorch(f"conv{rank}d", np.pad(x, [(0, 0), (0, 0), *pairs]), weight, **how)))
    extra = d.default_or("output_padding", [d.integer(0, stride - 1) for stride in strides])
    whole = _in_pytorch(f"conv_transpose{rank}d", x, weight, output_padding=extra, **how)
    return typed(back(whole[:, :, *(slice(before, -after or None) for before, after in pairs)]))


def _pooled(d, x, windows):
    """`windows` has, for each axis and each step along it, the places read and how many an average divides by."""
    result = np.zeros([*x.shape[:2], *map(len, windows)], x.dtype)
    lowest = (np.finfo if x.dtype.kind == "f" else np.iinfo)(x.dtype).min
    for step in np.ndindex(*result.shape[2:]):
        places, counts = zip(*(windows[axis][at] for axis, at in enumerate(step)), strict=True)
        seen = x[:, :, *np.ix_(*places)].reshape(*x.shape[:2], -1)
        if "max" in d.operator:
            result[:, :, *step] = seen.max(2, initial=lowest)
        else:
            result[:, :, *step] = _share(_wide(seen).sum(2), max(math.prod(counts), 1), x.dtype)
    return result


@draws("nn.max_poolNd nn.avg_poolNd")
def _pool(d):
    """With `ceil_mode`, Relay keeps even a window that starts beyond the image."""
    shape, to_standard, back = _image(d, "layout", [*d.integers(2, 1, 2), *d.integers(d.rank, 5, 7)])
    x, taps = to_standard(d.ordinary(shape, d.pick(*NUMBERS))), d.set("pool_size", d.integers(d.rank, 1, 3))
    rounded, windows, d.open_inputs = math.ceil if d.default_or("ceil_mode", True) else math.floor, [], d.chance(0.2)
    counts_padding = "avg" in d.operator and d.default_or("count_include_pad", True)
    for size, count, stride, gap, (before, after) in zip(x.shape[2:], taps, *_window(d), strict=True):
        steps = rounded((before + size + after - (count - 1) * gap - 1) / stride) + 1
        seen = [step * stride - before + np.arange(count) * gap for step in range(steps)]
        inside = [places[(places >= 0) & (places < size)] for places in seen]
        counted = [places[places < size + after] for places in seen] if counts_padding else inside
        windows.append(list(zip(inside, map(len, counted), strict=True)))
    return back(_pooled(d, x, windows))


@draws("nn.adaptive_max_poolNd nn.adaptive_avg_poolNd nn.global_max_poolNd nn.global_avg_poolNd")
def _adaptive_pool(d):
    parts = d.integers(d.rank, 1, 3)
    sizes = [part * d.integer(1, 3) if d.chance(0.4) else d.integer(1, 7) for part in parts]
    shape, to_standard, back = _image(d, "layout", [*d.integers(2, 1, 2), *sizes])
    parts = [1] * d.rank if "global" in d.operator else d.default_or("output_size", parts) or sizes
    windows = []
    for size, count in zip(sizes, parts, strict=True):
        ranges = (range(math.floor(at * size / count), math.ceil((at + 1) * size / count)) for at in range(count))
        windows.append([(places, len(places)) for places in ranges])
    return back(_pooled(d, to_standard(d.ordinary(shape, d.pick(*NUMBERS))), windows))


_HALF = Fraction(1, 2)
_PLACES = {
    "half_pixel": lambda at, old, new: (at + _HALF) * old / new - _HALF,
    "pytorch_half_pixel": lambda at, old, new: (at + _HALF) * old / new - _HALF if new > 1 else 0,
    "tf_half_pixel_for_nn": lambda at, old, new: (at + _HALF) * old / new,
    "align_corners": lambda at, old, new: Fraction(at * (old - 1), max(new - 1, 1)),
    "asymmetric": lambda at, old, new: Fraction(at * old, new),
}
_ROUNDINGS = {
    "round": lambda at: math.floor(at + _HALF),
    "round_prefer_ceil": lambda at: math.floor(at + _HALF),
    "round_prefer_floor": lambda at: math.ceil(at - _HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def _resized(x, sizes, method, mode, rounding):
    rounding = rounding or ("round" if mode == "align_corners" else "floor")
    for axis, new in enumerate(sizes, start=2):
        old = x.shape[axis]
        places = [_PLACES[mode](at, old, new) for at in range(new)]
        if method == "nearest_neighbor":
            # TVM's two-dimensional kernel divides integers for a whole factor. It does so even against a rounding that
            # the text names, which is a fault that it mended in 0.24.
            divides = len(sizes) == 2 and mode == "asymmetric" and new % old == 0 and rounding == "round"
            x = x.take(list(map(_ROUNDINGS["floor" if divides else rounding], places)), axis, mode="clip")
        else:
            x = np.apply_along_axis(lambda line, at: np.interp(at, range(len(line)), line), axis, x, np.float64(places))
    return x


@draws("image.resizeNd")
def _resize(d):
    shape, to_standard, back = _image(d, "layout", [*d.integers(2, 1, 2), *(old := d.integers(d.rank, 1, 6))])
    x = to_standard(d.ordinary(shape, d.pick("float16", "float32", "uint8", "int32")))
    sizes = d.set("size", [d.pick(size * d.integer(2, 3), d.integer(1, 9)) for size in old])
    mode = d.default_or("coordinate_transformation_mode", *_PLACES, "asymmetric", "asymmetric")
    method, rounding = d.default_or("method", "nearest_neighbor"), d.default_or("rounding_method", "", *_ROUNDINGS)
    d.off_by = method == "linear"
    return back(_resized(x, sizes, method, mode, rounding)).astype(d.default_or("out_dtype", "float32") or x.dtype)


@draws("nn.upsampling")
def _upsampling(d):
    shape, to_standard, back = _image(d, "layout", [*d.integers(2, 1, 2), *(old := d.integers(2, 2, 5))])
    scales = [d.set(name, d.pick(2.0, 3.0, 1.5, 0.5)) for name in ("scale_h", "scale_w")]
    sizes = [math.floor(size * scale + 0.5) for size, scale in zip(old, scales, strict=True)]
    x, mode = (
        d.ordinary(shape, d.pick(*FLOATS[:2])),
        "align_corners" if d.default_or("align_corners", True) else "asymmetric",
    )
    return back(_resized(to_standard(x), sizes, d.default_or("method", "bilinear"), mode, "")).astype(x.dtype)


@draws("nn.depth_to_space nn.space_to_depth")
def _blocks(d):
    block, (batch, channels, height, width) = d.default_or("block_size", 2, 3), d.integers(4, 1, 3)
    deep, wide = [batch, channels * block**2, height, width], [batch, channels, height * block, width * block]
    spreads = d.operator == "nn.depth_to_space"
    mode = d.default_or("mode", "CRD") if spreads else "DCR"
    shape, to_standard, back = _image(d, "layout", deep if spreads else wide)
    x = to_standard(d.extreme(shape, d.pick(*ANYTHING)))
    result = np.zeros(wide if spreads else deep, x.dtype)
    for channel, row, column in np.ndindex(channels, block, block):
        within = row * block + column
        plane = np.s_[:, within * channels + channel if mode == "DCR" else channel * block**2 + within]
        pixels = np.s_[:, channel, row::block, column::block]
        result[pixels if spreads else plane] = x[plane if spreads else pixels]
    return back(result)


@draws("layout_transform")
def _layout_transform(d):
    plain = d.ordinary([*d.integers(1, 1, 2), 12, *d.integers(2, 1, 3)], d.pick(*ANYTHING))
    d.inputs.clear()

    def laid_out(attribute):
        letters, block = "".join(d.shuffled("NCHW")), d.pick(None, 2, 3, 4)
        d.set(attribute, f"{letters}{block}c" if block else letters)
        if block is None:
            return _reordered(plain, "NCHW", letters)
        return np.stack([_reordered(plain[:, at::block], "NCHW", letters) for at in range(block)], -1)

    d.given(laid_out("src_layout"))
    return laid_out("dst_layout")
