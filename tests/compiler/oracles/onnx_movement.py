"""Generators for the operators that make, reshape, cut and index tensors."""

import math

import numpy as np
from onnx import numpy_helper

from tests.compiler.oracles.onnx_draws import INT64_MAX, code_of, draws


def data(d, shape):
    d.floor = 0
    return d.extreme(shape)


def axis_of(d, rank):
    """Before opset 11, few operators count axes from the end."""
    return d.axis(rank) if d.opset >= 11 else d.axis(rank) % rank


def listed_axes(d, axes, rank):
    """As an attribute in the opsets that have one, and else as an input."""
    if d.has("axes"):
        d.set("axes", axes if d.opset >= 11 else [axis % rank for axis in axes])
        return []
    return [d.setting(axes)]


def places(d, shape, size, dtype="int64"):
    return d.integers(shape, -size if d.opset >= 11 else 0, size - 1, dtype)


@draws("Constant")
def constant(d):
    d.dtype = d.type_of(0, of_output=True)
    forms = {"value": numpy_helper.from_array(data(d, d.shape())), "value_float": 0.1, "value_floats": [1.5, np.inf]}
    forms |= {"value_int": INT64_MAX, "value_ints": [-3, 2**53 + 1]}
    d.set(*d.pick(*(form for form in forms.items() if d.has(form[0]))))
    return []


@draws("ConstantOfShape")
def constant_of_shape(d):
    d.option("value", numpy_helper.from_array(d.extreme([1], d.type_of(0, of_output=True))))
    return [d.setting(d.shape())]


@draws("Shape Size")
def shape_of(d):
    d.option("start", d.between(-5, 5)), d.option("end", d.between(-5, 5))
    return [data(d, d.shape())]


@draws("Range")
def range_(d):
    unit = 0.25 if d.dtype.startswith("float") else 1
    d.option("stash_type", code_of("float32"), code_of("float64"))
    numbers = [*d.several(2, -20, 20), d.pick(1, 2, 3, -1, -4)]
    return [d.setting(unit * number, d.dtype) for number in numbers]


@draws("EyeLike")
def eye_like(d):
    d.option("k", d.between(-4, 4)), d.option("dtype", code_of(d.type_of(0, of_output=True)))
    return [data(d, d.shape(2, 2))]


@draws("Reshape")
def reshape(d):
    shape = d.shape()
    sizes = d.factors(shape)
    if not d.flag("allowzero"):
        sizes = [0 if size in shape[axis : axis + 1] and d.chance() else size for axis, size in enumerate(sizes)]
    if d.chance() and not (d.attributes.get("allowzero") and 0 in sizes):
        sizes[d.axis(len(sizes))] = -1
    return [data(d, shape), d.setting(sizes)]


@draws("Flatten")
def flatten(d):
    shape = d.shape(1)
    d.option("axis", axis_of(d, len(shape)), len(shape))
    return [data(d, shape)]


@draws("Squeeze")
def squeeze(d):
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return [data(d, shape), *(listed_axes(d, axes, len(shape)) if d.chance(0.7) else [])]


@draws("Unsqueeze")
def unsqueeze(d):
    rank = d.between(1, 5)
    axes = d.axes(rank)
    return [data(d, [d.size() for _ in range(rank - len(axes))]), *listed_axes(d, axes, rank)]


@draws("Transpose")
def transpose(d):
    shape = d.shape(1)
    d.option("perm", d.shuffled(range(len(shape))))
    return [data(d, shape)]


@draws("Concat")
def concat(d):
    shape = d.shape(1)
    axis = d.set("axis", axis_of(d, len(shape))) % len(shape)
    return [data(d, [*shape[:axis], d.size(), *shape[axis + 1 :]]) for _ in range(d.between(1, 4))]


@draws("Expand")
def expand(d):
    shape = d.shape()
    return [data(d, d.narrowed(shape)), d.setting(d.narrowed(shape))]


@draws("Tile")
def tile(d):
    shape = d.shape(1, 3)
    return [data(d, shape), d.setting([min(d.size(), 3) for _ in shape])]


@draws("Slice")
def slice_(d):
    shape = d.shape(1)
    axes = d.maybe(d.axes(len(shape)))
    count, kind = len(axes or shape), d.pick("int64", "int64", "int32")
    far = [np.iinfo(kind).max, np.iinfo(kind).min] if d.chance(0.3) else []
    starts, ends = ([d.pick(*d.several(4, -9, 9), *far) for _ in range(count)] for _ in range(2))
    if d.has("starts"):
        d.set("starts", starts), d.set("ends", ends)
        return [data(d, shape), *(listed_axes(d, axes, len(shape)) if axes else [])]
    steps = [d.pick(1, 2, 3, -1, -1, -2, -3, *far) for _ in range(count)] if d.chance(0.8) else None
    if any(step < 0 and end > 9 for step, end in zip(steps or [], ends, strict=False)):
        d.unsettled = "The runtime takes the largest integer for the first element's end. The specification clamps it."
    return [data(d, shape), *(d.setting(each, kind) for each in (starts, ends, axes, steps))]


@draws("Split")
def split(d):
    shape, d.output_count = d.shape(1), d.between(1, 4)
    axis = d.option("axis", axis_of(d, len(shape)))
    if d.chance():
        lengths = d.parts(shape[axis], d.output_count)
        return [data(d, shape), None if d.set("split", lengths) else d.setting(lengths)]
    shape[axis] *= d.output_count
    if d.set("num_outputs", d.output_count) and shape[axis] > d.output_count:
        shape[axis] -= d.between(0, 1)
    return [data(d, shape)]


@draws("Pad")
def pad(d):
    shape = d.shape(1)
    mode = d.option("mode", "constant", "reflect", "edge", *["wrap"] * (d.opset >= 19))
    axes = d.maybe(d.axes(len(shape))) if d.takes(3) else None
    margins = []
    for size in [shape[axis] for axis in axes] if axes else shape:
        cuts = d.parts(size - (mode != "constant" and size > 0), 3)[:2] if d.chance(0.4) else [0, 0]
        reach = {"reflect": max(size - sum(cuts) - 1, 0)}.get(mode, 4 if size or mode == "constant" else 0)
        if mode == "constant" and d.chance(0.1):  # a cut that goes through the data, into the other side's padding
            margins.append(d.shuffled([-size - 1, 3]))
            continue
        margins.append([-cut if cut else d.between(0, reach) for cut in cuts])
    pads = [margin[side] for side in (0, 1) for margin in margins]
    if d.set("pads", pads):
        d.option("value", 1.5, -np.inf)
        return [data(d, shape)]
    return [data(d, shape), d.setting(pads), d.maybe(d.extreme([])), d.setting(axes, d.pick("int32", "int64"))]


@draws("CenterCropPad")
def center_crop_pad(d):
    shape = d.shape(1)
    axes = d.option("axes", d.axes(len(shape)), default=shape)
    if (kind := d.type_of(1)) == "int32":
        d.runtime_fault = "Its function body takes only int64."
    return [data(d, shape), d.setting([d.size(1) for _ in axes], kind)]


@draws("DepthToSpace SpaceToDepth")
def blocks(d):
    block, (batch, channels, height, width) = d.set("blocksize", d.between(1, 3)), d.shape(4, 4)
    d.option("mode", "DCR", "CRD")
    if d.name == "DepthToSpace":
        return [data(d, [batch, channels * block**2, height, width])]
    return [data(d, [batch, channels, height * block, width * block])]


@draws("Trilu")
def triangle(d):
    d.flag("upper")
    return [data(d, d.shape(2)), d.setting(d.maybe(d.pick(*d.several(4, -6, 6), 2**40, -(2**40))))]


@draws("OneHot")
def one_hot(d):
    shape, depth = d.shape(1, 3), d.pick(1, 1, 2, 5)
    d.option("axis", d.axis(len(shape) + 1))
    kinds = d.pick(("int64", "int64", "float32"), ("int64", "int64", "int64"), (d.dtype, d.type_of(1), d.type_of(2)))
    indices = d.integers(shape, -depth - 2 if d.opset >= 11 and kinds[0][0] != "u" else 0, depth + 1).astype(kinds[0])
    d.dtype = kinds[2]
    return [indices, d.setting(d.pick(depth, [depth]), kinds[1]), d.ordinary([2])]


@draws("Gather")
def gather(d):
    shape = d.shape(1)
    axis = d.option("axis", d.axis(len(shape)))
    shape[axis] = d.size(1)
    return [data(d, shape), places(d, d.shape(0, 2), shape[axis], d.type_of(1))]


@draws("ArrayFeatureExtractor")
def features(d):
    shape = d.shape(1, 3, least=1)
    return [data(d, shape), d.integers(d.shape(1, 2, least=1), 0, shape[-1] - 1)]


def _elements(d):
    """The shapes of some data and of indices along one of its axes, and that axis."""
    shape = d.shape(1)
    axis = d.option("axis", axis_of(d, len(shape))) % len(shape)
    shape[axis] = d.size(1)
    return shape, [d.pick(size, d.between(min(size, 1), size)) for size in shape], axis


@draws("GatherElements")
def gather_elements(d):
    shape, used, axis = _elements(d)
    used[axis] = d.size()
    return [data(d, shape), places(d, used, shape[axis], d.type_of(1))]


def _reduction(d):
    known = ("none", "add", "mul", *("max", "min") * (d.opset >= 18), *["mean"] * (d.opset >= 29))
    return d.option("reduction", *known, default="none")


@draws("Scatter ScatterElements")
def scatter_elements(d):
    shape, used, axis = _elements(d)
    if _reduction(d) == "none":
        indices = d.distinct_places(used, axis, shape[axis]) - shape[axis] * d.between(0, d.opset >= 11)
        return [data(d, shape), indices.astype(d.type_of(1)), data(d, used)]
    return [d.ordinary(shape), places(d, used, shape[axis], d.type_of(1)), d.ordinary(used, scale=1)]


@draws("GatherND")
def gather_nd(d):
    batch = [d.size() for _ in range(d.option("batch_dims", 0, 1, 2, default=0))]
    indexed, rows, kind = d.shape(1, 2, least=1), d.shape(0, 2), d.type_of(1)
    indices = np.stack([places(d, batch + rows, size, kind) for size in indexed], -1)
    return [data(d, batch + indexed + d.shape(0, 1)), indices]


@draws("ScatterND")
def scatter_nd(d):
    indexed, rest, repeats = d.shape(1, 2, least=1), d.shape(0, 2), _reduction(d) != "none"
    count = d.size() if repeats else min(d.size(), math.prod(indexed))
    flat = d.numpy.choice(math.prod(indexed), count, replace=repeats)
    indices = np.stack(np.unravel_index(flat, indexed), -1) - np.array(indexed) * d.between(0, 1)
    return [d.ordinary(indexed + rest), indices.astype(d.type_of(1)), d.ordinary([count, *rest], scale=1)]


@draws("TensorScatter")
def tensor_scatter(d):
    shape = d.shape(3, 4, least=1)
    axis, wraps = d.option("axis", 1, 2, -1, -2), d.option("mode", "linear", "circular") == "circular"
    update = list(shape)
    update[axis] = d.between(1, shape[axis])
    starts = d.integers(shape[:1], 0, 20 if wraps else shape[axis] - update[axis])
    return [data(d, shape), data(d, update), d.maybe(starts)]


@draws("ReverseSequence")
def reverse_sequence(d):
    shape, time = d.shape(2), d.between(0, 1)
    if time or d.chance():
        d.set("time_axis", time), d.set("batch_axis", 1 - time)
    return [data(d, shape), d.integers([shape[1 - time]], 0, shape[time])]
