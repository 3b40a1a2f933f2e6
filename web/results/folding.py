"""Decides how much of a long text is sent at once. The rest is folded, and fetched when someone opens it."""

from __future__ import annotations

from collections.abc import Sequence

from web.results.diff.module import FunctionDiff

MAX_OPEN_LINES = 600  # of a plain listing
MAX_OPEN_CHARACTERS = 20_000  # of the diffs in one fragment, which cost far more, since their words are compared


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
