"""From the bytes of a file to its text. Whatever reads or shows a user's file counts lines in this one text."""

from __future__ import annotations

import re

from compiler.common.contents import Contents

_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # the last has a character for every byte
_BINARY = re.compile(r"[\x00-\x08]")


def text_of(data: Contents) -> str:
    """Never fails, and ends every line with a line feed. UTF-16 and UTF-32 are known by their byte order marks."""
    from bs4 import UnicodeDammit  # only now, since it brings a whole HTML parser

    text = (UnicodeDammit(data[:], user_encodings=_ENCODINGS).unicode_markup or "") if data else ""
    return re.sub(r"\r{1,2}\n|\r", "\n", text)  # a file that was converted twice has two carriage returns


def text_unless_binary(data: Contents) -> str | None:
    """A model's file is told by its first bytes, and is not decoded any further."""
    starts = (data[:4096], data[:4098])  # one of them ends between two characters
    if all(_BINARY.search(text_of(start)) for start in starts) or _BINARY.search(text := text_of(data)):
        return None
    return text
