"""Products and normalizations."""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.frontends.pytorch.operators.arithmetic import add, binary, scaled
from compiler.frontends.pytorch.operators.aten import Aten, Size, Tensor, Unavailable, Value
from compiler.frontends.pytorch.operators.converter import converts
from compiler.frontends.pytorch.operators.creation import full
from compiler.frontends.pytorch.operators.views import unsqueeze
from compiler.ir import graph as g
from compiler.ir.dtype import FLOAT64

_STATISTICS = Unavailable("the statistics that a normalization saves for training", "Export for inference only.")


@converts("linear")
def linear(aten: Aten, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return aten.call("linear", x, weight, *([] if bias is None else [bias]))


@converts("matmul", "mm", "bmm", "mv", "dot")
def matmul(aten: Aten, x: Tensor, other: Tensor) -> Tensor:
    return aten.call("matmul", x, other)


@converts("addmm", "baddbmm", "addmv")
def addmm(aten: Aten, x: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Value = 1, alpha: Value = 1) -> Tensor:
    product = aten.tensor(scaled(aten, matmul(aten, mat1, mat2), alpha))
    return product if beta == 0 else add(aten, product, x, beta)


@converts("outer")
def outer(aten: Aten, x: Tensor, vec2: Tensor) -> Tensor:
    return binary(aten, "multiply", unsqueeze(aten, x, 1), vec2)


@converts("einsum")
def einsum(aten: Aten, equation: str, tensors: list[Tensor], path: Any = None) -> Tensor:
    dtype = aten.common_type(*tensors)
    return aten.call("einsum", aten.tuple_of(aten.cast(each, dtype) for each in tensors), subscripts=equation)


def _affine(aten: Aten, x: Tensor, shape: list[Size], weight: Tensor | None, bias: Tensor | None) -> list[Tensor]:
    """The scale and the shift. One that is left out changes nothing."""
    pairs = ((weight, 1), (bias, 0))
    return [
        full(aten, shape, unit, aten.dtype(x)) if each is None else aten.cast(each, aten.dtype(x))
        for each, unit in pairs
    ]


@converts("batch_norm")
def batch_norm(
    aten: Aten,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool = False,
) -> Tensor:
    if training and running_mean is not None:
        message = "The model was saved in training mode, so batch norm uses each batch's own statistics."
        aten.note(message, "Call `model.eval()` before exporting.")
    channels = [aten.size(x, 1)]
    variance, mean = _affine(aten, x, channels, running_var, running_mean)
    weights = _affine(aten, x, channels, weight, bias)
    results = aten.call("nn.batch_norm", x, *weights, mean, variance, axis=1, epsilon=eps, training=training)
    return g.item(results, 0)


@converts("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_functional")
def native_batch_norm(
    aten: Aten,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> list[Any]:
    return [batch_norm(aten, x, weight, bias, running_mean, running_var, training, momentum, eps), *[_STATISTICS] * 4]


@converts("_native_batch_norm_legit")
def batch_norm_without_statistics(
    aten: Aten, x: Tensor, weight: Tensor | None, bias: Tensor | None, training: bool, momentum: float, eps: float
) -> list[Any]:
    return native_batch_norm(aten, x, weight, bias, None, None, training, momentum, eps)


@converts("_native_batch_norm_legit_no_training")
def batch_norm_in_inference(
    aten: Aten,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    momentum: float,
    eps: float,
) -> list[Any]:
    return native_batch_norm(aten, x, weight, bias, running_mean, running_var, False, momentum, eps)


@converts("layer_norm")
def layer_norm(
    aten: Aten,
    x: Tensor,
    normalized_shape: list[Size],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    weights = _affine(aten, x, normalized_shape, weight, bias)
    return aten.call("nn.layer_norm", x, *weights, axes=range(-len(normalized_shape), 0), epsilon=eps)


@converts("native_layer_norm")
def native_layer_norm(
    aten: Aten, x: Tensor, normalized_shape: list[Size], weight: Tensor | None, bias: Tensor | None, eps: float
) -> list[Any]:
    return [layer_norm(aten, x, normalized_shape, weight, bias, eps), _STATISTICS, _STATISTICS]


@converts("rms_norm")
def rms_norm(
    aten: Aten, x: Tensor, normalized_shape: list[Size], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    if eps is None:
        eps = float(np.finfo("float64" if aten.dtype(x) is FLOAT64 else "float32").eps)
    scale, _ = _affine(aten, x, normalized_shape, weight, None)
    return aten.call("nn.rms_norm", x, scale, axes=range(-len(normalized_shape), 0), epsilon=eps)


@converts("group_norm")
def group_norm(
    aten: Aten,
    x: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    weights, axes = _affine(aten, x, [aten.size(x, 1)], weight, bias), range(2, aten.rank(x))
    return aten.call("nn.group_norm", x, *weights, num_groups=num_groups, channel_axis=1, axes=axes, epsilon=eps)


@converts("native_group_norm")
def native_group_norm(
    aten: Aten,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: Size,
    C: Size,
    HxW: Size,
    group: int,
    eps: float,
) -> list[Any]:
    return [group_norm(aten, x, group, weight, bias, eps), _STATISTICS, _STATISTICS]


@converts("instance_norm")
def instance_norm(
    aten: Aten,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    if use_input_stats:
        return group_norm(aten, x, aten.static(aten.size(x, 1)), weight, bias, eps)
    return batch_norm(aten, x, weight, bias, running_mean, running_var, False, momentum, eps)
