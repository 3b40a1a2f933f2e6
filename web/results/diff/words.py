"""Which removed line became which added line, and which of its words changed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, product

from web.results.highlight import Span

WORD = re.compile(r"\w+|\s+|[^\w\s]")
HEAD = re.compile(r"[\w.]*")  # what a statement begins with: `for`, `T.func_attr`, or the buffer that it writes
SAME_HEAD = 0.25  # counts as much as sharing this part of the text
ALIKE = 0.4  # lines less alike than this are not versions of one another
MAX_COMPARISONS = 10_000  # pairing is quadratic; past this, lines go unpaired and so unmarked
MAX_WORDS = 2_000  # and so is matching the words of one line

Pair = tuple[int, int]


def pair_lines(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    """Indexes of lines that are versions of one another, rising on both sides.

    Lowering indents and dedents whole bodies, so lines that differ only in indentation are paired first.
    """
    matcher = SequenceMatcher(None, [line.strip() for line in old], [line.strip() for line in new], autojunk=False)
    pairs: list[Pair] = []
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            pairs.extend(zip(range(old_start, old_end), range(new_start, new_end), strict=True))
        elif tag == "replace":
            found = _pair_alike(old[old_start:old_end], new[new_start:new_end])
            pairs.extend((old_start + left, new_start + right) for left, right in found)
    return pairs


def changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """The columns that differ, on each side. Indentation is left unmarked."""
    old_words, new_words = WORD.findall(old.lstrip()), WORD.findall(new.lstrip())
    if max(len(old_words), len(new_words)) > MAX_WORDS:
        return [], []
    removed: list[Span] = []
    added: list[Span] = []
    matcher = SequenceMatcher(None, old_words, new_words, autojunk=False)
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            removed.append((old_start, old_end))
            added.append((new_start, new_end))
    return _columns(old, old_words, removed), _columns(new, new_words, added)


def _pair_alike(old: Sequence[str], new: Sequence[str]) -> list[Pair]:
    """Takes the most alike pairs first, and skips any that would cross one already taken."""
    if len(old) * len(new) > MAX_COMPARISONS:
        return []
    old_words, new_words = [_weighted_words(line) for line in old], [_weighted_words(line) for line in new]
    old_heads, new_heads = ([HEAD.findall(line.lstrip())[0] for line in lines] for lines in (old, new))
    likeness = {
        (left, right): _shared(old_words[left], new_words[right]) + SAME_HEAD * (old_heads[left] == new_heads[right])
        for left, right in product(range(len(old)), range(len(new)))
    }
    pairs: list[Pair] = []
    for left, right in sorted(likeness, key=lambda pair: -likeness[pair]):
        if likeness[left, right] < ALIKE:
            break
        if all((left - taken_left) * (right - taken_right) > 0 for taken_left, taken_right in pairs):
            pairs.append((left, right))
    return sorted(pairs)


def _weighted_words(line: str) -> Counter[str]:
    """How many characters each word of the line accounts for, so that a name outweighs a comma."""
    weights: Counter[str] = Counter()
    for word in WORD.findall(line):
        weights[word] += len(word.strip())
    return weights


def _shared(old: Counter[str], new: Counter[str]) -> float:
    return 2 * (old & new).total() / max(old.total() + new.total(), 1)


def _columns(line: str, words: Sequence[str], changed: Sequence[Span]) -> list[Span]:
    """Turns ranges of words into ranges of columns, joining those that only spaces keep apart."""
    starts = list(accumulate(map(len, words), initial=len(line) - len(line.lstrip())))
    spans: list[Span] = []
    for first, last in changed:
        start, end = starts[first], starts[last]
        if start == end:
            continue
        if spans and not line[spans[-1][1] : start].strip():
            start = spans.pop()[0]
        spans.append((start, end))
    return spans
