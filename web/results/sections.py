"""A generated source, function by function."""

from __future__ import annotations

import re
from dataclasses import dataclass

MAX_SECTION_LINES = 1500

# A line that begins a function. Its group is the name.
_DEFINITIONS = {
    "opencl": re.compile(r"(?:__)?kernel\b.*?\bvoid (\w+)\("),
    "llvm": re.compile(r'define\b[^@]*@"?([^"(]+)'),
    "assembly": re.compile(r'"?([A-Za-z_][\w.]*)"?:'),
}
_PREAMBLE = ("//", ";", "__attribute__")  # such lines just above a definition belong to it


@dataclass(frozen=True)
class Section:
    name: str | None  # of the function; None for what comes before the first
    first_line: int
    lines: list[str]

    @property
    def text(self) -> str:
        return "".join(self.lines)


def sections(text: str, language: str) -> list[Section]:
    """A generated source, cut where each function begins, and again within a function that is very long."""
    lines = text.splitlines(keepends=True)
    starts: dict[int, str | None] = {0: None}
    for number, line in enumerate(lines):
        if match := _DEFINITIONS[language].match(line):
            while number and lines[number - 1].startswith(_PREAMBLE):
                number -= 1
            starts[number] = match[1]
    return [
        Section(name, start + 1, lines[start : min(start + MAX_SECTION_LINES, end)])
        for (begin, name), end in zip(starts.items(), [*list(starts)[1:], len(lines)], strict=True)
        for start in range(begin, end, MAX_SECTION_LINES)
    ]
