"""Products and normalizations."""

from __future__ import annotations

from typing import Any

import numpy as np

from compiler.frontends.graph.builder import Size, terms
from compiler.frontends.graph.layers import scaled_product
from compiler.frontends.graph.norms import group_norm, norm_inputs
from compiler.frontends.pytorch.operators.arithmetic import binary
from compiler.frontends.pytorch.operators.aten import Aten, Tensor, Unavailable, Value
from compiler.frontends.pytorch.operators.converter import also_gives, converts
from compiler.frontends.pytorch.operators.views import unsqueeze
from compiler.ir import graph as g
from compiler.ir.dtype import FLOAT64, INT64
from compiler.ops.loops import working_type

_STATISTICS = Unavailable("the statistics that a normalization saves for training", "Export for inference only.")


@converts("linear")
def linear(aten: Aten, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return aten.call("linear", x, weight, bias)


@converts("matmul", "mm", "bmm", "mv", "dot")
def matmul(aten: Aten, x: Tensor, other: Tensor) -> Tensor:
    return aten.call("matmul", x, other)


@converts("addmm", "baddbmm", "addmv")
def addmm(aten: Aten, x: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Value = 1, alpha: Value = 1) -> Tensor:
    wide = working_type(aten.dtype(mat1))
    factors = [each if isinstance(each, int | float) else aten.cast(each, wide) for each in (alpha, beta)]
    return scaled_product(aten, "matmul", mat1, mat2, x, factors)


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
    inputs = norm_inputs(aten, x, [aten.size(x, 1)], weight, bias, running_mean, running_var)
    results = aten.call("nn.batch_norm", *inputs, axis=1, epsilon=eps, training=training)
    return aten.cast(g.item(results, 0), aten.dtype(x))


native_batch_norm = also_gives(batch_norm, *[_STATISTICS] * 4)
converts("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_functional")(native_batch_norm)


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
    inputs, axes = norm_inputs(aten, x, normalized_shape, weight, bias), range(-len(normalized_shape), 0)
    return aten.cast(aten.call("nn.layer_norm", *inputs, axes=axes, epsilon=eps), aten.dtype(x))


converts("native_layer_norm")(also_gives(layer_norm, _STATISTICS, _STATISTICS))


@converts("rms_norm")
def rms_norm(
    aten: Aten, x: Tensor, normalized_shape: list[Size], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    if eps is None:
        eps = float(np.finfo("float64" if aten.dtype(x) is FLOAT64 else "float32").eps)
    inputs, axes = norm_inputs(aten, x, normalized_shape, weight), range(-len(normalized_shape), 0)
    return aten.cast(aten.call("nn.rms_norm", *inputs, axes=axes, epsilon=eps), aten.dtype(x))


@converts("_weight_norm")
def weight_norm(aten: Aten, v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    """Each slice of `v` along `dim` gets the length that `g` has for it. With -1, the whole does."""
    wide, others = aten.widened(v), [axis for axis in range(aten.rank(v)) if dim == -1 or axis != aten.axis(v, dim)]
    squares = aten.call("square", wide)
    length = aten.call("sqrt", aten.call("sum", squares, axis=others, keepdims=True) if others else squares)
    return aten.cast(aten.call("multiply", wide, aten.call("divide", aten.widened(g), length)), aten.dtype(v))


@converts("group_norm")
def norm_of_groups(
    aten: Aten,
    x: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    if terms(channels := aten.size(x, 1)).divide(num_groups)[1] != 0:
        aten.static(channels)  # a dynamic number of channels must be seen to divide
    return group_norm(aten, x, [weight, bias], num_groups, eps)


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
    return [norm_of_groups(aten, x, group, weight, bias, eps), _STATISTICS, _STATISTICS]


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
        return group_norm(aten, x, [weight, bias], aten.static_size(x, 1), eps)
    return batch_norm(aten, x, weight, bias, running_mean, running_var, False, momentum, eps)
