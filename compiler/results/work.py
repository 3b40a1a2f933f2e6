"""A kernel with only what decides its amount of work left in. The run supplies the sizes, and does the counting."""

from __future__ import annotations

from typing import NamedTuple

from compiler.common.record import Record


class Term(NamedTuple):
    """An integer or a truth value that depends on no tensor. Terms refer to each other by their place in a list."""

    operator: str  # "constant", "parameter", "loop", or the name of an expression's class
    dtype: str
    operands: tuple[int, ...] = ()  # of a loop's variable: its start and its stop
    number: int = 0  # a constant's value, a parameter's position, or what tells one loop from another


class Occurrence(NamedTuple):
    """Something happens once for each value of these loops' variables at which all the conditions hold."""

    loops: tuple[int, ...] = ()
    conditions: tuple[int, ...] = ()


class CountedAccess(NamedTuple):
    parameter: int
    element_bytes: int
    is_write: bool
    position: int
    place: Occurrence


class KernelOutline(Record):
    """A list is None where the data decides what it would hold."""

    terms: list[Term]
    operations: list[tuple[Occurrence, int]] | None
    accesses: list[CountedAccess] | None


class Work(NamedTuple):
    """None stands for a count that cannot be known."""

    flops: int | None = None
    bytes: int | None = None
