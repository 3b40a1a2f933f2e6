"""The edits of a lesson's `diff` blocks, which name their place by its text and ignore its indentation."""

from __future__ import annotations

import re
import textwrap

from web.lessons.lesson import LessonError


def apply_edits(text: str, diff: str, first_line: int) -> str:
    """Blank lines separate the edits."""
    for edit in re.finditer(r"(?:.*\S.*\n?)+", diff):
        text = _apply(text, edit[0].splitlines(), first_line + diff.count("\n", 0, edit.start()))
    return text


def _apply(text: str, lines: list[str], first_line: int) -> str:
    for number, line in enumerate(lines, first_line):
        if line[0] not in "+- ":
            raise LessonError(number, "Start each line of a diff with `-`, `+` or a space.")
    old = [line[1:].strip() for line in lines if line[0] != "+"]
    new = textwrap.dedent("\n".join(line[1:] for line in lines if line[0] != "-"))
    if not any(old):
        raise LessonError(first_line, "This edit has no place. Give the line before it too, after a space.")

    def indented(found: re.Match[str]) -> str:
        before = text[: found.start()].rpartition("\n")[2]
        return new.replace("\n", "\n" + before.removesuffix(before.lstrip()))

    edited, count = re.subn(r"[ \t]*\n[ \t]*".join(map(re.escape, old)), indented, text)
    if not count:
        raise LessonError(first_line, f"The text to edit has no `{' '.join(old)}`. Copy it from there exactly.")
    return edited
