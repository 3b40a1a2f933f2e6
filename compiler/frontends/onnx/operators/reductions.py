"""The Reduce family, ArgMax and ArgMin."""

from __future__ import annotations

from collections.abc import Sequence

from compiler.frontends.graph.reductions import log_sum_exp, reduced, searched
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.dtype import FLOAT64
from compiler.ir.graph import Operand

_FORMULAS: dict[str, tuple[str | None, str, str | None]] = {  # what is done to each element, to all, and to the result
    "ReduceSum": (None, "sum", None),
    "ReduceProd": (None, "prod", None),
    "ReduceMax": (None, "max", None),
    "ReduceMin": (None, "min", None),
    "ReduceMean": (None, "mean", None),
    "ReduceL1": ("abs", "sum", None),
    "ReduceSumSquare": ("square", "sum", None),
    "ReduceL2": ("square", "sum", "sqrt"),
    "ReduceLogSum": (None, "sum", "log"),
}
_IN_FLOATS = ("ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")
# A square or a sum may be beyond float16, where the result is not.
_OF_SEVERAL_STEPS = ("ReduceSumSquare", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")


@converts(*_FORMULAS, "ReduceLogSumExp")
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
    distinct = sorted({node.axis(x, axis) for axis in axes})
    data = node.widened(x) if node.op_type in _OF_SEVERAL_STEPS else x
    data = node.cast(x, FLOAT64) if node.op_type in _IN_FLOATS and not node.dtype(x).is_float else data
    if node.op_type == "ReduceLogSumExp":
        return node.cast(log_sum_exp(node, data, distinct, bool(keepdims)), node.dtype(x))
    first, fold, last = _FORMULAS[node.op_type]
    result = reduced(node, fold, node.call(first, data) if first else data, distinct, bool(keepdims))
    return node.cast(node.call(last, result) if last else result, node.dtype(x))


@converts("ArgMax", "ArgMin")
def search(node: OnnxNode, x: Operand, *, axis: int, keepdims: int, select_last_index: int = 0) -> Operand:
    return searched(node, node.op_type.lower(), x, node.axis(x, axis), bool(keepdims), bool(select_last_index))
