"""What a name in a script can stand for. None is anything else, and where a module is expected, the pasted one."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.script.steps import PassCall, ScriptSchedule, Step
from compiler.ir.origin import Origin


@dataclass(frozen=True)
class ModuleAfter:
    steps: tuple[Step, ...] = ()
    unread: DiagnosticError | None = None  # it came out of a call that we cannot follow
    is_lowered: bool = False  # it came out of a build


class Member(NamedTuple):
    call: PassCall
    level: int = 0  # the `opt_level` that it needs in a `Sequential`. By itself it always runs
    is_in_sequence: bool = False


@dataclass(frozen=True)
class Passes:
    members: tuple[Member, ...]
    made_at: frozenset[Origin] = frozenset()
    builds: bool = False  # it is the pipeline that a build uses


@dataclass(eq=False)
class Scheduling:
    before: ModuleAfter
    schedule: ScriptSchedule
    uses: list[ast.stmt] = field(default_factory=list)
    is_finished: bool = False  # a later step has taken its result

    @property
    def result(self) -> ModuleAfter:
        return ModuleAfter((*self.before.steps, self.schedule))


Value: TypeAlias = "ModuleAfter | Passes | Scheduling | ast.FunctionDef | list[Value] | None"


def module_among(values: list[Value]) -> ModuleAfter | None:
    """The one that the most has been done to."""
    found = [module_among(each) if isinstance(each, list) else each for each in values]
    modules = [each for each in found if isinstance(each, ModuleAfter)]
    return max(modules, key=lambda each: (each.unread is not None, len(each.steps)), default=None)


def holds_passes(value: Value) -> bool:
    return any(isinstance(each, Passes) for each in (value if isinstance(value, list) else [value]))
