"""Constructors that work out an expression's type, promote its operands, and take its origin from them.

The arithmetic helpers also drop what is plainly idle, such as `+ 0` on integers, so that generated code starts clean.
`binary` builds exactly what it is asked for.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from compiler.ir.dtype import BOOL, HANDLE, INT32, INT64, DType, promote
from compiler.ir.expr import (
    Add,
    And,
    Binary,
    Broadcast,
    Buffer,
    Call,
    Cast,
    Compare,
    Equal,
    Expr,
    FloatConst,
    FloorDiv,
    FloorMod,
    IntConst,
    Less,
    Load,
    Max,
    Min,
    Mul,
    Not,
    Pointer,
    Ramp,
    Select,
    Sub,
)
from compiler.ir.intrinsics import INTRINSICS
from compiler.ir.origin import Origin
from compiler.ir.stmt import COMBINER_NODES, Atomic, For, If, Let, Store, Suite

Operand = Expr | int | float  # a bare number takes the type of the expression beside it


def const(value: float, dtype: DType, origin: Origin) -> Expr:
    """A constant, converted to the type as a cast would convert it."""
    if dtype.lanes > 1:
        return broadcast(const(value, dtype.scalar, origin), dtype.lanes)
    if dtype.is_float:
        with np.errstate(over="ignore"):
            return FloatConst(float(np.dtype(dtype.name).type(value)), dtype=dtype, origin=origin)
    if dtype is BOOL:
        return IntConst(int(value != 0), dtype=dtype, origin=origin)
    if isinstance(value, float):
        value = 0 if math.isnan(value) else min(max(value, dtype.lowest), dtype.highest)
    return IntConst(dtype.wrap(int(value)), dtype=dtype, origin=origin)


def index(value: int, origin: Origin) -> IntConst:
    """An integer constant of the plainest type that holds it."""
    return IntConst(value, dtype=INT32 if INT32.holds(value) else INT64, origin=origin)


def int_value(expr: Expr) -> int | None:
    return expr.value if isinstance(expr, IntConst) else None


def broadcast(value: Expr, lanes: int) -> Expr:
    if value.dtype.lanes == lanes:
        return value
    return Broadcast(value, dtype=value.dtype.with_lanes(lanes), origin=value.origin)


def ramp(base: Expr, stride: Operand, lanes: int) -> Expr:
    base, step = unify(base, stride)
    return Ramp(base, step, dtype=base.dtype.with_lanes(lanes), origin=base.origin) if lanes > 1 else base


def cast(value: Expr, dtype: DType) -> Expr:
    if value.dtype is dtype:
        return value
    if value.dtype.lanes < dtype.lanes:
        return broadcast(cast(value, dtype.scalar), dtype.lanes)
    if isinstance(value, IntConst | FloatConst):
        return const(value.value, dtype, value.origin)
    return Cast(value, dtype=dtype, origin=value.origin)


def unify(left: Operand, right: Operand) -> tuple[Expr, Expr]:
    """Both operands in the type where they meet."""
    if not isinstance(left, Expr):
        assert isinstance(right, Expr), "one operand must be an expression"
        left = _beside(left, right)
    elif not isinstance(right, Expr):
        right = _beside(right, left)
    if left.dtype is right.dtype:
        return left, right
    dtype = promote(left.dtype, right.dtype)
    return cast(left, dtype), cast(right, dtype)


def _beside(number: float, other: Expr) -> Expr:
    if other.dtype.is_integer and not other.dtype.holds(int(number)):
        return index(int(number), other.origin)
    return const(number, other.dtype, other.origin)


def binary(operator: type[Binary], left: Operand, right: Operand, origin: Origin | None = None) -> Expr:
    a, b = unify(left, right)
    dtype = BOOL.with_lanes(a.dtype.lanes) if issubclass(operator, Compare) else a.dtype
    return operator(a, b, dtype=dtype, origin=origin or a.origin)


def add(left: Operand, right: Operand) -> Expr:
    match operands := unify(left, right):
        case IntConst(a) as first, IntConst(b):
            return const(a + b, first.dtype, first.origin)
        case (other, IntConst(0)) | (IntConst(0), other):
            return other
    return binary(Add, *operands)


def sub(left: Operand, right: Operand) -> Expr:
    match operands := unify(left, right):
        case IntConst(a) as first, IntConst(b):
            return const(a - b, first.dtype, first.origin)
        case other, IntConst(0):
            return other
    return binary(Sub, *operands)


def mul(left: Operand, right: Operand) -> Expr:
    match operands := unify(left, right):
        case IntConst(a) as first, IntConst(b):
            return const(a * b, first.dtype, first.origin)
        case (other, IntConst(1)) | (IntConst(1), other):
            return other
        case (_, IntConst(0) as zero) | (IntConst(0) as zero, _):
            return zero
    return binary(Mul, *operands)


def floordiv(left: Operand, right: Operand) -> Expr:
    match operands := unify(left, right):
        case IntConst(a) as first, IntConst(b) if b:
            return const(a // b, first.dtype, first.origin)
        case other, IntConst(1):
            return other
    return binary(FloorDiv, *operands)


def floormod(left: Operand, right: Operand) -> Expr:
    match operands := unify(left, right):
        case IntConst(a) as first, IntConst(b) if b:
            return const(a % b, first.dtype, first.origin)
        case other, IntConst(1):
            return const(0, other.dtype, other.origin)
    return binary(FloorMod, *operands)


def ceildiv(left: Expr, right: Operand) -> Expr:
    """For a size and a positive divisor."""
    a, b = unify(left, right)
    return floordiv(add(a, sub(b, 1)), b)


def minimum(left: Operand, right: Operand) -> Expr:
    return binary(Min, left, right)


def maximum(left: Operand, right: Operand) -> Expr:
    return binary(Max, left, right)


def less(left: Operand, right: Operand) -> Expr:
    return binary(Less, left, right)


def equal(left: Operand, right: Operand) -> Expr:
    return binary(Equal, left, right)


def logical_not(value: Expr) -> Expr:
    return Not(value, dtype=value.dtype, origin=value.origin)


def conjunction(conditions: Iterable[Expr | None]) -> Expr | None:
    """All of the conditions, or None if there is none."""
    present = [part for condition in conditions for part in conjuncts(condition)]
    return reduce(lambda a, b: binary(And, a, b), present) if present else None


def conjuncts(condition: Expr | None) -> list[Expr]:
    if isinstance(condition, And):
        return conjuncts(condition.left) + conjuncts(condition.right)
    return [] if condition is None else [condition]


def select(condition: Expr, when_true: Operand, when_false: Operand, *, guards: bool = False) -> Expr:
    a, b = unify(when_true, when_false)
    lanes = max(condition.dtype.lanes, a.dtype.lanes)
    condition, a, b = (broadcast(part, lanes) for part in (condition, a, b))
    return Select(condition, a, b, guards, dtype=a.dtype, origin=condition.origin)


def call(name: str, *args: Expr) -> Expr:
    dtype = BOOL.with_lanes(args[0].dtype.lanes) if INTRINSICS[name].returns_bool else args[0].dtype
    return Call(name, args, dtype=dtype, origin=args[0].origin)


def load(buffer: Buffer, indices: Sequence[Expr], origin: Origin) -> Load:
    lanes = indices[-1].dtype.lanes if indices else 1
    return Load(buffer, tuple(indices), dtype=buffer.dtype.with_lanes(lanes), origin=origin)


def plain_update(atomic: Atomic) -> Suite:
    """The same as a load and a store, for memory that no other thread touches."""
    combined = binary(COMBINER_NODES[atomic.operation], atomic.var or atomic.element, atomic.value)
    stored = store(atomic.buffer, atomic.indices, combined, atomic.origin)
    return (Let(atomic.var, atomic.element, origin=atomic.origin), stored) if atomic.var else (stored,)


def store(buffer: Buffer, indices: Sequence[Expr], value: Expr, origin: Origin) -> Store:
    lanes = indices[-1].dtype.lanes if indices else 1
    return Store(buffer, tuple(indices), cast(value, buffer.dtype.with_lanes(lanes)), origin=origin)


def pointer(buffer: Buffer, origin: Origin) -> Pointer:
    return Pointer(buffer, dtype=HANDLE, origin=origin)


def product(sizes: Sequence[Expr], origin: Origin) -> Expr:
    """The sizes multiplied, in a type wide enough for the answer."""
    known = math.prod(size.value for size in sizes if isinstance(size, IntConst))
    symbolic = [size for size in sizes if not isinstance(size, IntConst)]
    if not symbolic:
        return index(known, origin)
    if len(symbolic) == 1 and known == 1:
        return symbolic[0]
    return mul(reduce(mul, (cast(size, INT64) for size in symbolic)), known)


def extent(loop: For) -> Expr:
    return sub(loop.stop, loop.start)


def inside(loops: Sequence[For], body: Suite) -> Suite:
    """These loops, outermost first, around a new body."""
    for loop in reversed(loops):
        body = (loop.replace(body=body),)
    return body


def guarded(condition: Expr | None, body: Suite) -> Suite:
    return body if condition is None or not body else (If(condition, body, origin=condition.origin),)
