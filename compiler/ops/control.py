"""The type rules of choices, checks and casts."""

from __future__ import annotations

from itertools import repeat

from compiler.ir import graph as g
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.printer.graph import type_text
from compiler.ops.sizes import same_shape, shape_text, volume
from compiler.ops.table import label


def check_condition(condition: g.Operand, origin: Origin) -> None:
    given = condition.type
    if isinstance(given, g.TupleType) or not given.dtype.is_bool:
        message = f"A condition is a bool, but {label(condition)} is `{type_text(given)}`."
        raise fault(origin, "dtype-mismatch", message, "Compare it with something, as `R.greater` does.")
    if isinstance(given, g.TensorType) and volume(given.shape) != 1:
        message = f"A condition is a single bool, but {label(condition)} has shape {shape_text(given.shape)}."
        raise fault(origin, "shape-mismatch", message, "Reduce it to one value, or choose each element with `R.where`.")


def choice_type(choice: g.IfElse) -> g.GraphType:
    check_condition(choice.condition, choice.origin)
    first, second = (branch.result.type for branch in choice.branches)
    sides = [(branch.return_origin, f"This gives `{type_text(branch.result.type)}`.") for branch in choice.branches]
    ours, theirs = g.leaf_types(first), g.leaf_types(second)
    if isinstance(first, g.TupleType) != isinstance(second, g.TupleType) or len(ours) != len(theirs):
        message = "The two branches give different numbers of values."
        raise fault(choice.origin, "shape-mismatch", message, "End both with values of one type.", sides)
    for one, other in zip(ours, theirs, strict=True):
        if not isinstance(one, g.TensorType) or not isinstance(other, g.TensorType):
            raise unsupported(choice.origin, "an `if` that gives a scalar", "Use `T.if_then_else` on the sizes.")
        if one.dtype is not other.dtype:
            message = f"One branch gives {one.dtype} and the other {other.dtype}."
            raise fault(choice.origin, "dtype-mismatch", message, "Convert one with `R.astype`.", sides)
        if not same_shape(one.shape, other.shape):
            message = (
                f"lowerlab does not support branches of different shapes, here {shape_text(one.shape)} and "
                f"{shape_text(other.shape)}: a result's memory is allocated before the choice is made."
            )
            fix = "Give both one shape. `R.match_cast` says that two sizes are equal."
            raise fault(choice.origin, "unsupported", message, fix, sides)
    return g.placed(first, repeat(None))


def cast_type(cast: g.MatchCast) -> g.TensorType:
    (source,), fix = cast.args, "Correct the type that it is cast to."
    given = source.type
    assert isinstance(given, g.TensorType)
    differences = (volume([old]) - volume([new]) for old, new in zip(given.shape, cast.shape, strict=False))
    if len(given.shape) != len(cast.shape) or any(difference.constant for difference in differences):
        message = f"{label(source)} has shape {shape_text(given.shape)}, which can never be {shape_text(cast.shape)}."
        raise fault(cast.origin, "shape-mismatch", message, fix)
    return g.TensorType(cast.shape, given.dtype)
