"""The functions that follow a neural network's layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.expr import Div, Expr
from compiler.ops.arithmetic import declare_unary
from compiler.ops.checks import axis_of, need_elements, need_shape
from compiler.ops.loops import Loops, Tensor, widened
from compiler.ops.operator import Fusion, operator

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _declare_smooth(name: str, formula: Callable[[Expr], Expr], meaning: Callable[[Array], Any]) -> None:
    """An activation of several steps, which rounds to the tensor's type only after the last."""
    declare_unary(
        name, "floats", lambda x: build.cast(formula(widened(x)), x.dtype), lambda x: meaning(x.astype(float))
    )


def _gelu(x: Expr) -> Expr:
    """`1 + erf(u)` is `erfc(-u)`, which keeps its digits far below 0."""
    return build.mul(build.mul(x, 0.5), build.call("erfc", build.mul(x, -math.sqrt(0.5))))


def _gelu_tanh(x: Expr) -> Expr:
    """`(1 + tanh(u)) / 2` is `sigmoid(2 * u)`, which keeps its digits far below 0."""
    cubic = build.mul(x, build.add(1, build.mul(build.mul(0.044715, x), x)))
    return build.mul(x, build.call("sigmoid", build.mul(math.sqrt(8 / math.pi), cubic)))


def _selu(x: Expr) -> Expr:
    return build.mul(_SELU_SCALE, build.select(build.less(0, x), x, build.mul(_SELU_ALPHA, build.call("expm1", x))))


declare_unary("nn.relu", "numbers", lambda x: build.maximum(x, 0), lambda x: np.maximum(x, 0))
declare_unary("nn.relu6", "numbers", lambda x: build.minimum(build.maximum(x, 0), 6), lambda x: np.clip(x, 0, 6))
_declare_smooth("nn.gelu", _gelu, lambda x: x / 2 * np.vectorize(math.erfc, otypes=[float])(-x / np.sqrt(2)))
_declare_smooth("nn.gelu_tanh", _gelu_tanh, lambda x: x / (1 + np.exp(-np.sqrt(8 / np.pi) * (x + 0.044715 * x**3))))
_declare_smooth("nn.silu", lambda x: build.mul(x, build.call("sigmoid", x)), lambda x: x / (1 + np.exp(-x)))
_declare_smooth("nn.selu", _selu, lambda x: _SELU_SCALE * np.where(x > 0, x, _SELU_ALPHA * np.expm1(x)))


def _leaky(x: Expr, slope: build.Operand) -> Expr:
    return build.select(build.less(0, x), x, build.mul(x, slope))


@operator("nn.leakyrelu", Fusion.ELEMENTWISE)
def leakyrelu(loops: Loops, data: Tensor, alpha: float = 0.01) -> Tensor:
    need_elements(loops, "floats", data)
    return loops.compute(data.shape, lambda i: _leaky(data[i], alpha))


leakyrelu.meaning(lambda data, alpha: np.where(data > 0, data, data * alpha))


@operator("nn.prelu", Fusion.ELEMENTWISE)
def prelu(loops: Loops, data: Tensor, alpha: Tensor, axis: int = 1) -> Tensor:
    need_elements(loops, "floats", data, alpha)
    axis = axis_of(loops, axis, data.rank)
    if [build.int_value(size) for size in alpha.shape] != [1]:
        need_shape(loops, alpha, [data.shape[axis]], f"one slope for each position along axis {axis}")
    return loops.compute(data.shape, lambda i: _leaky(data[i], alpha.stretched([i[axis]])))


@prelu.meaning
def _prelu_meaning(data: Array, alpha: Array, axis: int) -> Array:
    return np.where(data > 0, data, np.moveaxis(np.moveaxis(data, axis, -1) * alpha, -1, axis))


@operator("nn.softplus", Fusion.ELEMENTWISE)
def softplus(loops: Loops, data: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    need_elements(loops, "floats", data)

    def formula(x: Expr) -> Expr:
        scaled = build.mul(x, beta)
        smooth = build.binary(Div, build.call("log1p", build.call("exp", scaled)), beta)
        return build.select(build.less(threshold, scaled), x, smooth)

    return loops.compute(data.shape, lambda i: build.cast(formula(widened(data[i])), data.dtype))


@softplus.meaning
def _softplus_meaning(data: Array, beta: float, threshold: float) -> Array:
    scaled = data.astype(float) * beta
    return np.where(scaled > threshold, data, np.logaddexp(0, scaled) / beta)


@operator("nn.dropout", Fusion.ELEMENTWISE)
def dropout(loops: Loops, data: Tensor, rate: float = 0.5) -> tuple[Tensor, ...]:
    """In inference nothing is dropped: the results are the input, and a mask of ones."""
    return data, loops.compute(data.shape, lambda i: loops.const(1, data.dtype), "mask")


dropout.meaning(lambda data, rate: (data, np.ones_like(data)))
