"""From the bytes of a file to its text. Whatever reads or shows a user's file counts lines in this one text."""

from __future__ import annotations

import codecs
import re

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_BINARY = re.compile(r"[\x00-\x08]")
_WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", errors="replace") for byte in range(0x80, 0x100)}


def text_of(data: bytes) -> str:
    """Never fails, and ends every line with a line feed. A byte that is not UTF-8 is taken as saved on Windows."""
    if encoding := next((name for mark, name in _MARKS if data.startswith(mark)), None):
        text = data.decode(encoding, errors="replace")
    else:
        text = data.decode("utf-8-sig", errors="surrogateescape").translate(_WINDOWS)
    return re.sub(r"\r{1,2}\n|\r", "\n", text)  # a file that was converted twice has two carriage returns


def text_unless_binary(data: bytes) -> str | None:
    """A model's file is told by its first bytes, and is not decoded any further."""
    if _BINARY.search(text_of(data[:4096])) or _BINARY.search(text := text_of(data)):
        return None
    return text
