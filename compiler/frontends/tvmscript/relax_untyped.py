"""Works out the type of a `metadata[...]` constant whose table was left out, from the operator that reads it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from compiler.frontends.tvmscript.relax_types import Annotation, TensorPattern
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import DType
from compiler.ops.windows import SPATIAL

Shape = Sequence[int | None]  # None for a size that is symbolic, or that nothing decides


def static_type(declared: object) -> tuple[Shape, DType] | None:
    """What an annotation, a tensor's type or a buffer says."""
    shape, dtype = getattr(declared, "shape", None), getattr(declared, "dtype", None)
    if shape is None or dtype is None:
        return None
    return [None if size is None else build.int_value(size) for size in shape], dtype


def implied_type(
    call: g.CallOperator, position: int, data: g.GraphType | None, result: Annotation
) -> tuple[Shape, DType] | None:
    """The type of an operator's input, given its first input's (if that is another) and its annotated result.

    The operator's own rule checks the answer afterwards. Where several shapes fit, it is the usual one: the values
    are stand-ins anyway.
    """
    given, wanted = static_type(data), static_type(result if isinstance(result, TensorPattern) else None)
    try:
        if position == 0:
            return wanted and (_source_shape(call, wanted[0]), wanted[1])
        return given and (_weight_shape(call, position, given[0], wanted[0] if wanted else ()), given[1])
    except (LookupError, ValueError, ZeroDivisionError):  # attributes or ranks that do not fit, or no annotation
        return None


def _source_shape(call: g.CallOperator, result: Shape) -> Shape:
    if call.operator == "permute_dims":
        axes = [axis % len(result) for axis in call.attributes["axes"] or reversed(range(len(result)))]
        return [result[axes.index(axis)] for axis in range(len(result))]
    if call.operator == "reshape" and None not in result:  # every shape of this volume comes to the same
        return [math.prod(size or 0 for size in result)]
    return [None]


def _weight_shape(call: g.CallOperator, position: int, data: Shape, result: Shape) -> Shape:
    match call.operator:
        case "add" | "subtract" | "multiply" | "divide" if not result or list(result) == list(data):
            return [data[1], 1, 1] if len(data) == 4 else data[-1:]  # one value for each channel
        case "nn.batch_norm":
            return [data[call.attributes["axis"]]]
        case "nn.layer_norm" | "nn.rms_norm":
            return [data[axis] for axis in call.attributes["axes"]]
        case "matmul" if len(data) == len(result):
            return [data[-1], result[-1]]
        case "linear" if len(data) == len(result):
            return [result[-1], data[-1]] if position == 1 else [result[-1]]
        case "nn.conv1d" | "nn.conv2d" | "nn.conv3d":
            return _kernel_shape(call.attributes, data, result)
    return [None]


def _kernel_shape(attributes: Mapping[str, Any], data: Shape, result: Shape) -> Shape:
    image = dict(zip(attributes["data_layout"], data, strict=True))
    out = dict(zip(attributes["out_layout"] or attributes["data_layout"], result, strict=True))
    letters = SPATIAL[len(data) - 2]
    strides, dilation, padding = (attributes[name] * 2 * len(letters) for name in ("strides", "dilation", "padding"))
    sizes = {"O": out["C"], "I": image["C"] and image["C"] // attributes["groups"]}
    for axis, letter in enumerate(letters):
        extent, steps = image[letter], out[letter]
        if extent is None or steps is None:
            return [None]
        room = extent + padding[axis] + padding[axis + len(letters)] - 1
        # A window of k takes (room - dilation * (k - 1)) // stride + 1 steps. With a stride, several k may fit.
        largest = (room - (steps - 1) * strides[axis]) // dilation[axis] + 1
        smallest = max((room - steps * strides[axis]) // dilation[axis] + 2, 1)
        sizes[letter] = largest if largest == smallest or largest % 2 else largest - 1  # windows are mostly odd
    return [sizes[letter] for letter in attributes["kernel_layout"]]
