"""Dropout. Random numbers cannot be checked against a reference, so in training it needs a seed."""

from __future__ import annotations

import numpy as np

from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.windows import MAX_TABLE
from compiler.ir.dtype import FLOAT32
from compiler.ir.graph import Operand


@converts("Dropout", since=7)
def dropout(
    node: OnnxNode,
    x: Operand,
    rate: Operand | None = None,
    training: Operand | None = None,
    *,
    seed: int | None = None,
    ratio: float = 0.5,  # of the opsets that cannot train
) -> tuple[Operand, Operand]:
    if training is None or _is_zero(node, training) or (rate is not None and _is_zero(node, rate)):
        return x, node.call("ones", shape=node.shape(x), dtype="bool" if node.opset >= 10 else node.dtype(x))
    if seed is None:
        raise node.unsupported("in training mode without a `seed`", "Export the model for inference.")
    asked = node.number(ratio, FLOAT32) if rate is None else node.cast(node.reshape(rate, []), FLOAT32)
    dropped = node.call("where", node.reshape(training, []), asked, 0)
    is_kept, wide = node.call("greater_equal", _draws(node, x, seed), dropped), node.widened(x)
    scaled = node.call("divide", wide, node.call("subtract", 1, node.cast(dropped, node.dtype(wide))))
    return node.cast(node.call("where", is_kept, scaled, 0), node.dtype(x)), is_kept


def _is_zero(node: OnnxNode, tensor: Operand) -> bool:
    value = node.if_constant(tensor)
    return value is not None and not value.any()


def _draws(node: OnnxNode, x: Operand, seed: int) -> Operand:
    """Those of ONNX's reference evaluator. Rounded down, they compare with any float32 as the doubles do."""
    if node.static(node.product(node.shape(x))) > MAX_TABLE:
        raise node.unsupported(f"in training mode on over {MAX_TABLE:,} elements", "Export the model for inference.")
    exact = np.random.RandomState(seed % 2**32).uniform(size=[node.static(size) for size in node.shape(x)])
    near = exact.astype(np.float32)
    return node.constant(np.where(near > exact, np.nextafter(near, np.float32(0)), near), "draws")
