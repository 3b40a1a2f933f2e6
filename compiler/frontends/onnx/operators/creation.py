"""Constants, ranges, and the sizes of a tensor as a tensor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.frontends.graph.builder import Size
from compiler.frontends.onnx.computed_sizes import is_computed, range_length, sizes_of
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.frontends.onnx.narrow_types import stored_constant
from compiler.frontends.onnx.tensors import element_type
from compiler.ir.dtype import FLOAT32, INT64
from compiler.ir.graph import Operand

_LITERALS = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}


@converts("Constant")
def constant(node: OnnxNode, **attributes: Any) -> Operand:
    if len(attributes) != 1:
        raise node.invalid(f"It needs one attribute that holds its value, but has {len(attributes)}.")
    [(name, value)] = attributes.items()
    if name != "value" and name not in _LITERALS:
        raise node.unsupported(f"with `{name}`", "Store a dense tensor of numbers.")
    return stored_constant(node, value if name == "value" else np.array(value, _LITERALS[name]), node.outputs[0])


@converts("ConstantOfShape")
def constant_of_shape(node: OnnxNode, shape: Operand, *, value: Array | None = None) -> Operand:
    if value is not None and value.size != 1:
        raise node.invalid(f"Its `value` has {value.size} elements.", "Give it one.")
    fill = node.number(0, FLOAT32) if value is None else node.constant(value.reshape(()))
    return node.call("full", fill, shape=sizes_of(node, shape))


@converts("Shape")
def shape_of(node: OnnxNode, x: Operand, *, start: int = 0, end: int | None = None) -> Operand:
    return node.size_tensor(node.shape(x)[start:end])


@converts("Size")
def size_of(node: OnnxNode, x: Operand) -> Operand:
    return node.size_scalar(node.product(node.shape(x)))


@converts("Range")
def range_(node: OnnxNode, start: Operand, limit: Operand, delta: Operand, *, stash_type: int = 1) -> Operand:
    """All three inputs decide the length. Float16 is counted in the `stash_type`."""
    dtype = node.dtype(start)
    start, limit, delta = (node.reshape(each, ()) for each in (start, limit, delta))
    length: Size
    if any(is_computed(node, each) for each in (start, limit, delta)):
        length = range_length(node, start, limit, delta)
    elif dtype.is_integer:
        step = node.known(delta).item()
        return node.call("arange", start=node.as_sizes(start)[0], end=node.as_sizes(limit)[0], step=step, dtype=dtype)
    else:
        first, last, step = (node.known(each).item() for each in (start, limit, delta))
        if not step or not math.isfinite(steps := (last - first) / step):
            raise node.invalid("This range would never end.", "Use finite bounds, and a step other than 0.")
        length = min(max(math.ceil(steps), 0), INT64.highest)
    wide = element_type(stash_type, node.origin) if dtype.is_half else dtype
    counts = node.call("arange", start=0, end=length, dtype=wide)
    offsets = node.call("multiply", counts, node.cast(delta, wide))
    return node.cast(node.call("add", offsets, node.cast(start, wide)), dtype)
