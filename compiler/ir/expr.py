"""Expressions of loop functions. Build them with `ir/build.py`, which works out their types."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from compiler.ir.dtype import DType
from compiler.ir.node import Node, Subtree

# "global" is the target's main memory, "shared" is a work-group's, "warp" a warp's and "local" one work-item's.
Scope = Literal["global", "shared", "warp", "local"]


@dataclass(frozen=True, slots=True, eq=False)
class Expr(Subtree):
    dtype: DType = field(kw_only=True, repr=False)


def is_tagged_global(scope: str) -> bool:
    """Such as `global.accumulator`. All but two of TVM's tags only tell buffers of ordinary memory apart."""
    return scope.startswith("global.") and not scope.startswith(("global.texture", "global.vtcm"))


LARGEST_ALIGNMENT = 4096


class AxisAlignment(NamedTuple):
    """Asks that the stride of an axis leave `offset` when divided by `factor`."""

    axis: int
    factor: int
    offset: int


@dataclass(frozen=True, slots=True, eq=False)
class Buffer(Node):
    """A row-major array of scalars. Like a variable, it is one object wherever it is used."""

    name: str
    shape: tuple[Expr, ...]
    dtype: DType
    scope: Scope = "global"
    on_host: bool = False  # a global buffer in the host's memory, though its function's others are on a device
    alignments: tuple[AxisAlignment, ...] = ()  # a temporary's, until CompactBufferAllocation has padded it


@dataclass(frozen=True, slots=True, eq=False)
class Var(Expr):
    name: str  # only a hint: the printer tells apart two variables that have the same one


@dataclass(frozen=True, slots=True, eq=False)
class IntConst(Expr):
    value: int  # 0 or 1 for a bool


@dataclass(frozen=True, slots=True, eq=False)
class FloatConst(Expr):
    value: float  # already rounded to the type


@dataclass(frozen=True, slots=True, eq=False)
class Binary(Expr):
    """Both operands have the same type. Integers wrap at their width, at every operation."""

    left: Expr
    right: Expr

    def with_operands(self, left: Expr, right: Expr) -> Self:
        if left is self.left and right is self.right:
            return self
        return type(self)(left, right, dtype=self.dtype, origin=self.origin)


# Operators add no fields, so a class statement with empty slots is all that each needs.
# fmt: off
class Add(Binary): __slots__ = ()
class Sub(Binary): __slots__ = ()
class Mul(Binary): __slots__ = ()
class Div(Binary): __slots__ = ()  # on integers, rounds toward zero
class Mod(Binary): __slots__ = ()  # has the dividend's sign; on floats, C's fmod
class FloorDiv(Binary): __slots__ = ()  # integers only; rounds down
class FloorMod(Binary): __slots__ = ()  # integers only; has the divisor's sign
class Min(Binary): __slots__ = ()  # NaN if either operand is
class Max(Binary): __slots__ = ()
class BitAnd(Binary): __slots__ = ()
class BitOr(Binary): __slots__ = ()
class BitXor(Binary): __slots__ = ()
class ShiftLeft(Binary): __slots__ = ()  # the count is taken modulo the width
class ShiftRight(Binary): __slots__ = ()  # arithmetic on signed types
class And(Binary): __slots__ = ()  # `right` is evaluated only where `left` leaves the answer open
class Or(Binary): __slots__ = ()

class Compare(Binary): __slots__ = ()
class Equal(Compare): __slots__ = ()
class NotEqual(Compare): __slots__ = ()
class Less(Compare): __slots__ = ()
class LessEqual(Compare): __slots__ = ()
class Greater(Compare): __slots__ = ()
class GreaterEqual(Compare): __slots__ = ()
# fmt: on


@dataclass(frozen=True, slots=True, eq=False)
class Not(Expr):
    value: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Negate(Expr):
    value: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Cast(Expr):
    """A float becomes an integer by truncating and saturating (NaN gives 0); anything becomes a bool by `!= 0`."""

    value: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Reinterpret(Expr):
    """The same bits, read as another type of the same width."""

    value: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Select(Expr):
    """Only the chosen side is evaluated, lane by lane. TVM promises that for `T.if_then_else` alone."""

    condition: Expr  # as many lanes as the sides
    when_true: Expr
    when_false: Expr
    guards: bool = False  # written as T.if_then_else rather than T.Select


@dataclass(frozen=True, slots=True, eq=False)
class Call(Expr):
    """A function from `ir/intrinsics.py`. All arguments have one type."""

    name: str
    args: tuple[Expr, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Load(Expr):
    buffer: Buffer
    indices: tuple[Expr, ...]  # of any integer types; only the last may be a vector, and then so is the result


@dataclass(frozen=True, slots=True, eq=False)
class Ramp(Expr):
    """The vector `base + lane * stride`."""

    base: Expr
    stride: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Broadcast(Expr):
    value: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Lane(Expr):
    """One element of a vector."""

    vector: Expr
    index: int


@dataclass(frozen=True, slots=True, eq=False)
class Pointer(Expr):
    """A buffer's memory, as an argument of a call or a launch. The callee sees it in its own shape."""

    buffer: Buffer
    shape: tuple[Expr, ...] | None = None  # in a packed call: the tensor's, which outlives flattening and sharing


@dataclass(frozen=True, slots=True, eq=False)
class ArgumentCount(Expr):
    """In a packed function: how many arguments the caller passed. An int32."""


@dataclass(frozen=True, slots=True, eq=False)
class ArgumentIs(Expr):
    """In a packed function: whether an argument has this element type and rank. A scalar's rank is None."""

    index: int
    element: DType
    rank: int | None
    memory: Literal["host", "device"] | None = None  # where a tensor has to be, if that is asked too


@dataclass(frozen=True, slots=True, eq=False)
class ArgumentSize(Expr):
    """In a packed function: a tensor argument's size along an axis. An int64."""

    index: int
    axis: int
