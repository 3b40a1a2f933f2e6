"""Matches the lines of two texts, for a diff and for the counts beside it."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher

_MOST_MATCHED_EXACTLY = 400  # lines


def match_lines(old: Sequence[str], new: Sequence[str]) -> SequenceMatcher[str]:
    """In a long text, no match starts from a line that keeps recurring. Trying each pair of those takes cubic time."""
    return SequenceMatcher(None, old, new, autojunk=len(new) > _MOST_MATCHED_EXACTLY)
