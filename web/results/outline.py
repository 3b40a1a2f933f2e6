"""Arranges a report's passes for the list on the page."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from compiler.results.report import PassSummary, Report


@dataclass(frozen=True)
class PassEntry:
    number: int
    summary: PassSummary
    key: str  # names this pass in the next run too, where its number may differ
    stopped: bool  # the compilation ended with an error in this pass

    @property
    def folded(self) -> bool:
        return not (self.number == 0 or self.summary.changed or self.summary.disabled or self.stopped)


def entries(report: Report) -> list[PassEntry]:
    names = [summary.name for summary in report.passes]
    blamed = {diagnostic.pass_name for diagnostic in report.diagnostics if diagnostic.severity == "error"}
    found = []
    for number, summary in enumerate(report.passes):
        repeats = names[:number].count(summary.name)
        key = f"{summary.name}.{repeats}" if repeats else summary.name
        found.append(PassEntry(number, summary, key, stopped=number == len(names) - 1 and summary.name in blamed))
    return found


def phases(report: Report) -> list[tuple[str, list[PassEntry]]]:
    return [(name, list(group)) for name, group in groupby(entries(report), lambda entry: entry.summary.phase)]
