"""A graph function as boxes and arrows, for the page to lay out. One box is one call of the host program."""

from __future__ import annotations

from typing import Literal

from compiler.common.record import Record
from compiler.common.side import Side

Kind = Literal["input", "call", "library", "view", "copy", "if", "merge", "check", "output"]


class Operation(Record):
    """One operator in a box, or the value that the box stands for."""

    name: str
    variable: str
    type: str
    constants: list[str] = []  # those that it reads, each with its type
    lines: list[int] = []  # of the user's source
    nodes: list[str] = []  # of the model


class Box(Record):
    kind: Kind
    title: str
    device: Side | None  # None if the compilation stopped before that was decided
    operations: list[Operation]  # several, if they were fused
    branch: int | None = None  # the innermost one around it, as an index into Diagram.branches
    kernels: list[str] = []  # its names in the OpenCL source
    function: str | None = None  # its name in the LLVM source


class Arrow(Record):
    source: int  # indexes into Diagram.boxes
    target: int
    is_control: bool = False  # from an `if` into a branch; every other arrow carries a value


class BoxGroup(Record):
    title: str
    parent: int | None


class Diagram(Record):
    format: Literal[1] = 1
    stage: str  # the pass after which the graph looked like this
    boxes: list[Box]
    arrows: list[Arrow]
    branches: list[BoxGroup]
