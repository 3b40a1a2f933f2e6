"""The functions that follow a network's layers."""

from __future__ import annotations

import math

from compiler.frontends.pytorch.operators.arithmetic import clamp, declare_unary, masked_fill, scaled
from compiler.frontends.pytorch.operators.aten import Aten, Tensor
from compiler.frontends.pytorch.operators.converter import Sharing, converts, rounds_once, takes_scalar
from compiler.frontends.pytorch.operators.views import chunk
from compiler.ir.dtype import BOOL, FLOAT32, DType


def _hardsigmoid(aten: Aten, x: Tensor) -> Tensor:
    return aten.call("divide", aten.call("nn.relu6", aten.call("add", x, 3)), 6)


def _log_sigmoid(aten: Aten, x: Tensor) -> Tensor:
    tail = aten.call("log1p", aten.call("exp", aten.call("negative", aten.call("abs", x))))
    return aten.call("subtract", aten.call("minimum", x, 0), tail)


declare_unary("relu", "nn.relu", on_floats=False)
declare_unary("relu6", "nn.relu6", on_floats=False)
declare_unary("silu", "nn.silu")
declare_unary("selu", "nn.selu")
declare_unary("hardsigmoid", _hardsigmoid)
declare_unary("hardswish", lambda aten, x: aten.call("multiply", x, _hardsigmoid(aten, x)))
declare_unary("mish", lambda aten, x: aten.call("multiply", x, aten.call("tanh", aten.call("nn.softplus", x))))
declare_unary("log_sigmoid", _log_sigmoid)


@converts("gelu")
def gelu(aten: Aten, x: Tensor, approximate: str = "none") -> Tensor:
    return aten.call("nn.gelu_tanh" if approximate == "tanh" else "nn.gelu", x)


@converts("leaky_relu")
def leaky_relu(aten: Aten, x: Tensor, negative_slope: float = 0.01) -> Tensor:
    return aten.call("nn.leakyrelu", x, alpha=negative_slope)


@converts("prelu")
@takes_scalar
def prelu(aten: Aten, x: Tensor, weight: Tensor) -> Tensor:
    return aten.call("nn.prelu", x, aten.reshape(weight, [-1]), axis=min(aten.rank(x) - 1, 1))


@converts("elu")
@rounds_once
def elu(aten: Aten, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    below = scaled(aten, aten.call("expm1", scaled(aten, x, input_scale)), alpha)
    return scaled(aten, aten.call("where", aten.call("greater", x, 0), x, below), scale)


@converts("celu")
def celu(aten: Aten, x: Tensor, alpha: float = 1) -> Tensor:
    return elu(aten, x, alpha, 1, 1 / alpha)


@converts("hardtanh")
def hardtanh(aten: Aten, x: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    if (min_val, max_val) == (0, 6):
        return aten.call("nn.relu6", x)
    return clamp(aten, x, aten.cast(min_val, aten.dtype(x)), aten.cast(max_val, aten.dtype(x)))


@converts("softplus")
def softplus(aten: Aten, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return aten.call("nn.softplus", x, beta=beta, threshold=threshold)


@converts("threshold")
def threshold(aten: Aten, x: Tensor, threshold: float, value: float) -> Tensor:
    return masked_fill(aten, x, aten.call("less_equal", aten.widened(x), threshold), value)


@converts("hardshrink")
def hardshrink(aten: Aten, x: Tensor, lambd: float = 0.5) -> Tensor:
    return masked_fill(aten, x, aten.call("less_equal", aten.call("abs", x), lambd), 0)


@converts("softshrink")
def softshrink(aten: Aten, x: Tensor, lambd: float = 0.5) -> Tensor:
    return aten.call("subtract", x, clamp(aten, x, -lambd, lambd))


@converts("glu")
@rounds_once
def glu(aten: Aten, x: Tensor, dim: int = -1) -> Tensor:
    values, gates = chunk(aten, x, 2, dim)
    return aten.call("multiply", values, aten.call("sigmoid", gates))


def _declare_softmax(name: str) -> None:
    @converts(name)
    @takes_scalar
    def softmax(aten: Aten, x: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
        return aten.call(f"nn.{name}", aten.cast(x, dtype), axis=dim)

    @converts(f"_{name}")
    def core_softmax(aten: Aten, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
        return softmax(aten, x, dim, FLOAT32 if half_to_float else None)


_declare_softmax("softmax")
_declare_softmax("log_softmax")


@converts("_safe_softmax")
@takes_scalar
def safe_softmax(aten: Aten, x: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """A row that is masked throughout gives zeros, not NaN."""
    x = aten.cast(x, dtype)
    is_masked = aten.call("equal", aten.call("max", x, axis=[dim], keepdims=True), -math.inf)
    return masked_fill(aten, aten.call("nn.softmax", x, axis=dim), is_masked, 0)


@converts("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", shares=Sharing.ALWAYS)
def dropout(aten: Aten, x: Tensor, p: float, train: bool) -> Tensor:
    if train and p:
        raise aten.refuse("dropout in training mode, which is random", "Call `model.eval()` before exporting.")
    return x


@converts("native_dropout")
def native_dropout(aten: Aten, x: Tensor, p: float, train: bool | None) -> list[Tensor]:
    return [dropout(aten, x, p, train is None or train), aten.call("ones_like", x, dtype=BOOL)]
