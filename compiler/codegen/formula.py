"""A small function that is written once, in the IR. Each code generator spells it in its own language."""

from __future__ import annotations

from compiler.ir.dtype import FLOAT32, UINT32
from compiler.ir.expr import Expr, Reinterpret, Var
from compiler.ir.origin import NOWHERE


class Formula:
    """Its parameter, the values that it names on the way, and its result."""

    result: Expr

    def __init__(self, name: str, summary: str, parameter: Var) -> None:
        self.name, self.summary, self.parameter = name, summary, parameter
        self.steps: list[tuple[Var, Expr]] = []

    def let(self, name: str, value: Expr) -> Var:
        self.steps.append((var := Var(name, dtype=value.dtype, origin=NOWHERE), value))
        return var


def as_bits(value: Expr) -> Expr:
    return Reinterpret(value, dtype=UINT32.with_lanes(value.dtype.lanes), origin=NOWHERE)


def as_float(bits: Expr) -> Expr:
    return Reinterpret(bits, dtype=FLOAT32.with_lanes(bits.dtype.lanes), origin=NOWHERE)
