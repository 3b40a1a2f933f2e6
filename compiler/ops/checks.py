"""The demands that operators make of their inputs, and what they say when one is not met."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.common.diagnostic import DiagnosticError
from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.expr import Binary, Expr, LessEqual
from compiler.ir.origin import Origin, fault
from compiler.ir.printer.expressions import show
from compiler.ir.visit import find
from compiler.ops.loops import Loops, Tensor
from compiler.ops.sizes import as_size, is_never_negative, same_shape, same_size, shape_text, smaller, volume

Elements = Literal["floats", "integers", "numbers", "bools", "integers or bools", "anything"]

_WIDENING = 'R.astype(..., "float32")'
_KINDS: dict[Elements, tuple[tuple[str, ...], str]] = {  # the kinds of dtype allowed, and one to suggest
    "floats": (("float",), "float32"),
    "integers": (("int", "uint"), "int32"),
    "numbers": (("float", "int", "uint"), "int32"),
    "bools": (("bool",), "bool"),
    "integers or bools": (("int", "uint", "bool"), "int32"),
    "anything": (("float", "int", "uint", "bool"), "float32"),
}


def shaped(tensor: Tensor) -> str:
    return f"{tensor.label} has shape {shape_text(tensor.shape)}"


def shape_mismatch(loops: Loops, problem: str, fix: str) -> DiagnosticError:
    return fault(loops.origin, "shape-mismatch", f"`R.{loops.operator}` {problem}.", fix)


def bad_attribute(loops: Loops, problem: str, fix: str) -> DiagnosticError:
    return fault(loops.origin, "bad-attribute", f"`R.{loops.operator}` {problem}.", fix)


def no_arithmetic(origin: Origin, dtype: DType, conversion: str) -> DiagnosticError:
    message = f"{dtype.scalar} is a type for storing numbers, and has no arithmetic."
    return fault(origin, "dtype-mismatch", message, f"Convert it first, with `{conversion}` or the model's own cast.")


def need_arithmetic(loops: Loops, results: Sequence[Tensor]) -> None:
    """Whatever an operator allows of its inputs, its loops may not compute in a type that only stores numbers."""
    for result in results:
        stages = loops.stages_for(result) if result.dtype.is_for_storage else []
        if any(each.dtype.is_for_storage for stage in stages for each in find(stage.nest, Binary)):
            raise no_arithmetic(loops.origin, result.dtype, _WIDENING)


def need_elements(loops: Loops, wanted: Elements, first: Tensor, *others: Tensor) -> None:
    """The tensors must all have one dtype, of the wanted sort."""
    kinds, suggestion = _KINDS[wanted]
    if first.dtype.is_for_storage and wanted != "anything":
        raise no_arithmetic(loops.origin, first.dtype, _WIDENING)
    if first.dtype.kind not in kinds:
        message = f"`R.{loops.operator}` works on {wanted}, but {first.label} is {first.dtype}."
        raise fault(loops.origin, "dtype-mismatch", message, f'Convert it with `R.astype(..., "{suggestion}")`.')
    for other in others:
        if other.dtype is not first.dtype:
            message = (
                f"`R.{loops.operator}` needs operands of one type, "
                f"but {first.label} is {first.dtype} and {other.label} is {other.dtype}."
            )
            fix = f'A graph never converts by itself: use `R.astype(..., "{first.dtype}")`, or retype a constant.'
            raise fault(loops.origin, "dtype-mismatch", message, fix)


def need_rank(loops: Loops, tensor: Tensor, rank: int, *, or_more: bool = False) -> None:
    if tensor.rank < rank or (tensor.rank > rank and not or_more):
        problem = f"needs a tensor of rank {rank}{' or more' if or_more else ''}, but {shaped(tensor)}"
        raise shape_mismatch(loops, problem, "Add or remove axes with `R.expand_dims`, `R.squeeze` or `R.reshape`.")


def need_shape(loops: Loops, tensor: Tensor, shape: Sequence[Expr], why: str) -> None:
    if not same_shape(tensor.shape, shape):
        problem = f"needs shape {shape_text(shape)}, {why}, but {shaped(tensor)}"
        raise shape_mismatch(loops, problem, f"Give {tensor.label} the shape {shape_text(shape)}.")


def need_choice(loops: Loops, name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise bad_attribute(loops, f'has no {name} "{value}"', f"Choose from {listed}.")


def need_at_least(loops: Loops, size: Expr, least: Polynomial | int, wanted: str) -> None:
    """For a symbolic size, below which the loops would read what is not there. The program checks it when it runs."""
    spare = polynomial(size) - least
    if spare.constant is None and not is_never_negative(spare):
        condition = build.binary(LessEqual, 0, as_size(spare, loops.origin))
        loops.requirements.append((condition, f"R.{loops.operator} needs {wanted}"))


def need_something_to_read(loops: Loops, size: Expr, result: Sequence[Expr]) -> None:
    """Along an axis that is indexed by data."""
    need_at_least(loops, size, smaller(volume(result), Polynomial.of(1), loops.origin), "an axis that is not empty")


def need_sizes(loops: Loops, shape: Sequence[Expr]) -> None:
    if any((build.int_value(size) or 0) < 0 for size in shape):
        raise shape_mismatch(loops, f"cannot make a tensor of shape {shape_text(shape)}", "Use no negative size.")


def axis_of(loops: Loops, axis: int, rank: int) -> int:
    """The axis counted from the front."""
    if not -rank <= axis < rank:
        fix = f"Use an axis from {-rank} to {rank - 1}." if rank else "A tensor of rank 0 has no axes."
        raise shape_mismatch(loops, f"is given axis {axis} of a tensor of rank {rank}", fix)
    return axis % rank


def axes_of(loops: Loops, axes: Sequence[int], rank: int) -> list[int]:
    found = [axis_of(loops, axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise bad_attribute(loops, f"is given an axis twice in {list(axes)}", "Name each axis once.")
    return found


def broadcast_shape(loops: Loops, *tensors: Tensor, but_last: int = 0) -> tuple[Expr, ...]:
    """The shape that the tensors stretch to by NumPy's rule, leaving out their last few axes."""
    backwards: list[Expr] = []
    for tensor in tensors:
        for position, size in enumerate(tensor.shape[::-1][but_last:]):
            if position == len(backwards):
                backwards.append(size)
            elif build.int_value(backwards[position]) == 1:
                backwards[position] = size
            elif build.int_value(size) != 1 and not same_size(size, backwards[position]):
                problem = f"cannot broadcast its operands: {' and '.join(map(shaped, tensors))}"
                clash = f"{show(backwards[position])} meets {show(size)}"
                raise shape_mismatch(loops, problem, f"Counted from the last axis, sizes must be equal or 1; {clash}.")
    return tuple(reversed(backwards))
