"""Generators for the operators that work on each element alone."""

import numpy as np

from tests.compiler.oracles.onnx_draws import code_of, draws


@draws("Abs Neg Sign Ceil Floor Round Not BitwiseNot Relu IsNaN Sqrt Reciprocal Identity Log1p Expm1")
@draws("Acos Acosh Asin Asinh Atan Atanh Cosh Sinh Exp Log Tan")
def unary(d):
    d.floor = 0
    return [d.extreme(d.shape())]


@draws("Sin Cos Tanh Sigmoid Erf Softplus Softsign Mish HardSwish")
def approximated(d):
    """ONNX Runtime's polynomials have a small absolute error."""
    d.floor = 1
    return [d.extreme(d.shape())]


@draws("LeakyRelu Elu Celu Selu ThresholdedRelu HardSigmoid Swish Gelu Shrink")
def activation(d):
    for name in ("alpha", "beta", "gamma", "bias", "lambd"):
        d.option(name, 0.25, 0.1, 1.0, 2.0, 3.5)
    if d.option("approximate", "none", "tanh") == "tanh" or d.name == "Shrink":
        d.precision = "float32"  # that of the runtime's constants
    if not d.dtype.startswith("float"):  # the runtime does the sums in float32
        return [d.ordinary(d.shape(), scale=1) + np.array(4 * d.dtype.startswith("u"), d.dtype)]
    d.floor = 1
    return [d.extreme(d.shape(d.name == "Celu"))]  # the runtime's body for Celu makes a vector of a scalar


@draws("SwiGLU GeGLU")
def gated(d):
    d.option("alpha", 0.5, 1.702)
    d.option("approximate", "none", "tanh")
    shape = d.shape(1)
    d.precision = "float32"
    return [d.ordinary(shape), d.ordinary(shape, scale=1)]


@draws("IsInf")
def is_inf(d):
    d.flag("detect_negative"), d.flag("detect_positive")
    return unary(d)


@draws("Add Sub Mul Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor BitwiseAnd BitwiseOr BitwiseXor")
def binary(d):
    d.floor, shape = 0, d.shape()
    return [d.extreme(d.narrowed(shape)), d.extreme(d.narrowed(shape))]


@draws("Div Mod")
def division(d):
    a, b = binary(d)
    if a.dtype.kind != "f":  # the two divisions that a processor traps
        b = np.where((b == 0) | ((b.astype(float) == -1) & (a == np.iinfo(a.dtype).min).any()), 3, b).astype(b.dtype)
    if a.dtype.kind == "f" and d.opset < 28:
        d.set("fmod", 1)
    else:
        d.flag("fmod")
    return [a, b]


@draws("Max Min Sum Mean")
def variadic(d):
    shape, count = d.shape(), d.between(1, 4)
    shapes = [d.narrowed(shape) if d.opset >= 8 else shape for _ in range(count)]
    if d.name in ("Max", "Min"):
        d.floor = 0
        return [d.extreme(each) for each in shapes]
    d.floor = d.pick(1, 30_000)
    return [d.uniform(each, -d.floor, 2 * d.floor) for each in shapes]


@draws("PRelu")
def prelu(d):
    d.floor, shape = 0, d.shape()
    return [d.extreme(shape), d.ordinary(d.narrowed(shape), scale=1)]


@draws("Pow")
def power(d):
    d.floor, shape = 0, d.shape()
    kind = d.type_of(1) if d.opset >= 12 else d.dtype
    own, other = d.narrowed(shape), d.pick([], d.narrowed(shape), shape)
    if not d.dtype.startswith("float"):  # a result beyond the type's range is undefined
        base = d.integers(own, -5, 5, d.dtype)
        exponent = d.integers(other, 0 if kind.startswith("u") or not base.all() else -2, 12).astype(kind)
        return [base, exponent]
    if d.opset >= 12 and d.chance(0.4):  # the runtime turns the exponent into a double, which is even beyond 2 ** 53
        kind = d.pick("int32", "int64", "float64")
        signs = d.numpy.choice([-1.0, -1.0, 1.0, -0.0, -2.0], own).astype(d.dtype)
        return [signs, (d.integers(other, 2**24, 2**30) * d.pick(1, -1)).astype(kind)]
    exponent = d.pick(np.full(other, d.pick(0, 1, 2, 3, 0.5)).astype(kind), d.ordinary(other, kind, 1))
    return [d.extreme(own), d.extreme(other, kind) if kind.startswith("float") and d.chance() else exponent]


@draws("BitShift")
def bit_shift(d):
    d.option("direction", "LEFT", "RIGHT")
    shape, bits = d.shape(), 8 * np.dtype(d.dtype).itemsize
    return [d.extreme(d.narrowed(shape)), d.integers(d.narrowed(shape), 0, bits + 2, d.dtype)]


@draws("Where")
def where(d):
    d.dtype, d.floor, shape = d.type_of(1), 0, d.shape()
    return [d.ordinary(d.narrowed(shape), "bool"), d.extreme(d.narrowed(shape)), d.extreme(d.narrowed(shape))]


@draws("Clip")
def clip(d):
    d.option("min", -1.5, 0.0, 2.0, -1e30), d.option("max", 1.0, 6.0, 1e30)
    bounds = [d.maybe(d.extreme([], nan=False)) for _ in range(2)] if d.takes(1) else []
    if d.opset == 11 and d.dtype != "float32":  # the runtime would take float32's range for a bound that is left out
        return [d.ordinary(d.shape()), *(d.maybe(d.ordinary([])) for _ in bounds)]
    return [*unary(d), *bounds]


@draws("Cast CastLike")
def cast(d):
    to = d.type_of(0, of_output=True)
    d.set("to", code_of(to)), d.option("saturate", 1), d.option("round_mode", "up")  # others are for 8-bit floats
    (x,) = unary(d)
    if x.dtype.kind == "f" and np.dtype(to).kind in "iu":  # a float beyond the integers' range is undefined
        x = np.where((x.astype(float) > np.iinfo(to).min) & (x.astype(float) < np.iinfo(to).max), x, 0).astype(x.dtype)
    return [x, *[d.ordinary(d.shape(), to)] * d.takes(1)]


@draws("BitCast")
def bit_cast(d):
    size = np.dtype(d.dtype).itemsize
    d.set("to", code_of(d.pick(*(kind + str(8 * size) for kind in ("int", "uint", *["float"] * (size > 1))))))
    d.floor = 0
    return [d.extreme(d.shape(), nan=False)]


@draws("Dropout")
def dropout(d):
    d.option("ratio", 0.0, 0.3), d.option("seed", 1, 2)
    d.output_count = d.between(1, 2 if d.opset >= 12 else 1)  # before that, the mask of inference is not defined
    if not d.takes(1):
        return unary(d)
    trains = d.chance(0.3)
    rate = d.constant(np.float32(0)) if trains else d.maybe(np.float32(0.4))
    if trains and "seed" in d.attributes:
        rate, d.runtime_fault = d.maybe(np.float32(0.4)), "Each draws its own numbers, and ours are the reference's."
    return [*unary(d), rate, d.constant(trains) if trains or d.chance() else None]


@draws("Binarizer")
def binarizer(d):
    d.option("threshold", 0.5, -1.0, 2.0, 0.1)
    return [d.extreme(d.shape(1), nan=False)]
