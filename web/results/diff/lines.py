"""The diff of two texts, as runs of highlighted lines that a template can lay out either way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from markupsafe import Markup

from compiler.common.lines import match_lines
from web.results import highlight
from web.results.diff.words import changed_words, pair_lines
from web.results.follow.notes import LineNote

CONTEXT = 3  # unchanged lines kept on show beside a change
SHORTEST_FOLD = 4  # folding fewer lines than this saves nothing


@dataclass(frozen=True)
class DiffLine:
    number: int  # within its function, from 1
    text: str
    html: Markup
    note: LineNote
    reindented: bool = False  # nothing else about it changed


Row = tuple[DiffLine | None, DiffLine | None]  # before and after


@dataclass(frozen=True)
class DiffBlock:
    kind: Literal["same", "folded", "changed"]
    rows: list[Row]


def diff_lines(
    before: str,
    after: str,
    language: str = "script",
    old_notes: Sequence[LineNote] = (),
    new_notes: Sequence[LineNote] = (),
) -> list[DiffBlock]:
    old, new = _Text(before, language, old_notes), _Text(after, language, new_notes)
    opcodes = match_lines(old.lines, new.lines).get_opcodes()
    runs: list[DiffBlock] = []
    for index, (tag, old_start, old_end, new_start, new_end) in enumerate(opcodes):
        old_range, new_range = range(old_start, old_end), range(new_start, new_end)
        if tag == "equal":
            rows = list(_side_by_side(old, old_range, new, new_range))
            runs.extend(_fold(rows, follows_change=index > 0, precedes_change=index < len(opcodes) - 1))
        else:
            runs.append(DiffBlock("changed", list(_changed_rows(old, old_range, new, new_range))))
    return runs


class _Text:
    """One side of a diff. It is lexed whole, since a line alone may be the middle of a string."""

    def __init__(self, text: str, language: str, notes: Sequence[LineNote]) -> None:
        self.notes = notes
        self.tokens = highlight.tokenize(text, language)
        self.lines = ["".join(word for _, word in tokens) for tokens in self.tokens]

    def line(self, index: int, marks: Sequence[highlight.Span] = (), reindented: bool = False) -> DiffLine:
        note = self.notes[index] if index < len(self.notes) else LineNote()
        return DiffLine(index + 1, self.lines[index], highlight.render(self.tokens[index], marks), note, reindented)


def _side_by_side(old: _Text, old_range: range, new: _Text, new_range: range) -> Iterator[Row]:
    return zip_longest(map(old.line, old_range), map(new.line, new_range))


def _changed_rows(old: _Text, old_range: range, new: _Text, new_range: range) -> Iterator[Row]:
    """Puts each line beside its other version, where it has one, and marks the words that differ."""
    next_old, next_new = old_range.start, new_range.start
    for left, right in pair_lines([old.lines[i] for i in old_range], [new.lines[i] for i in new_range]):
        old_index, new_index = old_range[left], new_range[right]
        yield from _side_by_side(old, range(next_old, old_index), new, range(next_new, new_index))
        removed, added = changed_words(old.lines[old_index], new.lines[new_index])
        reindented = old.lines[old_index].strip() == new.lines[new_index].strip()
        yield old.line(old_index, removed, reindented), new.line(new_index, added, reindented)
        next_old, next_new = old_index + 1, new_index + 1
    yield from _side_by_side(old, range(next_old, old_range.stop), new, range(next_new, new_range.stop))


def _fold(rows: list[Row], *, follows_change: bool, precedes_change: bool) -> list[DiffBlock]:
    start = CONTEXT if follows_change else 0
    end = len(rows) - CONTEXT if precedes_change else len(rows)
    if end - start < SHORTEST_FOLD:
        return [DiffBlock("same", rows)]
    runs = [DiffBlock("same", rows[:start]), DiffBlock("folded", rows[start:end]), DiffBlock("same", rows[end:])]
    return [run for run in runs if run.rows]
