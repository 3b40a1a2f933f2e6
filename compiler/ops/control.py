"""The type rules of choices, loops, checks and casts."""

from __future__ import annotations

from itertools import repeat, zip_longest

from compiler.ir import graph as g
from compiler.ir.dtype import INT64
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
    """The result's memory is allocated before the choice is made, so a reader has to make the two shapes agree."""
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
            shapes = f"{shape_text(one.shape)} and {shape_text(other.shape)}"
            message = f"lowerlab does not support branches of different ranks, here {shapes}."
            raise fault(choice.origin, "unsupported", message, "Give both one rank, with `R.reshape`.", sides)
    return g.placed(first, repeat(None))


def loop_type(loop: g.WhileLoop) -> g.GraphType:
    check_state(loop.initial, loop.origin)
    first, following = loop.state.type, loop.body.result.type
    pairs = list(zip_longest(g.leaf_types(first), g.leaf_types(following)))
    if not isinstance(following, g.TupleType) or not all(_is_same_tensor(*pair) for pair in pairs):
        message = f"The loop starts with `{type_text(first)}`, but its body gives `{type_text(following)}`."
        fix = "Keep the types of the state. For a tensor that grows, start with its full size and fill it in."
        raise fault(loop.origin, "shape-mismatch", message, fix, [(loop.body.return_origin, "The next state.")])
    return g.placed(first, repeat(None))


def check_state(initial: g.Operand, origin: Origin) -> None:
    fields = initial.type.fields if isinstance(initial.type, g.TupleType) else ()
    if not fields or not all(isinstance(field, g.TensorType) for field in fields):
        message = f"A loop's state is a tuple of tensors, but {label(initial)} is `{type_text(initial.type)}`."
        raise fault(origin, "dtype-mismatch", message, "Start it with `state = (condition, x, y)`.")
    check_condition(g.item(initial, 0), origin)


def _is_same_tensor(one: g.GraphType | None, other: g.GraphType | None) -> bool:
    if not isinstance(one, g.TensorType) or not isinstance(other, g.TensorType):
        return False
    return one.dtype is other.dtype and same_shape(one.shape, other.shape)


def read_type(read: g.ReadSize) -> g.ScalarType:
    (source,) = read.args
    given = source.type
    if not isinstance(given, g.TensorType) or not given.dtype.is_integer or volume(given.shape) != 1:
        message = f"A size is read from a tensor of one integer, but {label(source)} is `{type_text(given)}`."
        raise fault(read.origin, "dtype-mismatch", message, "Count with `R.sum`, or pick an element with `R.take`.")
    return g.ScalarType(INT64, read.size)


def cast_type(cast: g.MatchCast) -> g.TensorType:
    (source,), fix = cast.args, "Correct the type that it is cast to."
    given = source.type
    assert isinstance(given, g.TensorType)
    differences = (volume([old]) - volume([new]) for old, new in zip(given.shape, cast.shape, strict=False))
    if len(given.shape) != len(cast.shape) or any(difference.constant for difference in differences):
        message = f"{label(source)} has shape {shape_text(given.shape)}, which can never be {shape_text(cast.shape)}."
        raise fault(cast.origin, "shape-mismatch", message, fix)
    return g.TensorType(cast.shape, given.dtype)
