"""Cuts a paste at its Markdown fences and its prompts. Every line remembers where the user sees it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from compiler.frontends.text import origin_at
from compiler.ir.origin import fault

_FENCE = re.compile(r"\s*(```|~~~)")
LONG_STRING = re.compile(r"(\"\"\"|''')([\s\S]*?)\1")
_NO_CODE = re.compile(r"\s*($|#|//|```|~~~|import |from \S+ import |v0\.0\.\d)")
_QUOTATION = re.compile(r" *>( |$)")
_PROMPT = re.compile(r"\s*(>>>|In ?\[[\d *]*\]:)( |$)")
_CONTINUATION = re.compile(r"\s*\.\.\.+:?( |$)")
_RESULT = re.compile(r"\s*Out ?\[\d+\]:( |$)")


class Line(NamedTuple):
    number: int
    text: str
    shift: int = 0  # added to a column of `text`, this gives the user's column

    def without(self, count: int) -> Line:
        return Line(self.number, self.text[count:], self.shift + count)


@dataclass
class Piece:
    """Text between two fences, or what was typed at prompts, or what was printed in answer."""

    lines: list[Line] = field(default_factory=list)
    is_typed: bool = False
    is_output: bool = False

    def holds(self, mark: re.Pattern[str]) -> bool:
        return bool(mark.search("\n".join(line.text for line in self.lines)))


class Excerpt(NamedTuple):
    text: str  # with blanks before it, so that lines and columns stay
    lines: range


def excerpt_of(text: str, start: int, end: int) -> Excerpt:
    first, column = text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start)
    kept = "\n" * (first - 1) + " " * (column - 1) + text[start:end]
    return Excerpt(kept, range(kept.count("\n", 0, len(kept) - len(kept.lstrip())) + 1, kept.rstrip().count("\n") + 2))


def quoted(text: str, mark: re.Pattern[str]) -> Excerpt | None:
    """The strings of a script that hold `mark`, if nothing else does."""
    if not LONG_STRING.search(text) or mark.search(LONG_STRING.sub("", text := unframed(text, mark))):
        return None
    strings = [string for string in LONG_STRING.finditer(text) if mark.search(string[2])]
    if len(strings) > 1:
        first, second = (origin_at(text, string.start()) for string in strings[:2])
        message, fix = "This string holds a second module, and only one can be compiled.", "Delete one of them."
        raise fault(second, "syntax", message, fix, [(first, "This is the first.")])
    return excerpt_of(text, *strings[0].span(2)) if strings else None


def shown_lines(text: str) -> set[int]:
    """The numbers of those that are more than a comment, an import or a fence."""
    return {line.number for piece in cut(text) for line in piece.lines if not _NO_CODE.match(line.text)}


def numbered(text: str) -> list[Line]:
    return [Line(number, line) for number, line in enumerate(text.split("\n"), 1)]


def joined(lines: Iterable[Line], keep_columns: bool = False) -> str:
    """A text in which each line has its own number."""
    texts = {line.number: " " * line.shift * keep_columns + line.text for line in lines}
    return "\n".join(texts.get(number, "") for number in range(1, max(texts, default=0) + 1))


def has_prompts(text: str) -> bool:
    return any(map(_PROMPT.match, text.split("\n")))


def cut(text: str) -> list[Piece]:
    pieces = [Piece()]
    for line in _unquoted(numbered(text)):
        last = pieces[-1]
        if _FENCE.match(line.text):
            pieces.append(Piece())
        elif prompt := _PROMPT.match(line.text) or (last.is_typed and _CONTINUATION.match(line.text)):
            if not last.is_typed:
                pieces.append(Piece(is_typed=True))
            pieces[-1].lines.append(line.without(prompt.end()))
        elif result := _RESULT.match(line.text):
            pieces.append(Piece([line.without(result.end())], is_output=True))
        elif last.is_typed and line.text.strip():
            pieces.append(Piece([line], is_output=True))
        else:
            last.lines.append(line)
    return [piece for piece in pieces if piece.lines]


def unframed(text: str, mark: re.Pattern[str]) -> str:
    """With blanks for fences and prompts, and for output that only repeats a program typed with this mark."""
    pieces = cut(text)
    if any(piece.is_typed and piece.holds(mark) for piece in pieces):
        pieces = [piece for piece in pieces if not (piece.is_output and piece.holds(mark))]
    return joined((line for piece in pieces for line in piece.lines), keep_columns=True)


def _unquoted(lines: list[Line]) -> Iterator[Line]:
    """A lone line that starts with `>` is no quotation: it closes ONNX's header, or goes on with a comparison."""
    quotes = [None, *(_QUOTATION.match(line.text) for line in lines), None]
    for line, before, quote, after in zip(lines, quotes, quotes[1:], quotes[2:], strict=False):
        yield line.without(quote.end()) if quote and (before or after) else line
