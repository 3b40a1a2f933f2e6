"""The `qnn.` operators, on integers that stand for real numbers: `real = (integer - zero_point) * scale`.

Each rounds where TVM's own lowering of it does.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from compiler.frontends.graph.broadcasting import broadcast
from compiler.frontends.graph.movement import in_order
from compiler.frontends.relay.operators import images, layers  # noqa: F401 - importing a family declares its operators
from compiler.frontends.relay.operators.converter import CONVERTERS, Relay, converts
from compiler.frontends.relay.operators.elementwise import clip
from compiler.frontends.relay.operators.fixed_point import times_ratio
from compiler.frontends.relay.operators.stand_ins import USUAL_SCALES, USUAL_ZERO_POINTS, centre_weight, fit_scale
from compiler.ir.build import int_value
from compiler.ir.dtype import FLOAT32, FLOAT64, INT32, INT64, SCALAR_TYPES, DType
from compiler.ir.graph import Number, Operand, TupleType, items
from compiler.ir.origin import fault

_LARGEST_FLOAT16 = 65504


def _scale(relay: Relay, scale: Operand, x: Operand, axis: int | None = None) -> Operand:
    """It is made to broadcast over `x`. With no axis, it must be one for the whole."""
    if (dtype := relay.dtype(scale)) is not FLOAT32:
        raise fault(relay.origin, "dtype-mismatch", f"A scale is float32, but this is {dtype}.", "Write it as `0.5f`.")
    relay.usually_between(scale, *USUAL_SCALES)
    return relay.for_each_place(scale, x, axis)


def _zero_point(relay: Relay, zero_point: Operand, x: Operand, axis: int | None = None) -> Operand:
    relay.need_integers(zero_point)
    relay.usually_between(zero_point, *USUAL_ZERO_POINTS)
    return relay.for_each_place(zero_point, x, axis)


def _result_scale(relay: Relay, scale: Operand, x: Operand, axis: int | None = None) -> Operand:
    if (known := relay.if_constant(scale)) is not None and not all(known.flat):
        raise fault(relay.origin, "division-by-zero", "The scale of the result is 0.", "Use a positive scale.")
    return _scale(relay, scale, x, axis)


def _moved(relay: Relay, operator: str, x: Operand, zero_point: Operand) -> Operand:
    """Adds or subtracts a zero point, in the type of `x`."""
    if not isinstance(zero_point, Number):
        return relay.call(operator, x, relay.cast(zero_point, relay.dtype(x)))
    return relay.call(operator, x, amount) if (amount := relay.literal(zero_point)) else x


def _centred(relay: Relay, x: Operand, zero_point: Operand, axis: int | None = None, dtype: DType = INT32) -> Operand:
    relay.need_integers(x)
    return _moved(relay, "subtract", relay.cast(x, dtype), _zero_point(relay, zero_point, x, axis))


def _need_integer_result(relay: Relay, dtype: DType) -> None:
    if not dtype.is_integer:
        raise relay.invalid(f"A quantized tensor cannot be {dtype}.", 'Use an `out_dtype` such as "int8".')


def _saturated(relay: Relay, x: Operand, dtype: DType) -> Operand:
    _need_integer_result(relay, dtype)
    return x if dtype is INT32 else relay.cast(clip(relay, x, a_min=dtype.lowest, a_max=dtype.highest), dtype)


def _ratio(relay: Relay, scales: list[Operand], output_scale: Operand) -> Operand:
    """The product of the scales is rounded to float32, as TVM's is."""
    product = reduce(lambda a, b: relay.call("multiply", a, b), scales)
    return relay.call("divide", relay.cast(product, FLOAT64), relay.cast(output_scale, FLOAT64))


def _rescaled(
    relay: Relay, steps: Operand, scales: list[Operand], scale: Operand, zero_point: Operand, *, ties_away: bool = False
) -> Operand:
    """Steps of the product of `scales`, as an int32 with another scale and zero point."""
    scale = _result_scale(relay, scale, steps)
    numbers = [relay.literal(each) for each in (*scales, scale) if isinstance(each, Number)]
    if not (len(scales) == 1 and len(numbers) == 2 and numbers[0] == numbers[1]):
        steps = times_ratio(relay, steps, lambda: _ratio(relay, scales, scale), ties_away=ties_away)
    return _moved(relay, "add", steps, _zero_point(relay, zero_point, steps))


def _in_scale_of(
    relay: Relay, x: Operand, scale: Operand, zero_point: Operand, output: tuple[Operand, Operand], axis: int = -1
) -> Operand:
    return _rescaled(relay, _centred(relay, x, zero_point, axis), [_scale(relay, scale, x, axis)], *output)


@converts("qnn.quantize")
def quantize(
    relay: Relay, x: Operand, scale: Operand, zero_point: Operand, *, out_dtype: DType, axis: int = -1
) -> Operand:
    """Halves go away from zero, and `astype` saturates."""
    _need_integer_result(relay, out_dtype)
    steps = relay.call("round", relay.call("divide", x, _result_scale(relay, scale, x, axis)), ties="away")
    return relay.cast(_moved(relay, "add", steps, _zero_point(relay, zero_point, x, axis)), out_dtype)


@converts("qnn.dequantize")
def dequantize(
    relay: Relay, x: Operand, scale: Operand, zero_point: Operand, *, out_dtype: DType = FLOAT32, axis: int = -1
) -> Operand:
    if not out_dtype.is_float:
        raise relay.invalid(f"A dequantized tensor cannot be {out_dtype}.", 'Use `out_dtype="float32"`.')
    steps = relay.cast(_centred(relay, x, zero_point, axis), FLOAT32)
    real = relay.call("multiply", steps, _scale(relay, scale, x, axis))
    if out_dtype.bits < FLOAT32.bits:
        real = relay.call("clip", real, min=-_LARGEST_FLOAT16, max=_LARGEST_FLOAT16)
    return relay.cast(real, out_dtype)


@converts("qnn.requantize")
def requantize(
    relay: Relay,
    x: Operand,
    scale: Operand,
    zero_point: Operand,
    output_scale: Operand,
    output_zero_point: Operand,
    *,
    axis: int = -1,
    rounding: str = "None",
    compute_dtype: str = "None",
    out_dtype: DType,
) -> Operand:
    """A setting of "None" is TVM's own default: "UPWARD", and "int64" unless a target changes that."""
    relay.need_choice("rounding", rounding, ("None", "UPWARD", "TONEAREST"))
    relay.need_choice("compute_dtype", compute_dtype, ("None", "int64", "float32", "float64"))
    fit_scale(relay, x, scale, output_scale)
    scales, ties_away = [_scale(relay, scale, x, axis)], rounding == "TONEAREST"
    if not compute_dtype.startswith("float"):
        steps = _centred(relay, x, zero_point, axis)
        whole = _rescaled(relay, steps, scales, output_scale, output_zero_point, ties_away=ties_away)
        return _saturated(relay, whole, out_dtype)
    call, dtype, output_scale = relay.call, SCALAR_TYPES[compute_dtype], _result_scale(relay, output_scale, x)
    [ratio] = relay.folded(lambda: [relay.cast(_ratio(relay, scales, output_scale), dtype)])
    steps = call("multiply", _centred(relay, x, zero_point, axis, dtype), ratio)
    real = _moved(relay, "add", steps, _zero_point(relay, output_zero_point, x))
    rounded = call("round", real, ties="away") if ties_away else call("floor", call("add", real, 0.5))
    return _saturated(relay, relay.cast(rounded, INT32), out_dtype)


def _arithmetic(name: str) -> None:
    @converts(f"qnn.{name}")
    def convert(
        relay: Relay,
        x: Operand,
        y: Operand,
        x_scale: Operand,
        x_zero_point: Operand,
        y_scale: Operand,
        y_zero_point: Operand,
        output_scale: Operand,
        output_zero_point: Operand,
        *,
        lhs_axis: int = -1,
        rhs_axis: int = -1,
    ) -> Operand:
        """A product is rounded once. A sum rounds each of its terms."""
        steps = [_centred(relay, x, x_zero_point, lhs_axis), _centred(relay, y, y_zero_point, rhs_axis)]
        scales = [_scale(relay, x_scale, x, lhs_axis), _scale(relay, y_scale, y, rhs_axis)]
        if name == "mul":
            product = relay.call("multiply", *broadcast(relay, *steps))
            whole = _rescaled(relay, product, scales, output_scale, output_zero_point)
        else:
            left = _rescaled(relay, steps[0], scales[:1], output_scale, output_zero_point)
            right = _rescaled(relay, steps[1], scales[1:], output_scale, relay.number(0, INT32))
            whole = relay.call(name, *broadcast(relay, left, right))
        return _saturated(relay, whole, relay.dtype(x))


def _function(name: str, on_reals: Callable[[Relay, Operand], Operand] | None = None) -> None:
    @converts(f"qnn.{name}")
    def convert(
        relay: Relay, x: Operand, scale: Operand, zero_point: Operand, output_scale: Operand, output_zero_point: Operand
    ) -> Operand:
        real = dequantize(relay, x, scale, zero_point)
        result = on_reals(relay, real) if on_reals else relay.call(name, real)
        return quantize(relay, result, output_scale, output_zero_point, out_dtype=relay.dtype(x))


def _hardswish(relay: Relay, x: Operand) -> Operand:
    gate = relay.call("clip", relay.call("add", x, 3), min=0, max=6)
    return relay.call("divide", relay.call("multiply", x, gate), 6)


for _name in ("add", "subtract", "mul"):
    _arithmetic(_name)
for _name in ("abs", "erf", "exp", "log", "rsqrt", "sigmoid", "sqrt", "tanh"):
    _function(_name)
_function("hardswish", _hardswish)


@converts("qnn.leaky_relu")
def leaky_relu(
    relay: Relay,
    x: Operand,
    scale: Operand,
    zero_point: Operand,
    output_scale: Operand | None = None,
    output_zero_point: Operand | None = None,
    *,
    alpha: float = 0.25,
) -> Operand:
    """At first, the result had the scale of the input. Below zero, it is `alpha * x + (1 - alpha) * zero_point`."""
    output_zero_point = _zero_point(relay, output_zero_point or zero_point, x)
    whole = _in_scale_of(relay, x, scale, zero_point, (output_scale or scale, output_zero_point))
    leaked = times_ratio(relay, whole, lambda: relay.number(alpha, FLOAT64))
    offset = times_ratio(relay, output_zero_point, lambda: relay.number(1 - alpha, FLOAT64))
    is_negative = relay.call("less", _centred(relay, x, zero_point), 0)
    return _saturated(relay, relay.call("where", is_negative, relay.call("add", leaked, offset), whole), relay.dtype(x))


@converts("qnn.concatenate")
def concatenate(
    relay: Relay,
    tensors: Operand,
    scales: Operand,
    zero_points: Operand,
    output_scale: Operand,
    output_zero_point: Operand,
    *,
    axis: int = 0,
) -> Operand:
    lists = [items(each) if isinstance(each.type, TupleType) else () for each in (tensors, scales, zero_points)]
    if not lists[0] or len(set(map(len, lists))) > 1:
        message = "`qnn.concatenate` takes three tuples of one length: the tensors, their scales and their zero points."
        raise fault(relay.origin, "shape-mismatch", message, "Give each tensor a scale and a zero point.")
    parts = [
        _saturated(relay, _in_scale_of(relay, x, scale, zero_point, (output_scale, output_zero_point)), relay.dtype(x))
        for x, scale, zero_point in zip(*lists, strict=True)
    ]
    return relay.call("concat", relay.tuple_of(parts), axis=axis)


@converts("qnn.avg_pool2d", attributes_of="nn.avg_pool2d")
def average_pool(
    relay: Relay,
    x: Operand,
    scale: Operand,
    zero_point: Operand,
    output_scale: Operand,
    output_zero_point: Operand,
    **attributes: Any,
) -> Operand:
    whole = _in_scale_of(relay, x, scale, zero_point, (output_scale, output_zero_point))
    return _saturated(relay, CONVERTERS["nn.avg_pool2d"].convert(relay, whole, **attributes), relay.dtype(x))


def _product(name: str) -> None:
    @converts(f"qnn.{name}", attributes_of=f"nn.{name}")
    def convert(
        relay: Relay,
        x: Operand,
        weight: Operand,
        zero_point: Operand,
        weight_zero_point: Operand,
        scale: Operand,
        weight_scale: Operand,
        **attributes: Any,
    ) -> Operand:
        """The result counts steps of `scale * weight_scale`. So only the `qnn.requantize` after it reads the scales."""
        _need_integer_result(relay, out_dtype := attributes["out_dtype"] or INT32)
        dtype = INT64 if out_dtype is INT64 else INT32
        relay.need_integers(weight, weight_zero_point)
        centre_weight(relay, weight, weight_zero_point)
        if name == "batch_matmul":
            attributes["transpose_b"] = True
            weight = _centred(relay, weight, weight_zero_point, None, dtype)
        else:
            weight = _centred_weight(relay, weight, weight_zero_point, attributes.get("kernel_layout", "OI"), dtype)
        x = _centred(relay, x, zero_point, None, dtype)
        total = CONVERTERS[f"nn.{name}"].convert(relay, x, weight, **(attributes | {"out_dtype": None}))
        return relay.cast(total, out_dtype)


def _centred_weight(relay: Relay, weight: Operand, zero_point: Operand, layout: str, dtype: DType) -> Operand:
    """It may have a zero point for each output channel. In a depthwise weight, both `O` and `I` count those."""
    relay.need_layout(weight, layout, "OIHW" if len(layout) > 2 else "OI")
    outputs, inputs = (relay.shape(weight)[layout.index(letter)] for letter in "OI")
    count = int_value(relay.product(relay.shape(zero_point)))
    if len(layout) == 2 or count in (1, int_value(outputs)) or count != int_value(relay.product([outputs, inputs])):
        return _centred(relay, weight, zero_point, layout.index("O"), dtype)
    spread = in_order(relay, relay.reshape(zero_point, [outputs, inputs, 1, 1]), "OIHW", layout)
    return _moved(relay, "subtract", relay.cast(weight, dtype), spread)


for _name in ("conv2d", "conv2d_transpose", "dense", "batch_matmul"):
    _product(_name)
