"""For each Relax operator, a function that draws a call of it. It gives the arguments, and then a dict of attributes.

Each of those attributes is left out of some calls, so that the defaults are tried too.
"""

import math
from dataclasses import dataclass

import numpy as np

from tests.compiler.oracles.relax_draws import ANYTHING, FLOATS, INDICES, INTEGERS, NUMBERS, SPATIAL, Draw

GENERATORS = {}


class Code(str):
    """An argument that is written as it stands."""

    __repr__ = str.__str__


@dataclass(frozen=True)
class Call:
    operator: str
    args: list
    attributes: dict
    inputs: dict
    open_size: int | None

    @property
    def text(self):
        def annotation(array):
            shape = tuple("n" if size == self.open_size else size for size in array.shape)
            return f"R.Tensor({shape}, {array.dtype.name!r})"

        params = ", ".join(f"{name}: {annotation(array)}" for name, array in self.inputs.items())
        args = ", ".join([*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.attributes.items())])
        return (
            f"# from tvm.script import tirx as T\n@I.ir_module\nclass Module:\n    @R.function\n"
            f"    def main({params}):\n        y = R.{self.operator}({args})\n        return y\n"
        )

    @property
    def dtype(self):
        return self.inputs["x0"].dtype if self.inputs else None

    def holds(self, test):
        return any(test(array).any() for array in self.inputs.values())


def draw_call(operator, seed):
    draw = Draw(operator, seed)
    *args, attributes = GENERATORS[operator](draw)
    kept = {name.rstrip("_"): value for name, value in attributes.items() if name.endswith("_") or draw.chance(0.65)}
    return Call(operator, args, kept, draw.inputs, draw.open_size())


def draws(names):
    """An attribute whose name ends in `_` is always written, since the inputs were made to fit it."""

    def declare(generator):
        GENERATORS.update(dict.fromkeys(names.split(), generator))
        return generator

    return declare


def _ranks(pattern):
    return " ".join(pattern.replace("N", str(rank)) for rank in SPATIAL)


def _rank(d):
    return next(int(letter) for letter in d.operator if letter.isdigit())


def _any(d, dtypes, lowest_rank=0):
    return d.extreme(d.shape(lowest_rank, may_be_empty=True), d.pick(*dtypes))


def _unary(names, dtypes):
    draws(names)(lambda d: (_any(d, dtypes), {}))


def _binary(names, dtypes):
    @draws(names)
    def generator(d):
        shape, dtype = d.shape(may_be_empty=True), d.pick(*dtypes)
        return d.extreme(d.broadcastable(shape), dtype), d.extreme(d.broadcastable(shape), dtype), {}


_unary("exp expm1 log log1p log2 log10 sqrt rsqrt erf sigmoid isnan isinf isfinite", FLOATS)
_unary("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh nn.gelu nn.gelu_tanh nn.silu nn.selu", FLOATS)
_unary("floor ceil trunc round abs negative square sign nn.relu nn.relu6", NUMBERS)
_unary("bitwise_not", [*INTEGERS, "bool"])
_unary("logical_not flatten size", [*ANYTHING, *["bool"] * 16])
_binary("add subtract multiply maximum minimum less less_equal greater greater_equal", NUMBERS)
_binary("equal not_equal", ANYTHING)
_binary("logical_and logical_or logical_xor", ["bool"])
_binary("bitwise_and bitwise_or bitwise_xor", [*INTEGERS, "bool"])
_binary("power", FLOATS)


@draws("divide floor_divide mod floor_mod")
def _division(d):
    shape, dtype = d.shape(), d.pick(*NUMBERS)
    dividend, divisor = d.extreme(shape, dtype), d.extreme(d.broadcastable(shape), dtype)
    if divisor.array.dtype.kind != "f":
        divisor.array[np.isin(divisor.array, [0, -1])] = 3  # by 0, and the lowest by -1, nothing is defined
    return dividend, divisor, {}


@draws("left_shift right_shift")
def _shift(d):
    x = _any(d, INTEGERS)
    return x, d.between(d.broadcastable(x.array.shape), x.array.dtype, 0, 8 * x.array.itemsize - 1), {}


@draws("where")
def _where(d):
    shape, dtype = d.shape(), d.pick(*ANYTHING)
    return *(d.extreme(d.broadcastable(shape), each) for each in ("bool", dtype, dtype)), {}


@draws("clip")
def _clip(d):
    x = _any(d, NUMBERS)
    bounds = [0, 1, 6, 100] + [-3] * (x.array.dtype.kind != "u") + [0.25, -2.5] * (x.array.dtype.kind == "f")
    return x, d.pick(*bounds), d.pick(*bounds), {}


@draws("astype")
def _astype(d):
    source, target = d.pick(*ANYTHING), d.pick(*ANYTHING)
    if source in FLOATS and target in INTEGERS:  # beyond the range, nothing is defined
        return d.between(d.shape(), source, -100 * (target[0] == "i"), 100), target, {}
    return _any(d, [source]), target, {}


@draws("unpack")
def _unpack(d):
    return d.between(d.shape(1), "uint8", 0, 255), d.pick("int4", "uint4", "float4_e2m1fn"), {}


@draws("bitcast")
def _bitcast(d):
    x = _any(d, NUMBERS)
    return x, f"{d.pick('int', 'uint')}{8 * x.array.itemsize}", {}


draws("nn.leakyrelu")(lambda d: (_any(d, FLOATS), {"alpha": d.pick(0.2, -0.5, 2.0)}))
draws("nn.softplus")(lambda d: (_any(d, FLOATS), {"beta": d.pick(0.5, 3.0), "threshold": d.pick(1.0, 10.0)}))
draws("nn.dropout")(lambda d: (_any(d, FLOATS), {"rate": 0.3}))
draws("nn.batch_flatten")(lambda d: (_any(d, ANYTHING, 2), {}))
draws("zeros_like ones_like")(lambda d: (_any(d, ANYTHING), {"dtype": d.pick(*ANYTHING)}))
draws("zeros ones")(lambda d: (tuple(d.shape()), d.pick(*ANYTHING), {}))
draws("tril triu")(lambda d: (_any(d, NUMBERS, 2), {"k": d.integer(-6, 6)}))
draws("tile")(lambda d: (_any(d, ANYTHING, 1), d.pick(2, d.integers(d.integer(1, 4), 1, 3)), {}))


@draws("nn.prelu")
def _prelu(d):
    x = _any(d, FLOATS, 2)
    axis = d.pick(1, d.axis(x.array.ndim))
    return x, d.ordinary([x.array.shape[axis]], x.array.dtype), {"axis" if axis == 1 else "axis_": axis}


@draws("full full_like")
def _full(d):
    first = tuple(d.shape()) if d.operator == "full" else _any(d, NUMBERS)
    dtype = d.pick(*NUMBERS)
    value = d.between([], dtype, 0, 100) if d.chance() else Code(f"R.const({d.integer(0, 100)}, {dtype!r})")
    return first, value, {"dtype": d.pick(*NUMBERS)}


@draws("arange")
def _arange(d):
    unit = d.pick(1, 1, 0.25)
    start, end, step = d.integer(-9, 9) * unit, d.integer(-9, 20) * unit, d.pick(1, 2, 3, -1, -4) * unit
    dtype = d.pick(*FLOATS, *INDICES * (unit == 1))
    return *[start, end, step][: d.integer(1, 3)], {"dtype": dtype}


@draws("one_hot")
def _one_hot(d):
    depth, dtype = d.integer(1, 4), d.pick("float32", "float64", "int32", "int64")
    indices = d.between(d.shape(0, 3), d.pick(*INDICES), -2, depth + 1)
    on, off = d.pick([Code(f"T.{dtype}({each})") for each in (5, -1)], [Code("R.prim_value(1.0)"), 0.0], [1, 0])
    return indices, on, off, depth, {"axis": d.axis(indices.array.ndim + 1)}


@draws("sum prod max min mean variance std")
def _reduction(d):
    dtype = d.pick(*{"variance": FLOATS, "std": FLOATS, "mean": [*FLOATS, "int64"]}.get(d.operator, NUMBERS))
    shape = d.shape(0, 2 if d.operator == "prod" else 4, may_be_empty=d.operator in ("sum", "prod"))
    is_exact = d.operator in ("max", "min") or (dtype in INTEGERS and d.operator != "mean")
    x = d.extreme(shape, dtype) if is_exact else d.ordinary(shape, dtype, 40 if dtype == "float16" else 1)
    axis = d.pick(None, d.axes(len(shape), 0), d.axis(len(shape)) if shape else None)
    return x, {"axis": axis, "keepdims": d.chance()}


@draws("argmax argmin")
def _search(d):
    x = d.extreme(shape := d.shape(1), d.pick(*NUMBERS))
    return x, {"axis": d.axis(len(shape)), "keepdims": d.chance()}


@draws("cumsum cumprod logcumsumexp")
def _scan(d):
    dtypes = FLOATS if d.operator == "logcumsumexp" or d.chance() else INTEGERS
    x = d.ordinary(shape := d.shape(1, 2), d.pick(*dtypes))
    return x, {
        "axis": d.axis(len(shape)),
        "dtype": x.array.dtype.name if dtypes is FLOATS else d.pick(*dtypes),
        "exclusive": d.chance(),
    }


@draws("topk")
def _topk(d):
    x = d.extreme(shape := d.shape(1, 3), d.pick(*FLOATS, *INDICES))
    how = {"ret_type": d.pick("both", "values", "indices"), "largest": d.chance(), "dtype": d.pick(*INDICES)}
    return x, {"k": d.integer(1, min(shape)), "axis": d.axis(len(shape)), **how}


@draws("sort argsort")
def _sort(d):
    x = d.extreme(shape := d.shape(1, 3), d.pick(*FLOATS, *INDICES))
    indices = {"dtype": d.pick(*INDICES)} if d.operator == "argsort" else {}
    return x, {"axis": d.axis(len(shape)), "descending": d.chance(), **indices}


@draws("nn.attention")
def _attention(d):
    batch, queries, keys, heads, depth, width = d.pick(1, 1, 2), *d.integers(5, 1, 4)
    dtype, shared = d.pick("float32", "float32", "float64"), d.pick(heads, heads, 1)
    shapes = [[batch, queries, heads, depth], [batch, keys, shared, depth], [batch, keys, shared, width]]
    shapes += [[*(d.pick(size, 1) for size in (batch, heads, queries)), keys]] * d.chance()
    how = {"scale": d.pick(0.125, 1.5), "causal_mask": d.pick("TopLeft", "BottomRight")}
    return *(d.ordinary(shape, dtype, 0.5) for shape in shapes), how


@draws("layout_transform")
def _layout_transform(d):
    x = d.ordinary(shape := d.shape(2, 3), d.pick("float32", "int32"))
    names = ["i", "j", "k"][: len(shape)]
    indices = list(names)
    if d.chance(0.4):
        indices[:2] = [f"(i * {shape[1]} + j)"]
    for _ in range(d.integer(0, 2)):
        whole, factor = indices.pop(d.axis(len(indices))), d.pick(2, 4)
        indices += [f"{whole} // {factor}", f"{whole} % {factor}"]
    return x, Code(f"lambda {', '.join(names)}: ({', '.join(d.shuffled(indices))},)"), {"pad_value": d.pick(-1, 7)}


@draws("nn.softmax nn.log_softmax")
def _softmax(d):
    return d.ordinary(shape := d.shape(1), d.pick(*FLOATS), d.pick(1, 1, 30)), {"axis": d.axis(len(shape))}


def _normalized(d, lowest_rank):
    """Squares of these float16 values overflow."""
    shape, dtype = [size + 2 for size in d.shape(lowest_rank)], d.pick(*FLOATS)
    return shape, dtype, d.ordinary(shape, dtype, 200 if dtype == "float16" else d.pick(1, 0.003))


def _how_to_normalize(d):
    return {"epsilon": d.pick(1e-3, 0.5), "center": d.chance(), "scale": d.chance()}


@draws("nn.layer_norm nn.rms_norm")
def _layer_norm(d):
    shape, dtype, x = _normalized(d, 1)
    axes = d.pick([-1], sorted(d.axes(len(shape)), key=lambda axis: axis % len(shape)), d.axes(len(shape)))
    weight = [shape[axis] for axis in axes]
    if d.operator == "nn.rms_norm":
        return x, d.ordinary(weight, dtype), {"axes" if axes == [-1] else "axes_": axes, "epsilon": 0.01}
    return x, d.ordinary(weight, dtype), d.ordinary(weight, dtype), axes, _how_to_normalize(d)


@draws("nn.group_norm")
def _group_norm(d):
    shape, dtype, groups = [size + 1 for size in d.shape(3)], d.pick(*FLOATS), d.integer(1, 3)
    channel, *others = d.shuffled(range(1, len(shape)))
    shape[channel] *= groups
    x = d.ordinary(shape, dtype, 200 if dtype == "float16" else 1)
    weights = [d.ordinary([shape[channel]], dtype) for _ in range(2)]
    return x, *weights, groups, channel, sorted(others[: d.integer(1, len(others))]), _how_to_normalize(d)


@draws("nn.batch_norm")
def _batch_norm(d):
    shape, dtype, x = _normalized(d, 2)
    channels = [shape[axis := d.axis(len(shape))]]
    weights = [*(d.ordinary(channels, dtype) for _ in range(3)), d.between(channels, dtype, 0.01, 4)]
    return x, *weights, axis, {**_how_to_normalize(d), "momentum": 0.3, "training": d.chance()}


def _factor_types(d):
    dtype = d.pick(*FLOATS, "int8", "uint8", "int32")
    return dtype, d.pick(dtype, "float32" if dtype == "float16" else dtype if dtype in FLOATS else "int32")


@draws("matmul")
def _matmul(d):
    (dtype, result), batch, (rows, columns), depth = _factor_types(d), d.shape(0, 2), d.shape(2, 2), d.integer(0, 5)
    left = d.pick([depth], *[[*d.broadcastable(batch), rows, depth]] * 3)
    right = d.pick([depth], *[[*d.broadcastable(batch), depth, columns]] * 3)
    return d.ordinary(left, dtype), d.ordinary(right, dtype), {"out_dtype": result}


@draws("linear")
def _linear(d):
    (dtype, result), shape, units = _factor_types(d), d.shape(1), d.shape(0, 1)
    inputs = [d.ordinary(shape, dtype), d.ordinary([*units, shape[-1]], dtype), d.ordinary(units, result)]
    return *inputs[: d.integer(2, 3)], {"out_dtype" if result == dtype else "out_dtype_": result}


@draws("einsum")
def _einsum(d):
    subscripts = d.pick(
        "ij,jk->ik", "ij,jk", "ii", "ii->i", "kji", "i,j->ji", "...ij,...jk->...ik", "ij,ij,j->", "i..."
    )
    sizes, dtype = dict(zip("ijk.", d.shape(4), strict=True)), d.pick(*FLOATS, "int32")
    terms = subscripts.partition("->")[0].replace("...", "." * d.integer(0, 2)).split(",")
    return tuple(d.ordinary([sizes[letter] for letter in term], dtype) for term in terms), subscripts, {}


def _window(d, rank):
    """The images are large enough for any of these."""
    padding = d.pick(d.integer(0, 2), d.integers(rank, 0, 2), d.integers(2 * rank, 0, 2))
    return {"strides": d.pick(2, d.integers(rank, 1, 3)), "padding": padding, "dilation": d.integers(rank, 1, 2)}


def _laid_out(d, name, letters, sizes):
    layout = d.pick(letters, letters, letters[0] + letters[2:] + letters[1], "".join(d.shuffled(letters)))
    return [sizes[letters.index(letter)] for letter in layout], {name if layout == letters else f"{name}_": layout}


@draws(_ranks("nn.convNd nn.convNd_transpose"))
def _convolution(d):
    rank, (dtype, result), groups = _rank(d), _factor_types(d), d.pick(1, 1, 2, 3)
    depth, filters, window = d.integer(1, 2), d.integer(1, 2), d.integers(rank, 1, 3)
    image = [d.integer(1, 2), depth * groups, *d.integers(rank, 5, 7)]
    attributes = {**_window(d, rank), "groups" if groups == 1 else "groups_": groups, "out_dtype": result}
    if d.operator.endswith("transpose"):  # TVM has kernels for the default layouts only
        kernel = [depth * groups, filters, *window]
        attributes["output_padding"] = d.integers(rank, 0, 1)
    else:
        image, data_layout = _laid_out(d, "data_layout", "NC" + SPATIAL[rank], image)
        kernel, kernel_layout = _laid_out(d, "kernel_layout", "OI" + SPATIAL[rank], [filters * groups, depth, *window])
        attributes |= data_layout | kernel_layout
    return d.ordinary(image, dtype), d.ordinary(kernel, dtype), attributes


@draws(_ranks("nn.max_poolNd nn.avg_poolNd nn.adaptive_avg_poolNd"))
def _pool(d):
    rank = _rank(d)
    shape, layout = _laid_out(d, "layout", "NC" + SPATIAL[rank], [*d.integers(2, 1, 2), *d.integers(rank, 5, 8)])
    x = d.extreme(shape, d.pick(*NUMBERS)) if "max" in d.operator else d.ordinary(shape, d.pick(*FLOATS, *INDICES))
    if "adaptive" in d.operator:
        return x, {"output_size": d.pick(3, d.integers(rank, 1, 9)), **layout}
    how = {"ceil_mode": d.chance(0.7), "count_include_pad": d.chance()}
    return x, {"pool_size": d.pick(3, d.integers(rank, 1, 3)), **_window(d, rank), **how, **layout}


@draws("image.grid_sample")
def _grid_sample(d):
    rank, batch, dtype = d.pick(2, 2, 3), d.integer(1, 2), d.pick("float32", "float64")
    x = d.ordinary([batch, d.integer(1, 2), *d.integers(rank, 2, 5)], dtype)
    grid = d.between([batch, rank, *d.integers(rank, 1, 4)], dtype, -2, 2)
    method = d.pick("nearest", "bilinear", *["bicubic"] * (rank == 2))
    how = {"method": method, "padding_mode": d.pick("zeros", "border", "reflection"), "align_corners": d.chance()}
    return x, grid, how | ({"layout_": "NCDHW"} if rank == 3 else {"layout": "NCHW"})


@draws("image.resize2d image.resize3d")
def _resize(d):
    rank, axes = _rank(d), "DHW"[-_rank(d) :]
    x = d.ordinary(d.integers(rank + 2, 2, 5), "float32")
    modes = ["half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn", "align_corners", "asymmetric"]
    how = {
        "layout": d.pick(f"NC{axes}", f"N{axes}C"),
        "method": d.pick("nearest_neighbor", "linear", "cubic"),
        "coordinate_transformation_mode": d.pick(*modes, "tf_crop_and_resize"),
        "rounding_method": d.pick("", "round", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "roi": [d.integer(-1, 3) / 8 for _ in axes] + [d.integer(5, 9) / 8 for _ in axes],
    }
    return x, tuple(d.integers(rank, 2, 7)), how | {"cubic_alpha": -0.5, "cubic_exclude": 1, "extrapolation_value": 3.0}


@draws("quantize dequantize")
def _quantization(d):
    shape, integer = d.shape(1), d.pick("int8", "uint8")
    axis = d.axis(len(shape))
    each = d.pick([], [shape[axis]])
    scale, zero = d.between(each, "float32", 0.01, 1), d.between(each, integer, 0, 9)
    if d.operator == "quantize":
        return d.ordinary(shape, "float32", 40), scale, zero, {"axis_": axis, "out_dtype": integer}
    return d.extreme(shape, integer), scale, zero, {"axis_": axis}


@draws("shape_to_tensor")
def _shape_to_tensor(d):
    return Code(f"R.shape_of({d.ordinary(d.shape(1), 'float32')!r})"), {}


@draws("reshape")
def _reshape(d):
    x = _any(d, ANYTHING, 1)
    old, kept = list(x.array.shape), d.integer(0, x.array.ndim)
    new = [*(d.pick(0, size) for size in old[:kept]), *d.pick(d.shuffled(old[kept:]), [math.prod(old[kept:])])]
    if d.chance():
        new[d.axis(len(new))] = -1
    return x, d.pick(tuple(new), Code(f"R.shape({new})")), {}


@draws("squeeze")
def _squeeze(d):
    shape = [d.pick(1, size) for size in d.shape(1)]
    return d.extreme(shape, d.pick(*ANYTHING)), {"axis": d.pick(d.axis(len(shape)), d.axes(len(shape), 0))}


@draws("expand_dims")
def _expand_dims(d):
    x, count = _any(d, ANYTHING), d.integer(1, 2)
    return x, d.axes(x.array.ndim + count, count)[:count], {}


@draws("permute_dims")
def _permute_dims(d):
    x = _any(d, ANYTHING)
    return x, {"axes": d.axes(x.array.ndim, x.array.ndim)}


@draws("broadcast_to")
def _broadcast_to(d):
    shape = d.shape(1)
    return d.extreme(d.broadcastable(shape), d.pick(*ANYTHING)), tuple(shape), {}


@draws("flip repeat")
def _along_an_axis(d):
    x = _any(d, ANYTHING, 1)
    axis = d.axis(x.array.ndim)
    return (x, axis, {}) if d.operator == "flip" else (x, d.integer(1, 3), {"axis": axis})


@draws("concat stack")
def _join(d):
    shape, dtype, parts = d.shape(1, 3), d.pick(*ANYTHING), []
    axis = d.pick(0, d.axis(len(shape) + (d.operator == "stack")))
    for _ in range(d.integer(1, 4)):
        if d.operator == "concat":
            shape[axis] = d.integer(0, 3)
        parts.append(d.extreme(shape, dtype))
    return tuple(parts), {"axis_" if axis else "axis": axis}


@draws("split")
def _split(d):
    x = d.extreme(shape := [size + 3 for size in d.shape(1, 3)], d.pick(*ANYTHING))
    return x, d.pick(d.integer(1, 4), sorted(set(d.integers(3, 1, 8)))), {"axis": d.axis(len(shape))}


@draws("strided_slice")
def _strided_slice(d):
    x = d.extreme(shape := d.shape(1), d.pick(*ANYTHING))
    axes, strides = d.axes(len(shape)), d.chance()
    begin, end = ([d.pick(d.integer(-6, 6), d.integer(-6, 6), edge) for _ in axes] for edge in (0, 2**63 - 1))
    if strides and d.chance():
        return x, axes, end, begin, {"strides_": [d.pick(-1, -2, -3) for _ in axes]}
    return x, axes, begin, end, {"strides": [d.pick(1, 2, 3) for _ in axes]}


@draws("nn.pad")
def _pad(d):
    x = d.extreme(shape := [size + 2 for size in d.shape(1, 3)], d.pick(*NUMBERS))
    how = {"pad_mode": d.pick("constant", "reflect", "replicate", "circular"), "pad_value": d.pick(3.0, 1.5)}
    return x, d.integers(2 * len(shape), d.pick(0, -1), 2), how


@draws("take")
def _take(d):
    x = d.extreme(shape := d.shape(1, 3), d.pick(*NUMBERS))
    axis, mode = d.axis(len(shape)), d.pick("fast", "clip", "wrap", "nan" if x.array.dtype.kind == "f" else "fast")
    lowest, highest = (0, shape[axis] - 1) if mode == "fast" else (-12, 12)
    if d.chance(0.15):
        indices = Code(f"R.prim_value({d.integer(lowest, highest)})")
    else:
        indices = d.between(d.shape(0, 2), d.pick(*INDICES, "int8"), lowest, highest)
    return x, indices, {"axis_" if len(shape) > 1 else "axis": axis, "mode" if mode == "fast" else "mode_": mode}


def _scattered(d, x, indices, shape, attributes):
    reduction = d.pick("update", "add", "mul", "max", "min")
    return x, indices, d.ordinary(shape, x.array.dtype), attributes | {"reduction": reduction}


@draws("gather_elements scatter_elements")
def _elements(d):
    x = d.ordinary(shape := d.shape(1, 3), d.pick("float32", "float64", "int32", "uint8"))
    axis, used = d.pick(0, d.axis(len(shape))), [d.pick(size, d.integer(1, size)) for size in shape]
    used[axis] = d.integer(1, 5)
    lowest = 0 if d.operator == "gather_elements" else -shape[axis]
    indices, attributes = (
        d.between(used, d.pick(*INDICES), lowest, shape[axis] - 1),
        {"axis_" if axis else "axis": axis},
    )
    return (x, indices, attributes) if d.operator == "gather_elements" else _scattered(d, x, indices, used, attributes)


@draws("gather_nd scatter_nd")
def _listed(d):
    x = d.ordinary(shape := d.shape(1), d.pick("float32", "float64", "int32", "uint8"))
    batch = d.integer(0, len(shape) - 1) if d.operator == "gather_nd" else 0
    rows, count = [*shape[:batch], *d.shape(0, 2)], d.integer(1, len(shape) - batch)
    indices = d.given(d.random.integers(0, shape[batch : batch + count], [*rows, count]))
    if d.operator == "gather_nd":
        return x, indices, {"batch_dims_" if batch else "batch_dims": batch}
    return _scattered(d, x, indices, rows + shape[count:], {})
