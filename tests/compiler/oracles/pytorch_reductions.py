"""Generators for reductions, scans, products and normalizations."""

import math

import numpy as np

from tests.compiler.oracles.pytorch_draws import draws
from tests.support.importer_draws import FLOATS


def summed(d, shape):
    """Elements of one sign, at times, so that a float16 sum leaves the range that its mean or its root stays in."""
    x = d.ordinary(shape, scale=10_000 if d.dtype == "float16" and d.chance(0.2) else None)
    d.floor = float(np.abs(x.astype(float)).max(initial=0))
    return np.abs(x) if x.dtype.kind == "f" and d.chance() else x


def over(d, shape, *, several=True):
    """Keywords that choose the axes, if any."""
    if d.chance(0.8):
        axes = d.axes(len(shape), least=0) if shape else d.pick([], [0])
        d.keywords["dim"] = axes if several else d.axis(len(shape))
        d.options(keepdim=d.chance())


def _result_type(d):
    if d.chance(0.3):
        d.keywords["dtype"] = np.dtype(d.pick("float32", "float64", *["int32"] * (not d.dtype.startswith("float"))))


@draws("sum mean prod logsumexp")
def fold(d):
    shape = d.shape(0, 2 if d.name == "prod" else 4)
    over(d, shape, several=d.name != "prod"), _result_type(d)
    return [d.ordinary(shape, scale=1) if d.name == "prod" else summed(d, shape)]


@draws("amax amin argmax argmin max min any all")
def extreme(d):
    shape, d.floor = d.shape(), 0
    if d.name in ("max", "min") and d.chance(0.3):
        return [d.extreme(shape), d.extreme(d.narrowed(shape), d.other_type())]
    over(d, shape, several=d.name in ("amax", "amin") or (d.name in ("any", "all") and d.chance()))
    return [d.pick(d.extreme, d.with_ties)(shape)]


@draws("var std var_mean std_mean")
def spread(d):
    shape = d.shape()
    over(d, shape)
    d.options(**d.pick({"unbiased": d.chance()}, {"correction": d.pick(0, 1, 2, 0.5)}))
    d.looseness = 5
    return [d.ordinary(shape)]


@draws("linalg_vector_norm norm")
def norm(d):
    shape = d.shape()
    over(d, shape), _result_type(d)
    return [d.pick(d.ordinary, d.with_ties)(shape), d.pick(2, 2, 1, 0, 3, 0.5, -1, math.inf, -math.inf)]


@draws("cumsum cumprod")
def scan(d):
    shape = d.shape()
    _result_type(d)
    return [summed(d, shape) if d.name == "cumsum" else d.ordinary(shape, scale=1), d.axis(len(shape))]


@draws("sort argsort topk")
def sort(d):
    shape, d.floor = d.shape(), 0
    d.options(dim=d.axis(len(shape)))
    x = d.pick(d.extreme, d.with_ties)(shape)
    if d.name != "topk":
        d.keywords["stable"] = True
        d.options(descending=d.chance())
        return [x]
    d.options(largest=d.chance(), sorted=True)
    if d.chance():  # the order of equal elements is undefined, so either none are equal or the indices are unused
        d.results = 1
    else:
        x = d.numpy.permutation(x.size).reshape(shape).astype(d.pick("float32", "int64"))
    return [x, d.between(0, shape[d.keywords.get("dim", -1)]) if shape else 1]


@draws("softmax log_softmax _softmax _log_softmax _safe_softmax")
def softmax(d):
    d.dtype, shape, d.floor = d.pick(*FLOATS), d.shape(), 1
    x = d.ordinary(shape)
    if x.dtype.kind == "f" and d.chance(0.3):
        x = np.where(d.numpy.random(shape) < 0.4, -np.inf, x).astype(x.dtype)
    if d.name in ("_softmax", "_log_softmax"):
        return [x, d.axis(len(shape)), False]
    _result_type(d)
    return [x, d.axis(len(shape))]


@draws("matmul mm bmm mv dot outer addmm baddbmm addmv")
def product(d):
    d.dtype, many = d.number_type(), d.shape(0, 2)
    batch, rows, depth, columns = d.shape(4, 4, least=d.name == "addmv")  # an empty `addmv` does not broadcast
    shapes = {
        "mm": ([rows, depth], [depth, columns]),
        "bmm": ([batch, rows, depth], [batch, depth, columns]),
        "mv": ([rows, depth], [depth]),
        "dot": ([depth], [depth]),
        "outer": ([rows], [columns]),
        "matmul": [d.pick([depth], [*d.narrowed(many), *each]) for each in ([rows, depth], [depth, columns])],
    }
    a, b = map(d.ordinary, shapes[d.name.replace("add", "")[-3:] if "add" in d.name else d.name])
    if "add" not in d.name:
        d.floor = d.scale**2
        return [a, b]
    d.options(alpha=d.factor(), beta=d.factor())
    return [d.ordinary(d.narrowed([*a.shape[:-1], *b.shape[a.ndim - 1 :]]), scale=100 * d.scale), a, b]


@draws("linear")
def linear(d):
    d.dtype, (depth, columns) = d.number_type(), d.shape(2, 2)
    bias = d.maybe(d.ordinary([columns], scale=100 * d.scale))
    return [d.ordinary([*d.shape(0, 2), depth]), d.ordinary([columns, depth], scale=min(d.scale, 50)), bias]


@draws("einsum")
def einsum(d):
    equation, shapes = d.einsum()
    d.dtype, d.floor = d.pick(*FLOATS, "int64", d.dtype), 8
    if d.chance(0.2) and "->" in equation:  # PyTorch then sums over those axes
        equation = equation[: equation.index(">")] + equation[equation.index(">") :].replace("...", "")
    return [equation, [d.ordinary(shape, scale=1) for shape in shapes]]


def _affine(d, shape):
    """A scale and a shift, either of which may be left out. Those of a float16 layer may be float32."""
    d.floor, d.looseness, d.results = 4, 5, 1
    d.weight_type = "float32" if d.dtype == "float16" and d.chance(0.3) else d.dtype
    return [d.maybe(d.ordinary(shape, d.weight_type, 1)) for _ in range(2)]


def _epsilon(d):
    return d.pick(1e-5, 1e-2, 1.0)


@draws("batch_norm native_batch_norm instance_norm")
@draws("_native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training")
def batch_norm(d):
    d.dtype = d.pick(*FLOATS)
    shape, trains = [*d.shape(2, 3, least=1), d.size(3)], d.chance(0.3) and not d.name.endswith("no_training")
    arguments = [d.ordinary(shape), *_affine(d, shape[1:2])]
    variance = d.uniform(shape[1:2], 0.1, 100, d.weight_type) * (d.scale**2 if d.weight_type != "float16" else 1)
    statistics = [d.ordinary(shape[1:2], d.weight_type), variance]
    if trains and not d.name.endswith("functional"):
        statistics = [] if d.name.endswith("legit") else [None, None]
    mode = [] if d.name.endswith("no_training") else [trains]
    return [*arguments, *statistics, *mode, 0.1, _epsilon(d), *[False] * (d.name in ("batch_norm", "instance_norm"))]


@draws("layer_norm native_layer_norm rms_norm")
def layer_norm(d):
    last = [*d.shape(0, 1, least=1), d.size(3)]
    x, weights = d.ordinary([*d.shape(0, 2), *last]), _affine(d, last)
    if d.name == "rms_norm":
        return [x, last, weights[0], d.maybe(_epsilon(d))]
    return [x, last, *weights, *[_epsilon(d)] * (d.name != "layer_norm" or d.chance())]


@draws("_weight_norm")
def weight_norm(d):
    d.dtype, shape = d.pick("float32", "float64"), d.shape(2, 3, least=2)
    dim = d.between(0, len(shape) - 1)
    return [d.ordinary(shape), d.ordinary([size if axis == dim else 1 for axis, size in enumerate(shape)]), dim]


@draws("group_norm native_group_norm")
def group_norm(d):
    groups = d.between(1, 3)
    batch, channels, *rest = shape = [d.size(), groups * d.between(1, 3), *d.shape(0, 1, least=1), d.size(3)]
    x, weights = d.ordinary(shape), _affine(d, [channels])
    if d.name == "group_norm":
        return [x, groups, *weights, *[_epsilon(d)] * d.chance()]
    return [x, *weights, batch, channels, math.prod(rest), groups, _epsilon(d)]


@draws("diff")
def diff(d):
    shape = d.shape(1, least=3)
    d.options(prepend=d.ordinary(shape), append=d.ordinary(shape))
    return [d.ordinary(shape), d.between(0, 2), d.axis(len(shape))]


@draws("index_copy index_add")
def index_add(d):
    d.dtype, shape = d.number_type(), d.shape(1, least=1)
    axis = d.axis(len(shape))
    index, written = d.numpy.choice(shape[axis], d.between(1, shape[axis]), replace=d.name == "index_add"), list(shape)
    written[axis] = len(index)
    if d.name == "index_add":
        d.options(alpha=2)
    return [d.ordinary(shape), axis, index, d.ordinary(written)]
