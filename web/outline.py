"""Arranges a report's passes for the list on the page."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from compiler.job.report import PassSummary, Report


@dataclass(frozen=True)
class Entry:
    number: int
    summary: PassSummary
    key: str  # names this pass in the next run too, where its number may differ

    @property
    def folded(self) -> bool:
        return self.number > 0 and not self.summary.changed and not self.summary.disabled


@dataclass(frozen=True)
class Phase:
    name: str
    entries: list[Entry]


@dataclass(frozen=True)
class Outline:
    phases: list[Phase]
    stopped_in: str | None  # the pass that refused the program, if it left no stage


def outline(report: Report) -> Outline:
    names = [summary.name for summary in report.passes]
    entries = []
    for number, summary in enumerate(report.passes):
        repeats = names[:number].count(summary.name)
        entries.append(Entry(number, summary, f"{summary.name}.{repeats}" if repeats else summary.name))
    phases = [Phase(name, list(group)) for name, group in groupby(entries, lambda entry: entry.summary.phase)]
    blamed = (diagnostic.pass_name for diagnostic in report.diagnostics if diagnostic.severity == "error")
    return Outline(phases, next((name for name in blamed if name and name not in names), None))
