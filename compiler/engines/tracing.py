"""Gathers a job's trace and report as the job goes, so that a fault loses nothing that came before it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from compiler.common import limits
from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic
from compiler.common.lines import match_lines
from compiler.common.side import Side
from compiler.engines.engine import Stage
from compiler.ir.module import Function, Module
from compiler.ir.printer.module import print_function, print_header
from compiler.job.script import traced_to_script
from compiler.results.report import Check, Guilty, Model, PassSummary, Report
from compiler.results.trace import GeneratedSource, Launch, Listing, ScheduleStep, Trace, TracedStage


class Progress:
    """Is told how a compilation goes. This one does nothing with it."""

    def began(self, step: str) -> None:
        """A pass or a code generator is about to run."""

    def imported(self, model: Model) -> None:
        """An uploaded model has become text."""

    def constants(self, arrays: dict[str, Array]) -> None:
        """What a model's text needs beside it. A second call brings what the texts of the stages need."""

    def staged(self, trace: Trace, report: Report) -> None:
        """A stage has been added. Both hold all that there is so far."""

    def traced(self, trace: Trace, report: Report) -> None:
        """The passes and the sources can be shown. The reference has yet to run."""

    def shrank(self, statements: int) -> None:
        """A smaller program with the same fault has been found."""


class Tracer:
    """It is an engine's `Log`. A function that a pass leaves alone is printed and stored only once."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.step = "Parse"
        self.notes: list[Diagnostic] = []
        self.stages: list[Stage] = []
        self._report, self._trace = Report(), Trace(source_functions={})
        self._passes: list[PassSummary] = []
        self._traced: list[TracedStage] = []
        self._listings: list[Listing] = []
        self._positions: dict[Function | str, int] = {}  # in `_listings`
        self._characters = 0
        self._header: tuple[Module, Listing] | None = None

    def report(self) -> Report:
        diagnostics = [traced_to_script(each, self._report.script_options) for each in self.notes]
        return self._report.replace(diagnostics=diagnostics, passes=list(self._passes))

    def trace(self) -> Trace:
        return self._trace.replace(listings=self._listings, stages=self._traced)

    def set_in_report(self, **fields: Any) -> None:
        self._report = self._report.replace(**fields)

    def set_in_trace(self, **fields: Any) -> None:
        self._trace = self._trace.replace(**fields)

    def set_timings(self, **fields: float) -> None:
        self.set_in_report(timings=self._report.timings.replace(**fields))

    def begin(self, step: str) -> None:
        self.step = step
        self.progress.began(step)

    def set_target(self, side: Side) -> None:
        self.set_in_report(target=side, profile=self._report.profile if side is Side.DEVICE else "")

    def add_source(self, language: str, source: GeneratedSource) -> None:
        self._count(source.text)
        self.set_in_report(sources=self._report.sources.replace(**{language: source.text}))
        self.set_in_trace(
            source_origins=self._trace.source_origins | {language: source.origins},
            source_functions=(self._trace.source_functions or {}) | {language: source.functions},
        )

    def add_stage(self, stage: Stage) -> None:
        parts = self._parts(stage)
        steps = [
            ScheduleStep(
                function=step.after.name,
                primitive=step.primitive,
                call=step.call,
                line=step.line,
                pane=stage.steps_pane,
                before=self._function(step.before, stage),
                after=self._function(step.after, stage),
            )
            for step in stage.steps
        ]
        added, removed = self._count_changes(self._traced[-1].parts, parts) if self._traced else (0, 0)
        self._passes.append(
            PassSummary(
                name=stage.name,
                phase=stage.phase,
                changed=bool(added or removed) or not self.stages,
                disabled=stage.disabled,
                ms=stage.ms,
                added=added,
                removed=removed,
            )
        )
        self._traced.append(
            TracedStage(
                name=stage.name,
                phase=stage.phase,
                lesson=stage.lesson,
                mark=stage.mark,
                is_fixed=stage.is_fixed,
                declarations=stage.declarations,
                script=stage.script,
                parts=parts,
                rules=list(stage.rules),
                steps=steps,
                remarks=list(stage.remarks),
                remark_places=list(stage.remarks.values()),
                target_side=stage.target_side,
            )
        )
        self.stages.append(stage)
        if stage.memory or stage.lifetimes:
            self.set_in_report(memory=list(stage.memory), lifetimes=stage.lifetimes)
        self.progress.staged(self.trace(), self.report())

    def mark_launches(self, by_function: Mapping[str, list[Launch]]) -> None:
        for part in self._traced[-1].parts:
            if launches := by_function.get(self._listings[part].function or ""):
                self._listings[part] = self._listings[part].replace(launches=launches)

    def mark_portable(self, are_portable: Sequence[bool]) -> None:
        self._traced = [stage.replace(is_portable=each) for stage, each in zip(self._traced, are_portable, strict=True)]

    def mark_judged(self, is_right: Mapping[int, bool], first_wrong: str | None, guilty: Guilty) -> None:
        if guilty.stage is not None:
            self._traced[guilty.stage] = self._traced[guilty.stage].replace(feeding=guilty.lines)
        self.set_in_report(check=Check(first_wrong_pass=first_wrong))
        for at, right in is_right.items():
            self._passes[at] = self._passes[at].replace(judged="same" if right else "differs")

    def _parts(self, stage: Stage) -> list[int]:
        if stage.text is not None or (module := stage.module) is None:
            return list(map(self._text, stage.text or ()))
        if self._header is None or self._header[0].constants is not module.constants:
            self._header = module, print_header(module)
        return [self._text(self._header[1]), *(self._function(each, stage) for each in module.functions.values())]

    def _text(self, listing: Listing) -> int:
        if listing.text not in self._positions:
            self._positions[listing.text] = self._store(listing)
        return self._positions[listing.text]

    def _function(self, function: Function, stage: Stage) -> int:
        if function not in self._positions:
            listing, fired = print_function(function), {rule.name for rule in stage.rules}
            # Statements still bear the names of the rules that changed them in earlier passes.
            rules = {line: [name for name in names if name in fired] for line, names in listing.rules.items()}
            listing = listing.replace(rules={line: names for line, names in rules.items() if names})
            self._positions[function] = self._store(listing)
        return self._positions[function]

    def _store(self, listing: Listing) -> int:
        self._count(listing.text)
        self._listings.append(listing)
        return len(self._listings) - 1

    def _count(self, text: str) -> None:
        """Everything that the page is to show is stored and sent, generated sources too."""
        self._characters += len(text)
        subject, advice = "The text of the stages and the sources takes", "Use a smaller program, unroll less"
        limits.require("trace_mb", subject, self._characters, advice)

    def _count_changes(self, before: list[int], after: list[int]) -> tuple[int, int]:
        old, new = (
            {self._listings[part].function: self._listings[part].text for part in parts} for parts in (before, after)
        )
        added = removed = 0
        for name in old.keys() | new.keys():
            if old.get(name) != new.get(name):
                a, b = old.get(name, "").splitlines(), new.get(name, "").splitlines()
                kept = sum(block.size for block in match_lines(a, b).get_matching_blocks())
                added, removed = added + len(b) - kept, removed + len(a) - kept
        return added, removed
