"""Generators for reductions, scans, products and normalizations."""

import numpy as np

from tests.compiler.oracles.onnx_draws import draws
from tests.compiler.oracles.onnx_movement import axis_of, listed_axes
from tests.support.importer_draws import FLOATS


def summed(d, shape):
    """Elements of one sign, at times, so that a float16 sum leaves the range that its mean or its root stays in."""
    x = d.ordinary(shape, scale=10_000 if d.dtype == "float16" and d.chance(0.2) else None)
    d.floor = float(np.abs(x.astype(float)).max(initial=0))
    return np.abs(x) if x.dtype.kind == "f" and d.chance() else x


@draws("ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare")
@draws("ReduceLogSum ReduceLogSumExp")
def reduce(d):
    shape = d.shape()
    d.flag("keepdims"), d.flag("noop_with_empty_axes")
    axes = d.axes(len(shape), least=0)
    if "Log" in d.name:  # integers left its definition in opset 28, and the runtime rounds each of their terms
        d.dtype = d.type_of(0, FLOATS)
    if d.name == "ReduceMean" and 0 in shape:
        d.unsettled = "The mean of nothing is undefined."
    if d.name in ("ReduceMax", "ReduceMin"):
        x, d.floor = d.extreme(shape, nan=False), 0
    elif d.name == "ReduceProd":
        x = d.ordinary(shape, scale=1) if d.dtype.startswith("float") else d.integers(shape, 0, 1, d.dtype)
    elif d.name == "ReduceLogSum":
        x, d.floor = np.abs(summed(d, shape)) + np.ones((), d.dtype), 1
    elif d.name == "ReduceLogSumExp" and d.opset >= 28:  # only the reference has it, and lets `exp` overflow
        x, d.floor = d.ordinary(shape, scale=1), 1
    elif d.name == "ReduceSumSquare" and d.dtype == "float16" and d.chance(0.3):  # each square alone rounds to 0
        x, d.floor = d.uniform([*shape[:-1], 64] if shape else [], 1e-4, 1.7e-4), 0
    else:
        x = summed(d, shape)
    return [x, *(listed_axes(d, axes, len(shape)) if axes or (d.takes(1) and d.chance()) else [])]


@draws("ArgMax ArgMin Hardmax")
def search(d):
    shape = d.shape(2)
    shape[d.option("axis", axis_of(d, len(shape)))] = d.size(1)
    d.flag("keepdims"), d.flag("select_last_index")
    return [d.pick(d.with_ties(shape), d.extreme(shape, nan=False))]


@draws("TopK")
def top_k(d):
    shape, d.output_count, d.floor = d.shape(1), 2, 0
    k = d.between(0, shape[d.option("axis", d.axis(len(shape)))])
    d.flag("largest"), d.option("sorted", 1)
    x = d.pick(d.with_ties(shape), d.extreme(shape, nan=False))
    return [x, None if d.set("k", k) is not None else d.setting([k])]


@draws("CumSum CumProd LogCumSumExp")
def scan(d):
    shape = d.shape(1)
    d.flag("exclusive"), d.flag("reverse"), d.option("axis", d.axis(len(shape)))
    x = d.ordinary(shape, scale=1) if d.name == "CumProd" else summed(d, shape)
    return [x, *([d.setting(d.axis(len(shape)), d.type_of(1))] if d.takes(1) else [])]


@draws("Softmax LogSoftmax")
def softmax(d):
    shape = d.shape(2)
    d.option("axis", axis_of(d, len(shape)))
    x = d.ordinary(shape)
    d.floor = 1
    return [np.where(d.numpy.random(shape) < 0.1, np.finfo(d.dtype).min / 2, x).astype(d.dtype) if d.chance(0.2) else x]


@draws("MatMul")
def matmul(d):
    batch, (rows, depth, columns) = d.shape(0, 2), d.shape(3, 3)
    left = [depth] if d.chance(0.2) else [*d.narrowed(batch), rows, depth]
    right = [depth] if d.chance(0.2) else [*d.narrowed(batch), depth, columns]
    d.floor = d.scale**2
    return [d.ordinary(left), d.ordinary(right)]


@draws("Gemm")
def gemm(d):
    rows, depth, columns = d.shape(3, 3)
    batch = d.shape(0, 2) if d.opset >= 29 else []
    factors = (0.0, 1.0, 2.0, *(-3.0, 0.001, 0.5, 1e-8, 1e5) * d.dtype.startswith("float"))
    d.option("alpha", *factors), d.option("beta", *factors)
    a = d.ordinary([*batch, *[rows, depth][:: -1 if d.flag("transA") else 1]])
    b = d.ordinary([depth, columns][:: -1 if d.flag("transB") else 1])
    c = d.ordinary(d.narrowed([rows, columns]), scale=100 * min(d.scale, 300))
    return [a, b, c if d.opset < 11 or d.chance(0.7) else None]


@draws("GroupedMatMul")
def grouped_matmul(d):
    (rows, chosen), (groups, depth, columns) = d.shape(2, 2), d.shape(3, 3, least=1)
    weights = d.ordinary([groups, *[depth, columns][:: -1 if d.flag("transB") else 1]], scale=min(d.scale, 50))
    indices = d.integers([rows, chosen], 0, groups - 1, d.type_of(2))
    return [d.ordinary([rows, depth]), weights, indices, d.maybe(d.ordinary([groups, columns], scale=100 * d.scale))]


@draws("Einsum")
def einsum(d):
    equation, shapes = d.einsum()
    d.set("equation", equation)
    d.floor = 8
    return [d.ordinary(shape, scale=1) for shape in shapes]


@draws("Det")
def determinant(d):
    rows = d.between(1, 5)
    d.floor = 2**rows
    return [d.pick(d.ordinary, d.with_ties)([*d.shape(0, 2), rows, rows]) / np.array(d.scale, d.dtype)]


def _weights(d, count, shape, dtype=None):
    d.option("epsilon", 1e-5, 1e-2, 1.0)
    d.floor, d.looseness = 4, 5
    return [d.ordinary(shape, dtype, scale=1) for _ in range(count)]


@draws("BatchNormalization")
def batch_normalization(d):
    shape, trains = d.shape(2, least=1), d.flag("training_mode")
    shape[0] += 2 * trains  # the runtime loses digits where a channel has next to no variance
    each = shape[1:2] if d.option("spatial", 0, 1, default=1) else shape[1:]
    d.option("momentum", 0.5, 0.99)
    d.output_count = 3 if trains else 1
    kind = d.type_of(3) if d.opset >= 15 and d.chance(0.3) else d.dtype
    variance = d.uniform(each, 0.1 * d.scale, 100 * d.scale, kind)
    return [d.ordinary(shape), *_weights(d, 2, each), d.ordinary(each, kind), variance]


@draws("LayerNormalization RMSNormalization")
def layer_normalization(d):
    shape = d.shape(1, least=1)
    axis = d.option("axis", d.axis(len(shape)))
    d.option("stash_type", 1)
    d.precision = "float32"
    scale, bias = _weights(d, 2, d.narrowed(shape[axis:]) if d.chance(0.3) else shape[axis:])
    d.output_count = d.between(1, len(d.schema.outputs))
    if d.name == "RMSNormalization" and d.chance(0.2):
        scale = scale.astype(d.type_of(1))
    return [d.ordinary(shape), scale, d.maybe(bias) if d.takes(2) else None]


@draws("InstanceNormalization GroupNormalization")
def group_normalization(d):
    shape = [*d.shape(2, 3, least=1), d.size(3)]  # the runtime loses digits where a group has next to no variance
    groups = d.set("num_groups", d.between(1, 3))
    shape[1] *= groups or 1
    d.option("stash_type", 1)
    d.precision = "float32"
    return [d.ordinary(shape), *_weights(d, 2, [groups if groups and d.opset < 21 else shape[1]])]


@draws("MeanVarianceNormalization")
def mean_variance_normalization(d):
    d.option("axes", d.axes(4), [0, 1, 2, 3])
    _weights(d, 0, [])
    return [d.ordinary(d.shape(4, 4, least=3))]


@draws("LRN")
def local_response_normalization(d):
    d.set("size", d.pick(1, 3, 5)), d.option("alpha", 0.01, 1.0), d.option("beta", 0.5, 1.0), d.option("bias", 0.5, 2.0)
    shape = d.shape(4, 4, least=1)  # the runtime slides one sum along the channels, so a large term blurs small ones
    return [d.uniform(shape, d.scale, 2 * d.scale) * d.numpy.choice([1, -1], shape).astype(d.dtype)]


@draws("LpNormalization")
def lp_normalization(d):
    shape = d.shape(1)
    d.option("axis", d.axis(len(shape))), d.option("p", 1, 2)
    return [d.with_ties(shape)]


@draws("Normalizer")
def normalizer(d):
    d.option("norm", "MAX", "L1", "L2")
    return [d.with_ties(d.shape(1, 2, least=1))]


@draws("Scaler")
def scaler(d):
    shape = d.shape(1, 2, least=1)
    count = d.pick(1, shape[-1])
    for name in ("offset", "scale"):
        d.set(name, d.ordinary([count], "float32").tolist())
    return [d.ordinary(shape)]


@draws("LinearRegressor")
def linear_regressor(d):
    shape, targets = d.shape(1, 2, least=1), d.option("targets", 1, 2, 3)
    d.set("coefficients", d.ordinary([targets * shape[-1]], "float32").tolist())
    d.option("intercepts", d.ordinary([targets], "float32").tolist()), d.option("post_transform", "NONE")
    d.dtype = "float32"
    return [d.ordinary(shape)]


@draws("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    batch, classes, *rest = d.shape(2, least=2)
    d.option("reduction", "none", "sum", "mean")
    labels, ignored = d.integers([batch, *rest], 0, classes - 1, d.type_of(1)), d.option("ignore_index", 1, -100)
    if ignored is not None:
        labels[0], labels[1] = ignored, 0
    d.output_count = d.between(1, len(d.schema.outputs))
    d.floor = d.scale = d.pick(1, 10, 5000)
    return [d.ordinary([batch, classes, *rest]), labels, d.maybe(d.uniform([classes], 0.5, 2))]


@draws("Adagrad Momentum Adam")
def optimizer(d):
    for name in ("decay_factor", "epsilon", "norm_coefficient", "norm_coefficient_post", "alpha", "beta"):
        d.option(name, 0.01, 0.5, 0.875)
    d.option("mode", "standard", "nesterov")
    shapes, states = [d.shape(1, 2, least=1) for _ in range(d.between(1, 2))], 2 if d.name == "Adam" else 1
    d.output_count = len(shapes) * (1 + states)
    tensors = [d.uniform(shape, 0.1, 2) for _ in range(2 + states) for shape in shapes]
    d.floor, d.precision = 1, "float32"  # the reference does `1 - alpha` in float32
    return [d.uniform([], 0.01, 1), d.integers([], 0, 4), *tensors]
