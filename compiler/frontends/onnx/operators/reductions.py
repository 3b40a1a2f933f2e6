"""The Reduce family, ArgMax and ArgMin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.dtype import FLOAT16, FLOAT32, FLOAT64, UINT8, DType
from compiler.ir.graph import Operand

Fold = Callable[..., Operand]  # applies one of our reductions, by name, over the node's axes


def _log_sum_exp(node: OnnxNode, fold: Fold, x: Operand) -> Operand:
    """The largest element is taken out first, so that nothing overflows."""
    peak = fold("max", x, keepdims=True)
    shift = node.call("where", node.call("isfinite", peak), peak, 0)
    total = fold("sum", node.call("exp", node.call("subtract", x, shift)))
    return node.call("add", node.call("log", total), node.reshape(shift, node.shape(total)))


_EXACT: dict[str, Callable[[OnnxNode, Fold, Operand], Operand]] = {
    "ReduceSum": lambda node, fold, x: fold("sum", x),
    "ReduceProd": lambda node, fold, x: fold("prod", x),
    "ReduceMax": lambda node, fold, x: fold("max", x),
    "ReduceMin": lambda node, fold, x: fold("min", x),
    "ReduceL1": lambda node, fold, x: fold("sum", node.call("abs", x)),
    "ReduceSumSquare": lambda node, fold, x: fold("sum", node.call("square", x)),
}
_IN_FLOATS: dict[str, Callable[[OnnxNode, Fold, Operand], Operand]] = {
    "ReduceMean": lambda node, fold, x: fold("mean", x),
    "ReduceL2": lambda node, fold, x: node.call("sqrt", fold("sum", node.call("square", x))),
    "ReduceLogSum": lambda node, fold, x: node.call("log", fold("sum", x)),
    "ReduceLogSumExp": _log_sum_exp,
}
_FORMULAS = _EXACT | _IN_FLOATS
# A square or a sum may be beyond float16, where the result is not.
_OF_SEVERAL_STEPS = ("ReduceSumSquare", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")


@converts(*_FORMULAS)
def reduce(
    node: OnnxNode,
    x: Operand,
    listed: Operand | None = None,
    *,
    keepdims: int,
    axes: Sequence[int] = (),
    noop_with_empty_axes: int = 0,
) -> Operand:
    """The axes were an attribute, and are an input since opset 18 (for ReduceSum, 13)."""
    axes = axes if listed is None else node.ints(listed)
    if not axes and not noop_with_empty_axes:
        axes = range(node.rank(x))
    distinct = sorted({node.axis(axis, node.rank(x)) for axis in axes})

    def fold(operator: str, tensor: Operand, keepdims: int = keepdims) -> Operand:
        return node.call(operator, tensor, axis=distinct, keepdims=keepdims) if distinct else tensor

    dtype, formula = node.dtype(x), partial(_FORMULAS[node.op_type], node, fold)
    if dtype.is_bool:  # an empty minimum is 255, which is true
        return node.cast(formula(node.cast(x, UINT8)), dtype)
    return node.cast(formula(node.cast(x, _working_type(node.op_type, dtype))), dtype)


def _working_type(op_type: str, dtype: DType) -> DType:
    if dtype is FLOAT16 and op_type in _OF_SEVERAL_STEPS:
        return FLOAT32
    return dtype if dtype.is_float or op_type in _EXACT else FLOAT64


@converts("ArgMax", "ArgMin")
def search(node: OnnxNode, x: Operand, *, axis: int, keepdims: int, select_last_index: int = 0) -> Operand:
    axis, operator = node.axis(axis, node.rank(x)), node.op_type.lower()
    if not select_last_index:
        return node.call(operator, x, axis=axis, keepdims=keepdims)
    from_the_end = node.call(operator, node.call("flip", x, axis=axis), axis=axis, keepdims=keepdims)
    return node.call("subtract", node.call("subtract", node.size_scalar(node.shape(x)[axis]), 1), from_the_end)
