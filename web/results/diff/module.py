"""Compares two stages function by function, so that a function that moves or stays the same makes no noise."""

from __future__ import annotations

import difflib
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from compiler.results.trace import Listing, Trace
from web.results.diff.lines import DiffBlock, diff_lines
from web.results.follow import why
from web.results.follow.notes import LineNote, StageNotes

Key = tuple[str | None, int]  # a function's name, or None for text between functions, and which one of that name
Item = TypeVar("Item")

_NOTHING = Listing(text="", origins=[])


@dataclass(frozen=True)
class FunctionDiff:
    name: str | None
    listing: int  # its newest text, as an index into Trace.listings; between two jobs, its position
    before: str
    after: str
    notes_before: Sequence[LineNote] = ()
    notes_after: Sequence[LineNote] = ()
    explain: Callable[[], tuple[list[LineNote], list[LineNote]]] | None = None  # the same notes, with reasons

    @property
    def change(self) -> Literal["unchanged", "added", "removed", "changed"]:
        if self.before == self.after:
            return "unchanged"
        if not self.before:
            return "added"
        return "changed" if self.after else "removed"

    @property
    def length(self) -> int:
        """The characters that its diff has to compare."""
        return len(self.before) + len(self.after)

    def runs(self, language: str = "script") -> list[DiffBlock]:
        """Without the indentation that the module's class adds to every line: width is scarce on a projector."""
        notes = self.explain() if self.explain else (self.notes_before, self.notes_after)
        return diff_lines(textwrap.dedent(self.before), textwrap.dedent(self.after), language, *notes)


def compare_stages(trace: Trace, number: int) -> list[FunctionDiff]:
    """What pass `number` did, in the order printed. A removed function keeps its old place."""
    previous, stage = max(number - 1, 0), trace.stages[number]
    old, new = stage_parts(trace, previous), stage_parts(trace, number)
    old_notes, new_notes = StageNotes(trace, previous), StageNotes(trace, number)

    def compare(key: Key) -> FunctionDiff:
        before, after = (trace.listings[parts[key]] if key in parts else _NOTHING for parts in (old, new))
        first, second = old_notes.of(before), new_notes.of(after)

        def explain() -> tuple[list[LineNote], list[LineNote]]:
            return why.explain_removed(stage, before, first), why.explain_added(trace, stage, after, second)

        return FunctionDiff(
            key[0], new[key] if key in new else old[key], before.text, after.text, first, second, explain
        )

    return list(map(compare, with_removed(list(old), list(new))))


def with_removed(old: list[Item], new: list[Item]) -> list[Item]:
    """`new`, with each item that only `old` has in its old place."""
    order, place, kept = list(new), 0, set(new)
    for item in old:
        if item in kept:
            place = order.index(item) + 1
        else:
            order.insert(place, item)
            place += 1
    return order


def compare_step(trace: Trace, number: int, index: int) -> list[FunctionDiff]:
    """What one schedule primitive of pass `number` did."""
    step = trace.stages[number].steps[index]
    before, after, notes = trace.listings[step.before], trace.listings[step.after], StageNotes(trace, number)
    return [FunctionDiff(step.function, step.after, before.text, after.text, notes.of(before), notes.of(after))]


def unified_text(trace: Trace, number: int) -> str:
    """What pass `number` did, as `diff -u` would print it. Nothing comes before stage 0, so its diff is empty."""
    previous = max(number - 1, 0)
    before, after = (trace.body(stage).splitlines(keepends=True) for stage in (previous, number))
    return "".join(difflib.unified_diff(before, after, trace.stages[previous].name, trace.stages[number].name))


def stage_parts(trace: Trace, number: int) -> dict[Key, int]:
    seen: Counter[str | None] = Counter()
    parts: dict[Key, int] = {}
    for index in trace.stages[number].parts:
        name = trace.listings[index].function
        parts[name, seen[name]] = index
        seen[name] += 1
    return parts
