"""Every operator by name, and what a call of one comes to."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from compiler.ir.dtype import DType
from compiler.ir.expr import Buffer, Expr
from compiler.ir.graph import (
    CallOperator,
    Constant,
    GraphType,
    GraphVar,
    Item,
    Number,
    Operand,
    TensorType,
    TupleType,
    items,
)
from compiler.ir.origin import fault
from compiler.ops import (  # noqa: F401 - importing a family declares its operators
    activations,
    arithmetic,
    attention,
    convolution,
    creation,
    einsum,
    indexing,
    linear,
    movement,
    normalization,
    patterns,
    pooling,
    quantization,
    reductions,
    relayout,
    reshaping,
    resizing,
    sampling,
    scans,
    selection,
    slicing,
    transposed_convolution,
)
from compiler.ops.attributes import map_expressions
from compiler.ops.checks import need_arithmetic
from compiler.ops.loops import Loops, Tensor
from compiler.ops.operator import DECLARED

OPERATORS = DECLARED


class Expansion(NamedTuple):
    """A call written out as loops. A result may be one of the inputs, passed through."""

    loops: Loops
    inputs: dict[Tensor, Operand]
    result: Tensor | tuple[Tensor, ...]

    @property
    def type(self) -> GraphType:
        if isinstance(self.result, Tensor):
            return TensorType(self.result.shape, self.result.dtype)
        return TupleType(tuple(TensorType(each.shape, each.dtype) for each in self.result))


def expand(call: CallOperator) -> Expansion:
    """Checks the call by its operator's rule."""
    declared = OPERATORS[call.operator]
    inputs: dict[Tensor, Operand] = {}

    def tensor(name: str, arg: Operand) -> Tensor:
        given = arg.type
        if not isinstance(given, TensorType):
            is_tuple = isinstance(given, TupleType)
            message = f"`R.{call.operator}` needs a tensor, but {label(arg)} is a {'tuple' if is_tuple else 'scalar'}."
            fix = (
                "Pick one of its items, as in `result[0]`." if is_tuple else 'Use a constant: `R.const(1, "float32")`.'
            )
            raise fault(call.origin, "dtype-mismatch", message, fix)
        buffer = Buffer(name, given.shape, given.dtype, origin=call.origin)
        made = Tensor(buffer, label(arg), arg.value if isinstance(arg, Number) else None)
        inputs[made] = arg
        return made

    def tensors(arg: Operand) -> list[Tensor]:
        if not isinstance(arg.type, TupleType) or not arg.type.fields:
            message = f"`R.{call.operator}` takes one tuple that holds all its tensors."
            raise fault(call.origin, "dtype-mismatch", message, f"Write `R.{call.operator}((a, b), axis=0)`.")
        return [tensor(f"x{position}", each) for position, each in enumerate(items(arg), start=1)]

    pairs = zip(declared.inputs, call.args, strict=False)
    args = [tensors(arg) if each.kind == "list[Tensor]" else tensor(each.name, arg) for each, arg in pairs]
    loops = Loops(call.operator, call.origin)
    result = declared.define(loops, *declared.arguments(args, call.attributes))
    need_arithmetic(loops, [result] if isinstance(result, Tensor) else result)
    return Expansion(loops, inputs, result)


def apply_meaning(call: CallOperator, args: Iterable[Any], number: Callable[[Expr], float]) -> Any:
    """The call's NumPy meaning on these arrays. `number` gives the value of each size in its attributes."""
    attributes = {
        name: np.dtype(value.name) if isinstance(value, DType) else map_expressions(value, number)
        for name, value in call.attributes.items()
    }
    declared = OPERATORS[call.operator]
    return declared.numpy(*declared.arguments(args, attributes))


def as_written(operand: Operand) -> str:
    """A variable, or an item of one, in the user's own words. Empty for anything else."""
    if isinstance(operand, Item) and (source := as_written(operand.source)):
        return f"{source}[{operand.index}]"
    return operand.origin.written or operand.name if isinstance(operand, GraphVar) else ""


def label(operand: Operand) -> str:
    """What a diagnostic calls an operand."""
    if spelled := as_written(operand):
        return f"`{spelled}`"
    return "the constant" if isinstance(operand, Constant | Number) else "the argument"
