"""Products and normalizations."""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.frontends.halves import wider_type
from compiler.frontends.pytorch.operators.arithmetic import add, binary, scaled
from compiler.frontends.pytorch.operators.aten import Aten, Size, Tensor, Unavailable, Value, terms
from compiler.frontends.pytorch.operators.converter import converts
from compiler.frontends.pytorch.operators.creation import full
from compiler.frontends.pytorch.operators.views import unsqueeze
from compiler.ir import graph as g
from compiler.ir.dtype import FLOAT64, INT64

_STATISTICS = Unavailable("the statistics that a normalization saves for training", "Export for inference only.")


@converts("linear")
def linear(aten: Aten, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return aten.call("linear", x, weight, *([] if bias is None else [bias]))


@converts("matmul", "mm", "bmm", "mv", "dot")
def matmul(aten: Aten, x: Tensor, other: Tensor) -> Tensor:
    return aten.call("matmul", x, other)


@converts("addmm", "baddbmm", "addmv")
def addmm(aten: Aten, x: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Value = 1, alpha: Value = 1) -> Tensor:
    dtype = aten.dtype(mat1)
    product = scaled(aten, aten.call("matmul", mat1, mat2, out_dtype=wider_type(dtype)), alpha)
    return aten.cast(product if beta == 0 else add(aten, product, aten.widened(x), beta), dtype)


@converts("outer")
def outer(aten: Aten, x: Tensor, vec2: Tensor) -> Tensor:
    return binary(aten, "multiply", unsqueeze(aten, x, 1), vec2)


@converts("einsum")
def einsum(aten: Aten, equation: str, tensors: list[Tensor], path: Any = None) -> Tensor:
    """Unlike NumPy's, it sums over the axes of `...` if the result leaves them out."""
    dtype, (terms, arrow, result) = aten.common_type(*tensors), equation.partition("->")
    if not dtype.is_float and dtype is not INT64 and (dtype.is_bool or not _is_matrix_product(terms, result)):
        raise aten.refuse(f"this `einsum` of {dtype}, whose type depends on its sizes", "Convert with `.long()`.")
    operands = aten.tuple_of(aten.cast(each, dtype) for each in tensors)
    if not arrow or "..." in result or "..." not in terms:
        return aten.call("einsum", operands, subscripts=equation)
    kept = aten.call("einsum", operands, subscripts=f"{terms}->...{result}")
    unnamed = range(aten.rank(kept) - sum(map(str.isalpha, result)))
    return aten.call("sum", kept, axis=unnamed) if unnamed else kept


def _is_matrix_product(terms: str, result: str) -> bool:
    """Whether no axis is summed within one operand. PyTorch does such a sum of integers in int64."""
    labels = [set(term.strip()) for term in terms.split(",")]
    return all(label in result or sum(label in own for own in labels) > 1 for label in set().union(*labels))


def _like_weights(aten: Aten, x: Tensor, *weights: Tensor | None) -> Tensor:
    """The weights and statistics of a float16 layer may be float32."""
    return aten.cast(x, aten.common_type(x, *filter(None, weights)))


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
    channels, data = [aten.size(x, 1)], _like_weights(aten, x, weight, bias, running_mean, running_var)
    variance, mean = _affine(aten, data, channels, running_var, running_mean)
    weights = _affine(aten, data, channels, weight, bias)
    results = aten.call("nn.batch_norm", data, *weights, mean, variance, axis=1, epsilon=eps, training=training)
    return aten.cast(g.item(results, 0), aten.dtype(x))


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
    data, axes = _like_weights(aten, x, weight, bias), range(-len(normalized_shape), 0)
    weights = _affine(aten, data, normalized_shape, weight, bias)
    return aten.cast(aten.call("nn.layer_norm", data, *weights, axes=axes, epsilon=eps), aten.dtype(x))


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
    data, axes = _like_weights(aten, x, weight), range(-len(normalized_shape), 0)
    scale, _ = _affine(aten, data, normalized_shape, weight, None)
    return aten.cast(aten.call("nn.rms_norm", data, scale, axes=axes, epsilon=eps), aten.dtype(x))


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
    data, axes = _like_weights(aten, x, weight, bias), range(2, aten.rank(x))
    if terms(channels := aten.size(x, 1)).divide(num_groups)[1] != 0:
        channels = aten.static(channels)
    weights = _affine(aten, data, [channels], weight, bias)
    result = aten.call("nn.group_norm", data, *weights, num_groups=num_groups, channel_axis=1, axes=axes, epsilon=eps)
    return aten.cast(result, aten.dtype(x))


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
