"""From the bytes of a file or a paste to clean text, with every line and column where the user sees it."""

from __future__ import annotations

import codecs
import re

from compiler.job.diagnostic import Diagnostic, DiagnosticError

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
# What web pages, chat programs and word processors put in place of the characters that were typed.
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u2007\u2018\u2019\u201c\u201d\u2212", "   ''\"\"-", "\u200b\ufeff\x1a")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")  # `mod.show()` prints these
_FENCE = re.compile(r"^[ \t]*(```|~~~).*$", re.MULTILINE)


def decode_text(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # most likely an accent in a comment, saved on Windows
    text = _COLOUR_CODE.sub("", text).translate(_TYPOGRAPHY)
    if re.search(r"[\x00-\x08]", text):
        raise DiagnosticError(
            Diagnostic(
                code="unsupported",
                message="This file is not text, and is not an ONNX model or a PyTorch archive either.",
                fix="Give it TVMScript or Relay saved as UTF-8, or a model: `.onnx`, `.pt2` or a traced `.pt`.",
            )
        )
    return _FENCE.sub("", re.sub(r"\r+\n|\r", "\n", text))
