"""What a pass is: a pure function of a module, with its lesson and with what it requires and ensures."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from compiler.analysis.facts import Facts
from compiler.analysis.rewrite import Rewriter, Rule
from compiler.common.diagnostic import Diagnostic
from compiler.ir.module import Module, Target
from compiler.ir.node import Node
from compiler.ir.origin import NOWHERE, Origin
from compiler.ir.visit import find
from compiler.job.machine import Profile
from compiler.job.options import Options
from compiler.results.report import MemoryUse
from compiler.results.trace import RemarkPlace
from compiler.schedule.state import Step
from compiler.schedule.workbench import Workbench
from compiler.targets.device_language import DeviceLanguage


@dataclass(frozen=True)
class Invariant:
    """A fact that one pass brings about and later ones rely on.

    The pipeline checks it after the pass that ensures it. If that pass was turned off, it checks it before each pass
    that requires it, and tells the user what is missing.
    """

    name: str
    offender: Callable[[Module], Node | None]  # a node for which it does not hold, if there is one
    problem: str  # what is wrong with the offender, as a sentence
    remedy: str  # what the pass would have done, to follow "It would have ..."
    code: str = "pass-required"
    only_if_turned_off: bool = False  # text that resumes after the pass may break it on purpose, to see what happens


def first_in_loop_functions(wanted: type[Node], test: Callable[..., bool] = bool) -> Callable[[Module], Node | None]:
    """Finds the offenders of an invariant of the form "no such node is left"."""
    return lambda module: next(
        (node for function in module.loop_functions() for node in find(function.body, wanted) if test(node)), None
    )


class UserSchedule(NamedTuple):
    """A schedule as its reader offers it. `follow` applies it and adds its notes, and gives the origin of any line."""

    follow: Callable[[Workbench, list[Diagnostic]], Callable[[int], Origin]]
    pane: Literal["source", "schedule"]  # the text that it stands in


@dataclass
class Context:
    """What a pass may know besides its module, and where it says what it did. Each pass gets a new one."""

    options: Options
    profile: Profile
    target: Target
    language: DeviceLanguage
    libraries: Sequence[str] | None = None  # those installed beside the device; None if there is no device to ask
    device: str = ""  # what tuning records call the device and the profile
    schedule: UserSchedule | None = None
    remarks: dict[str, RemarkPlace] = field(default_factory=dict)
    notes: list[Diagnostic] = field(default_factory=list)
    memory: list[MemoryUse] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    fired: dict[Rule, list[Origin]] = field(default_factory=dict)

    def for_one_pass(self) -> Context:
        """With nothing said yet. Only the notes are shared."""
        return replace(self, remarks={}, memory=[], steps=[], fired={})

    def remark(self, text: str, origin: Origin = NOWHERE, declined: bool = False) -> None:
        """Explains a decision, beside this pass's diff. `declined` is for what the pass chose not to do."""
        earlier = self.remarks[text].origin if text in self.remarks else []
        places = list(dict.fromkeys([*earlier, *origin.for_line_map()]))
        self.remarks[text] = RemarkPlace(origin=places, declined=declined)

    def rewrite(self, module: Module, rules: Sequence[Rule]) -> Module:
        """Applies the rules throughout every loop function, and records the ones that fire."""

        def record(rule: Rule, node: Node) -> None:
            self.fired.setdefault(rule, []).append(node.origin)

        return module.map_bodies(lambda function: Rewriter(rules, record).suite(function.body, Facts.of(function)))

    def note(self, diagnostic: Diagnostic) -> None:
        """Adds a warning or a note to the report."""
        self.notes.append(diagnostic)


Transform = Callable[[Module, Context], Module]


@dataclass(frozen=True)
class Pass:
    name: str
    lesson: str
    run: Transform
    requires: Sequence[Invariant]
    ensures: Sequence[Invariant]
    verifies: bool  # it changes nothing. Even if it is turned off, no faulty program may reach a driver.


def compiler_pass(
    name: str, *, requires: Sequence[Invariant] = (), ensures: Sequence[Invariant] = (), verifies: bool = False
) -> Callable[[Transform], Pass]:
    """Makes a pass of a function. Its docstring is the lesson that the page shows above the diff."""
    return lambda run: Pass(name, as_paragraphs(run), run, requires, ensures, verifies)


def as_paragraphs(documented: object) -> str:
    return "\n\n".join(" ".join(part.split()) for part in (inspect.getdoc(documented) or "").split("\n\n"))
