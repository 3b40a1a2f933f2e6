"""Decides how much of a long text is sent at once. The rest is folded, and fetched when someone opens it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from compiler.common.counts import counted
from web.results.diff.lines import DiffBlock
from web.results.diff.module import FunctionDiff
from web.results.repeats import Repetition, repetitions

MAX_OPEN_LINES = 600  # of a plain listing
MAX_OPEN_CHARACTERS = 20_000  # of the diffs in one fragment, which cost far more, since their words are compared
MAX_OPEN_ROWS = 300  # of one diff, for the browser to lay out at once
MAX_LISTED_FUNCTIONS = 60

_FEWEST_FOLDED_ROWS = 20
_NUMBERING = re.compile(r"_?\d+")


class DiffFold(NamedTuple):
    title: str
    runs: list[DiffBlock | DiffFold]


def is_long(text: str) -> bool:
    return text.count("\n") > MAX_OPEN_LINES


def open_functions(functions: Sequence[FunctionDiff]) -> set[int]:
    """The positions of those whose diffs fit, taken in order. A long one does not keep out the short ones after it."""
    chosen, room = set(), MAX_OPEN_CHARACTERS
    for position, function in enumerate(functions):
        if function.change != "unchanged" and function.length <= room:
            chosen.add(position)
            room -= function.length
    return chosen


def namesakes(functions: Sequence[FunctionDiff]) -> set[int]:
    """In a long list, the positions of those that are named like an earlier one but for their numbers."""
    if len(functions) <= MAX_LISTED_FUNCTIONS:
        return set()
    stems = [(_NUMBERING.sub("", each.name or ""), each.change) for each in functions]
    firsts = {stem: position for position, stem in reversed(list(enumerate(stems)))}
    return {position for position, stem in enumerate(stems) if functions[position].name and firsts[stem] != position}


def with_repeats_folded(runs: list[DiffBlock]) -> list[DiffBlock | DiffFold]:
    """A long diff shows the first of the layers that repeat in it, and no more rows than a page lays out quickly."""
    rows = [each for run in runs for each in ([run] if run.kind == "folded" else _one_by_one(run))]
    if len(rows) <= MAX_OPEN_ROWS:
        return list(runs)
    parts: list[DiffBlock | DiffFold] = []
    position, room = 0, MAX_OPEN_ROWS
    repeats = [each for each in repetitions(list(map(_likeness, rows))) if each.repeated >= _FEWEST_FOLDED_ROWS]
    for repeat in [*repeats, Repetition(len(rows), 0, 0)]:
        before, position = rows[position : repeat.start + repeat.period], repeat.stop
        parts += _joined(before[:room]) + _folded(before[room:], counted(len(before[room:]), "more line"))
        room = max(room - len(before), 0)
        title = f"{counted(repeat.times - 1, 'more repeat')} of the {counted(repeat.period, 'line')} before"
        parts += _folded(rows[repeat.start + repeat.period : position], title)
    return parts


def _one_by_one(run: DiffBlock) -> list[DiffBlock]:
    return [DiffBlock(run.kind, [row]) for row in run.rows]


def _likeness(run: DiffBlock) -> tuple[str, ...]:
    """Layers differ in the numbers that end their names."""
    return run.kind, *(_NUMBERING.sub("", line.text) if line else "" for line in run.rows[0])


def _joined(rows: list[DiffBlock]) -> list[DiffBlock | DiffFold]:
    groups = groupby(rows, key=lambda run: run.kind)
    return [DiffBlock(kind, [row for run in group for row in run.rows]) for kind, group in groups]


def _folded(rows: list[DiffBlock], title: str) -> list[DiffBlock | DiffFold]:
    """Opened, it shows its first rows, and folds for the rest."""
    step = MAX_OPEN_ROWS // 2
    later = [(start, rows[start : start + step]) for start in range(step, len(rows), step)]
    folds = [DiffFold(f"Lines {start + 1} to {start + len(each)} of these", _joined(each)) for start, each in later]
    return [DiffFold(title, [*_joined(rows[:step]), *folds])] if rows else []
