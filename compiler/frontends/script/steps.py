"""The passes and schedules that a script applies to its module."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from compiler.frontends.tvmscript.source import Source
from compiler.ir.origin import Origin
from compiler.job.diagnostic import DiagnosticError


@dataclass(frozen=True)
class PassCall:
    name: str  # as lowerlab calls it, if it has such a pass
    origin: Origin
    is_custom: bool = False  # the script itself defines it


@dataclass(eq=False)
class ScriptSchedule:
    """The statements that make up a schedule, with those that they need, on the script's own lines."""

    source: Source
    origin: Origin  # where it is made
    names: set[str] = field(default_factory=set)  # that stand for it
    statements: list[ast.stmt] = field(default_factory=list)


Step = PassCall | ScriptSchedule


@dataclass(frozen=True)
class Script:
    steps: tuple[Step, ...] = ()
    is_built: bool = True  # False if it ends with a pass, whose result it never compiles
    lines: frozenset[int] = frozenset()  # that the steps were read from
    refusal: DiagnosticError | None = None  # if they cannot be read
