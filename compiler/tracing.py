"""Turns what the passes did into a trace. A function that a pass leaves alone is printed only once."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence

from compiler.common import limits
from compiler.ir.module import Function, Module
from compiler.ir.origin import join_origins
from compiler.ir.printer.module import print_function, print_header, print_mark
from compiler.ir.stmt import For, If
from compiler.passes.base import as_paragraphs
from compiler.passes.pipeline import PASSES
from compiler.passes.placement.plan_devices import plan_devices
from compiler.passes.runner import PassRun
from compiler.passes.script_runner import PHASE as SCRIPT_PHASE
from compiler.results.report import PassSummary
from compiler.results.trace import Listing, RuleFired, ScheduleStep, Trace, TracedStage

_BEFORE_PLACEMENT = list(PASSES)[: list(PASSES).index(plan_devices.name)]
_PARSE_LESSON = (
    "Read the text, without running any of it.\n\n"
    "This is the program as lowerlab understood it, in one spelling whichever TVM printed it. Hints that cannot change "
    "the result, such as `T.reads`, are gone. Every node remembers the line that it came from."
)


class Tracer:
    def __init__(self) -> None:
        self.passes: list[PassSummary] = []
        self._stages: list[TracedStage] = []
        self._listings: list[Listing] = []
        self._printed: dict[Function | str, int] = {}
        self._rules_in_force: set[str] = set()
        self._characters = 0
        self._header: tuple[Module, Listing] | None = None

    def trace(self) -> Trace:
        return Trace.model_construct(listings=self._listings, stages=self._stages)

    def parsed(self, module: Module, ms: float) -> None:
        mark = print_mark(module, module.stage or "Parse")
        self._stages.append(
            TracedStage(name="Parse", phase="Source", lesson=_PARSE_LESSON, mark=mark, parts=self._parts(module))
        )
        self.passes.append(PassSummary(name="Parse", phase="Source", changed=True, ms=ms))

    def observe(self, outcome: PassRun) -> None:
        name, context = outcome.compiler_pass.name, outcome.context
        self._rules_in_force = {rule.name for rule in context.fired}
        before, after = self._stages[-1].parts, self._parts(outcome.module)
        # A PlanDevices that changed nothing may have stopped at a conflict.
        is_placed = name not in _BEFORE_PLACEMENT and (name != plan_devices.name or before != after)
        is_scripted = outcome.phase == SCRIPT_PHASE  # such a stage has the whole pipeline still before it
        rules = [
            RuleFired(
                name=rule.name,
                law=as_paragraphs(rule.apply),
                count=len(origins),
                lines=join_origins(origins).lines,
                keywords=[word for kind, word in ((For, "for"), (If, "if")) if kind in rule.classes],
            )
            for rule, origins in context.fired.items()
        ]
        steps = [
            ScheduleStep(
                function=step.after.name,
                call=step.call,
                line=step.line,
                pane="source" if context.script_schedule else "schedule",
                before=self._function(step.before),
                after=self._function(step.after),
            )
            for step in context.steps
        ]
        self._stages.append(
            TracedStage(
                name=name,
                phase=outcome.phase,
                lesson=outcome.compiler_pass.lesson,
                mark=self._stages[0].mark if is_scripted else print_mark(outcome.module, name),
                parts=after,
                rules=rules,
                steps=steps,
                remarks=list(context.remarks),
                remark_places=list(context.remarks.values()),
                target_side=("d" if context.target.kind == "opencl" else "h") if is_placed and not is_scripted else " ",
            )
        )
        added, removed = self._count_changes(before, after)
        self.passes.append(
            PassSummary(
                name=name,
                phase=outcome.phase,
                changed=bool(added or removed),
                disabled=outcome.disabled,
                ms=outcome.ms,
                added=added,
                removed=removed,
            )
        )

    def mark_portable(self, are_portable: Sequence[bool], scripts: Sequence[str]) -> None:
        rows = zip(self._stages, are_portable, scripts, strict=False)
        self._stages = [stage.replace(is_portable=is_portable, script=script) for stage, is_portable, script in rows]

    def mark_judged(self, is_right: Mapping[int, bool]) -> None:
        for at, right in is_right.items():
            self.passes[at] = self.passes[at].replace(judged="same" if right else "differs")

    def _parts(self, module: Module) -> list[int]:
        if self._header is None or self._header[0].constants is not module.constants:
            self._header = module, print_header(module)
        header = self._header[1]
        if header.text not in self._printed:
            self._printed[header.text] = self._store(header)
        return [self._printed[header.text], *map(self._function, module.functions.values())]

    def _function(self, function: Function) -> int:
        if function not in self._printed:
            listing = print_function(function)
            for line, names in list(listing.rules.items()):  # statements still bear the names from earlier passes
                listing.rules[line] = [name for name in names if name in self._rules_in_force]
                if not listing.rules[line]:
                    del listing.rules[line]
            self._printed[function] = self._store(listing)
        return self._printed[function]

    def count(self, listing: Listing) -> None:
        """Everything that the page is to show is stored and sent, generated sources too."""
        self._characters += len(listing.text)
        subject, advice = "The text of the stages and the sources takes", "Use a smaller program, unroll less"
        limits.require("trace_mb", subject, self._characters, advice)

    def _store(self, listing: Listing) -> int:
        self.count(listing)
        self._listings.append(listing)
        return len(self._listings) - 1

    def _count_changes(self, before: list[int], after: list[int]) -> tuple[int, int]:
        old, new = (
            {self._listings[part].function: self._listings[part].text for part in parts} for parts in (before, after)
        )
        added = removed = 0
        for name in old.keys() | new.keys():
            if old.get(name) != new.get(name):
                a, b = old.get(name, "").splitlines(), new.get(name, "").splitlines()
                kept = sum(
                    block.size for block in difflib.SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
                )
                added, removed = added + len(b) - kept, removed + len(a) - kept
        return added, removed
