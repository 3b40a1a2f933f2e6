"""How a Relay operator is declared, and the checks that several share.

    @converts("nn.leaky_relu")
    def leaky_relu(builder: Builder, x: Operand, *, alpha: float = 0.25) -> Operand: ...

Inputs come before the `*`, and attributes after it. An attribute is checked against its annotation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.builder import Builder
from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.expr import FloatConst, IntConst
from compiler.ir.graph import Number, Operand
from compiler.ir.origin import fault, unsupported
from compiler.ops.attributes import Ints
from compiler.ops.loops import working_type

Converter = Callable[..., Operand]
AnyConverter = TypeVar("AnyConverter", bound=Converter)

CONVERTERS: dict[str, Converter] = {}  # `table.py` has it complete


def converts(*names: str) -> Callable[[AnyConverter], AnyConverter]:
    def declare(converter: AnyConverter) -> AnyConverter:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return declare


def bad_attribute(builder: Builder, message: str, fix: str) -> DiagnosticError:
    return fault(builder.origin, "bad-attribute", message, fix)


def axis_of(builder: Builder, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise bad_attribute(builder, f"A tensor of rank {rank} has no axis {axis}.", "Count its axes from 0.")
    return axis % rank


def need_rank(builder: Builder, tensor: Operand, rank: int) -> None:
    if builder.rank(tensor) != rank:
        message = f"This operator needs a tensor of rank {rank}, but is given one of rank {builder.rank(tensor)}."
        raise fault(builder.origin, "shape-mismatch", message, "Use `reshape` or `expand_dims` first.")


def need_size(builder: Builder, tensor: Operand, axis: int, size: int | None, attribute: str) -> None:
    """For an attribute such as `units`, which only repeats a size of the weight."""
    if size is not None and (own := build.int_value(builder.shape(tensor)[axis])) not in (None, size):
        message = f"`{attribute}` says {size}, but the weight has {own}."
        raise fault(builder.origin, "shape-mismatch", message, f"Correct `{attribute}`, or the weight's shape.")


def need_layout(builder: Builder, layout: str, letters: str) -> None:
    if sorted(layout) != sorted(letters):
        raise unsupported(builder.origin, f'the layout "{layout}"', f'Use the letters of "{letters}", in any order.')


def static_size(builder: Builder, tensor: Operand, axis: int) -> int:
    size = build.int_value(builder.shape(tensor)[axis])
    if size is None:
        raise unsupported(builder.origin, "this operator along an axis of size `?`", "Write the size out.")
    return size


def literal(builder: Builder, operand: Operand) -> float:
    if not isinstance(operand, Number) or not isinstance(operand.value, IntConst | FloatConst):
        raise unsupported(builder.origin, "a computed value in this place", "Write a number.")
    return operand.value.value


def along(builder: Builder, vector: Operand, axis: int, rank: int) -> Operand:
    """A vector shaped so that it broadcasts along one axis of a tensor."""
    need_rank(builder, vector, 1)
    after = rank - 1 - axis_of(builder, axis, rank)
    return builder.call("expand_dims", vector, axis=range(1, after + 1)) if after else vector


def widened(builder: Builder, tensor: Operand) -> Operand:
    """For an operator of several steps. The square of a float16 overflows from 256 on, though the result may fit."""
    return in_type(builder, tensor, working_type(builder.dtype(tensor)))


def in_type(builder: Builder, tensor: Operand, dtype: DType) -> Operand:
    return tensor if builder.dtype(tensor) is dtype else builder.call("astype", tensor, dtype=dtype)


def permuted(builder: Builder, tensor: Operand, axes: Sequence[int]) -> Operand:
    return tensor if list(axes) == sorted(axes) else builder.call("permute_dims", tensor, axes=axes)


def in_order(builder: Builder, tensor: Operand, layout: str, wanted: str) -> Operand:
    return permuted(builder, tensor, [layout.index(letter) for letter in wanted])


def each_axis(builder: Builder, amounts: Ints, rank: int, attribute: str) -> Ints:
    if len(amounts) not in (1, rank):
        raise bad_attribute(builder, f"`{attribute}` has {len(amounts)} numbers.", f"Give it {rank}.")
    return amounts * (rank // len(amounts))


def each_side(builder: Builder, padding: Ints, rank: int) -> Ints:
    """All the starts, and then all the ends."""
    return padding if len(padding) == 2 * rank else each_axis(builder, padding, rank, "padding") * 2
