"""Running totals, and the best elements along an axis."""

from __future__ import annotations

from compiler.common.counts import counted
from compiler.frontends.onnx.computed_sizes import sizes_of
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand


@converts("CumSum", "CumProd")
def cumulate(node: OnnxNode, x: Operand, axis: Operand, *, exclusive: int, reverse: int) -> Operand:
    chosen = node.only_int(axis)
    x = node.call("flip", x, axis=chosen) if reverse else x
    totals = node.call(node.op_type.lower(), x, axis=chosen, exclusive=exclusive)
    return node.call("flip", totals, axis=chosen) if reverse else totals


@converts("LogCumSumExp")
def cumulate_logarithms(node: OnnxNode, x: Operand, *, axis: int) -> Operand:
    return node.call("logcumsumexp", x, axis=axis)


@converts("TopK", until=10)
def top_k(node: OnnxNode, x: Operand, *, k: int, axis: int, largest: int = 1) -> tuple[Operand, Operand]:
    if k < 0:
        raise node.invalid(f"`TopK` cannot choose {counted(k, 'element')}.")
    if k == 0:
        return node.slice(x, axis, 0, 0), node.call("zeros_like", node.slice(x, axis, 0, 0), dtype=INT64)
    places = node.call("topk", x, k=k, axis=axis, ret_type="indices", largest=largest, dtype=INT64)
    return node.call("gather_elements", x, places, axis=axis), places


@converts("TopK", since=10)
def top_k_of_input(
    node: OnnxNode, x: Operand, k: Operand, *, axis: int, largest: int = 1, sorted: int = 1
) -> tuple[Operand, Operand]:
    """Where any order will do, so will the sorted one."""
    if len(counts := sizes_of(node, k)) != 1:
        raise node.invalid(f"`TopK` is given {len(counts)} numbers where it takes one.")
    if (number := build.int_value(counts[0])) is not None:
        return top_k(node, x, k=number, axis=axis, largest=largest)
    places = node.call("top_places", x, size=counts[0], axis=axis, largest=largest)
    return node.call("gather_elements", x, places, axis=axis), places
