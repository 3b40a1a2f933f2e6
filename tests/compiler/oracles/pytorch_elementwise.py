"""Generators for the operators that work on each element alone, and for those on plain numbers."""

import numpy as np

from tests.compiler.oracles.pytorch_draws import Computed, draws


@draws("abs neg negative sign sgn ceil floor round trunc frac square bitwise_not logical_not isnan isinf isfinite")
@draws("exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal erf sigmoid special_expit relu relu6")
@draws("sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh arcsin arccos arctan arcsinh arccosh arctanh")
def unary(d):
    return [d.data(d.shape())]


@draws("silu selu mish hardsigmoid hardswish log_sigmoid gelu leaky_relu elu celu softplus hardshrink softshrink")
def activation(d):
    names = {"leaky_relu": "negative_slope", "elu": "alpha scale input_scale", "celu": "alpha"}
    names |= {"softplus": "beta threshold", "hardshrink": "lambd", "softshrink": "lambd"}
    d.options(**{name: d.pick(0.25, 0.1, 1, 2, 3.5) for name in names.get(d.name, "").split()})
    if d.name == "gelu":
        d.options(approximate=d.pick("none", "tanh"))
    (x,) = unary(d)
    d.floor = {"gelu": 0.1, "hardsigmoid": 0.1, "hardswish": 0.1, "softshrink": 0.1}.get(d.name, 0)  # terms cancel
    return [x]


@draws("hardtanh")
def hardtanh(d):
    d.options(min_val=d.pick(0, -2, -0.5, -1e9), max_val=d.pick(6, 0.5, 300))
    return unary(d)


@draws("threshold")
def threshold(d):
    return [*unary(d), d.number(), d.number()]


@draws("prelu")
def prelu(d):
    shape = d.shape()
    return [d.data(shape), d.ordinary(d.pick([1], [], shape[1:2]), scale=1)]


@draws("glu")
def glu(d):
    shape = d.shape(1)
    d.options(dim=d.axis(len(shape)))
    shape[d.keywords.get("dim", -1)] *= 2
    return [d.ordinary(shape)]


@draws("dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout")
def dropout(d):
    return [d.data(d.shape(2, least=1)), *d.pick((0.3, False), (0.0, True), (0.0, False))]


def operand(d, shape):
    """A number, a tensor of rank 0 or a larger one: each counts differently in type promotion."""
    return d.pick(d.number(), d.extreme([], d.any_type()), *[d.extreme(d.narrowed(shape), d.other_type())] * 2)


@draws("mul multiply maximum minimum clamp_min clamp_max logical_and logical_or logical_xor")
@draws("eq ne not_equal lt less le less_equal gt greater ge greater_equal")
@draws("bitwise_and bitwise_or bitwise_xor __and__ __or__ __xor__")
def binary(d):
    shape = d.shape()
    return [d.data(d.narrowed(shape)), operand(d, shape)]


@draws("add sub subtract rsub")
def sum_(d):
    d.options(alpha=d.factor())
    if d.keywords.get("alpha", 1) == 1:
        return binary(d)
    shape = d.shape()
    d.floor = d.scale
    return [d.ordinary(shape), d.pick(d.between(-9, 9), d.ordinary(d.narrowed(shape), d.other_type()))]


@draws("div divide true_divide floor_divide remainder fmod")
def division(d):
    if d.name in ("div", "divide"):
        d.options(rounding_mode=d.pick(None, "floor", "trunc"))
    x, other = binary(d)
    if np.asarray(other).dtype.kind != "f" and x.dtype.kind != "f":  # a processor traps on the lowest integer over -1
        x = np.maximum(x, np.iinfo(x.dtype).min + 1) if x.dtype.kind == "i" else x
        other = np.where(other == 0, np.ones_like(other), other) if isinstance(other, np.ndarray) else other
    return [x, other]


@draws("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__")
def shift(d):
    shape = d.shape()
    return [d.data(shape), d.pick(d.between(-1, 70), d.integers(d.narrowed(shape), -1, 70).astype(d.other_type()))]


@draws("pow")
def power(d):
    shape = d.shape()
    exponents = d.pick(d.extreme, d.with_ties)(d.narrowed(shape), d.other_type())
    if d.chance(0.2):
        return [d.pick(2, -1, 0.5, 10), exponents]
    base = d.pick(d.data(shape), d.integers(shape, -1, 3).astype(d.dtype))
    return [base, d.pick(d.number(), d.pick(2, 3, -2, 4, 65, 2**24 + 1), exponents)]


@draws("where")
def where(d):
    shape = d.shape()
    if d.chance(0.2):
        return [d.ordinary(shape, "bool")]
    return [d.ordinary(d.narrowed(shape), "bool"), d.pick(d.data(shape), d.number()), operand(d, shape)]


@draws("masked_fill")
def masked_fill(d):
    shape = d.shape()
    return [d.data(shape), d.ordinary(d.narrowed(shape), "bool"), d.pick(d.number(), d.ordinary([], d.any_type(), 1))]


@draws("clamp clip")
def clamp(d):
    shape = d.shape()
    bound = d.pick(d.number, lambda: d.extreme(d.narrowed(shape), d.other_type()))
    d.options(min=bound(), max=bound())
    return [d.data(shape)]


@draws("lerp")
def lerp(d):
    shape, d.floor = d.shape(), d.pick(1, 30_000)
    weight = d.pick(d.pick(0.0, 1.0, 0.3, 0.75), d.uniform(d.narrowed(shape), 0, 1))
    return [d.ordinary(shape, scale=d.floor), d.ordinary(d.narrowed(shape), scale=d.floor), weight]


@draws("addcmul addcdiv")
def add_product(d):
    shape = d.shape()
    d.options(value=d.factor())
    return [d.ordinary(d.narrowed(shape), d.other_type()) for _ in range(3)]


@draws("nan_to_num")
def nan_to_num(d):
    d.options(nan=2.5, posinf=d.pick(7.0, np.inf, np.nan), neginf=d.pick(-1e9, np.inf))
    return unary(d)


@draws("size numel Int prim.NumToTensor _assert_scalar")
def sizes(d):
    shape = d.shape(1, least=2)
    axis, d.is_symbolic = d.axis(len(shape)), True
    d.function = lambda torch, x, count: (x.new_ones(x.size(axis) // 2 + count), x.reshape(x.numel()), x * x.size(0))
    if d.name == "_assert_scalar":
        d.forms = ("export", "core")
    return [d.ordinary(shape), Computed(2)]


@draws("item _local_scalar_dense")
def item(d):
    def scaled(torch, x, number):
        return x * number.item(), x * (number.item() / 2), x * torch.scalar_tensor(number.item(), dtype=number.dtype)

    d.function, d.forms, d.precision = scaled, ("export", "core"), "float32"
    return [d.ordinary(d.shape(), scale=1), d.ordinary([], d.pick("float32", "float64"), 1)]


_SCRIPTS = {
    "sym_size": "x * torch.ops.aten.sym_size(x, 0)",
    "sym_numel": "x * torch.ops.aten.sym_numel(x)",
    "dim": "x * x.dim()",
    "prim.dtype": "torch.ones([2], dtype=x.dtype)",
    "prim.device": "torch.ones([2], device=x.device) * x.numel()",
    "floordiv": "x.new_ones([(x.numel() - 9) // -4 + 9])",
    "Bool": "torch.sum(x, [0], bool(torch.ones([1])))",
    "Float": "x * float(torch.full([1], 2.5))",
}


@draws(" ".join(_SCRIPTS))
def scripted(d):
    d.script = f"def forward(x):\n    return {_SCRIPTS[d.name]}\n"
    d.floor = 1
    return [d.ordinary(d.shape(1, 2, least=1), scale=1)]


@draws("_assert_async _assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size _update")
def check(d):
    def checked(torch, x):
        if d.name == "_update":
            return x.add_(x) * 2
        arguments = {"_assert_async": [(x == x).all(), "NaN"], "_assert_tensor_metadata": [x, None, None, x.dtype]}
        getattr(torch.ops.aten, d.name)(*arguments.get(d.name, [x.size(0)]))
        return x + x

    d.function, d.forms = checked, ("core",) if d.name == "_update" else ("export",)
    return [d.ordinary(d.shape(1, least=2))]
