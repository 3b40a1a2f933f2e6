"""From the bytes of a file or a paste to clean text, with every line and column where the user sees it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from compiler.common.contents import Contents
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.text import text_of, text_unless_binary
from compiler.ir.origin import NOWHERE, Origin, diagnostic_at, fault

# What web pages, chat programs and word processors put in place of the characters that were typed.
_SPACES = "\u00a0\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_CURLY = "\u2018\u2019\u201c\u201d\u201e"
_TYPOGRAPHY = str.maketrans(
    f"{_CURLY}\u2212{_SPACES}", '\'\'"""-' + " " * len(_SPACES), "\u200b\u200e\u200f\u2060\ufeff\x1a"
)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # `mod.show()` prints these
_CURLY_IN_CODE = re.compile(rf"(?>(?:(?!//)[^#{_CURLY}]|(?<=\w)\u2019(?=\w))*)([{_CURLY}])")
_MOST_RANGES = 8


def decode_text(data: Contents) -> str:
    if (text := text_unless_binary(data)) is None:
        message = "This file is not text, and is not an ONNX model or a PyTorch archive either."
        fix = "Give it TVMScript or Relay saved as UTF-8, or a model: `.onnx`, `.pt2` or a traced `.pt`."
        raise fault(NOWHERE, "unsupported", message, fix)
    return _COLOUR_CODE.sub("", text).translate(_TYPOGRAPHY)


@contextmanager
def naming_curly_quotes(data: Contents, notes: list[Diagnostic]) -> Iterator[set[int]]:
    """Tells of the quotes that `decode_text` straightens, except on the lines that are added to this set as prose."""
    text, prose = text_of(data), set[int]()
    lines = text.split("\n") if re.search(f"[{_CURLY}]", text) else []
    quotes = {number: found for number, line in enumerate(lines, 1) if (found := _CURLY_IN_CODE.match(line))}
    fix = "Type straight quotes, `\"` or `'`. A word processor or a forum changes them outside a code block."
    try:
        yield prose
    except DiagnosticError as error:
        found_at = error.diagnostic
        if found_at.code != "syntax" or found_at.line not in quotes:
            raise
        prose.update(quotes)
        message = (
            f"{found_at.message} This line has curly quotes, such as {quotes[found_at.line][1]}, read as straight."
        )
        raise DiagnosticError(found_at.replace(message=message, fix=fix)) from None
    finally:
        if numbers := [number for number in quotes if number not in prose]:
            origin = Origin.at(numbers[0], quotes[numbers[0]].end())
            message = f"Curly quotes on {line_ranges(numbers)} were read as straight ones."
            notes.append(diagnostic_at(origin, "curly-quotes", message, fix, severity="note"))


def ignored_note(ignored: set[int], text: str, what: str = "module") -> list[Diagnostic]:
    """Blank lines and comments between two ignored lines do not break their range."""
    if not ignored:
        return []
    lines = dict(enumerate(text.split("\n"), 1))
    gaps = {number for number, line in lines.items() if line.strip(" \t>.")[:1] in "#"}
    message = f"Only the {what} is used, and no Python is run. Ignored: {line_ranges(ignored, gaps)}."
    fix = f"If any of that belongs to the {what}, move it inside."
    return [Diagnostic(code="text-ignored", severity="note", message=message, fix=fix, line=min(ignored))]


def line_ranges(numbers: Iterable[int], gaps: Iterable[int] = ()) -> str:
    """`lines 1-3, 7`"""
    ranges: list[list[int]] = []
    bridged = set(gaps)
    for number in sorted(numbers):
        if ranges and bridged.issuperset(range(ranges[-1][-1] + 1, number)):
            ranges[-1][1:] = [number]
        else:
            ranges.append([number])
    listed = ", ".join("-".join(map(str, ends)) for ends in ranges[:_MOST_RANGES])
    return f"line{'' if listed.isdigit() else 's'} {listed}{' and more' if len(ranges) > _MOST_RANGES else ''}"


def origin_at(text: str, position: int) -> Origin:
    return Origin.at(text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position))
