"""A generated source, function by function."""

from __future__ import annotations

from dataclasses import dataclass

from compiler.results.report import Report
from compiler.results.trace import Trace

MAX_SECTION_LINES = 1500


@dataclass(frozen=True)
class Section:
    name: str | None  # of the function; None for what comes before the first
    first_line: int
    lines: list[str]

    @property
    def text(self) -> str:
        return "".join(self.lines)


def sections(trace: Trace | None, report: Report, language: str) -> list[Section]:
    """A generated source, cut where each function begins, and again within a function that is very long."""
    lines = getattr(report.sources, language).splitlines(keepends=True)
    starts = {0: None} | {each.line: each.name for each in (trace.functions_in(language) if trace else [])}
    return [
        Section(name, start + 1, lines[start : min(start + MAX_SECTION_LINES, end)])
        for (begin, name), end in zip(starts.items(), [*list(starts)[1:], len(lines)], strict=True)
        for start in range(begin, end, MAX_SECTION_LINES)
    ]
