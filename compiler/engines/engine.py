"""What an engine is given, and what it gives back. Tracing, bisect, shrink, links and the page know no more of one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from compiler.common.diagnostic import Diagnostic
from compiler.common.side import Side
from compiler.frontends.script.steps import Script
from compiler.ir.module import Module
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.results.bundle import BuiltProgram
from compiler.results.diagram import Diagram
from compiler.results.lifetimes import Lifetimes
from compiler.results.report import MemoryUse
from compiler.results.trace import GeneratedSource, Listing, RemarkPlace, RuleFired
from compiler.schedule.state import Step


@dataclass(frozen=True)
class Program:
    """What the user asked to have compiled, however it was written."""

    module: Module
    options: Options  # with those that a pasted script sets
    machine: Machine
    script: Script  # the passes and schedules that a pasted script applies
    leaves_machine: bool  # so its code must not rely on this machine's processor


@dataclass(frozen=True)
class Stage:
    """The program as one pass left it. A name may come twice, so a stage is known by its position."""

    name: str
    module: Module | None  # None if the reference cannot read it. A pass that changes nothing gives the same object
    text: Sequence[Listing] | None = None  # a listing for each function. With None, lowerlab prints `module`
    phase: str = "Passes"  # the heading that it stands under
    lesson: str = ""
    ms: float = 0.0
    disabled: bool = False

    # For compiling on from the stage's text: a comment that goes above it, and a script's further steps below it.
    mark: str = ""
    script: str = ""

    # What the pass did, and why.
    rules: Sequence[RuleFired] = ()
    remarks: Mapping[str, RemarkPlace] = field(default_factory=dict)
    steps: Sequence[Step] = ()  # of a schedule
    steps_pane: Literal["source", "schedule"] = "schedule"  # the text that their lines count in
    target_side: str = " "  # see `TracedStage`
    memory: Sequence[MemoryUse] = ()
    lifetimes: Lifetimes | None = None


@dataclass(frozen=True)
class Code:
    """What can be run. Its sources have gone to the log already."""

    program: BuiltProgram
    module: Module  # that it was generated from, whose entry says which arguments it takes
    synchronized: Module  # the first stage that has all its barriers, in which races are looked for
    symbols: Mapping[str, str]  # the names of the host's functions in the LLVM source
    kernel_parameters: Mapping[str, list[str]]  # as each kernel declares them


class Log(Protocol):
    """Takes what an engine has to say on the way, so that a fault later on loses none of it."""

    notes: list[Diagnostic]

    def begin(self, step: str) -> None:
        """Names the pass that is about to run. A fault or a time limit is put down to it."""

    def set_target(self, side: Side) -> None:
        """Where the loops will run."""

    def add_source(self, language: str, source: GeneratedSource) -> None:
        """`language` is a field of the report's `sources`."""


class Engine(ABC):
    """A compiler. To refuse a program it raises DiagnosticError, and the stages that it gave until then are kept."""

    name: str
    version: str

    @abstractmethod
    def lower(self, program: Program, log: Log) -> Iterator[Stage]:
        """A stage for each pass, as soon as that has run."""

    def generate(self, program: Program, stages: Sequence[Stage], log: Log) -> Code | None:
        """`stages` begin with the program as parsed. With no code, the reference evaluates the last of them."""
        return None

    def draw(self, stages: Sequence[Stage], code: Code | None) -> Diagram | None:
        """The picture in the Graph tab. It is asked for even if the program was refused."""
        return None
