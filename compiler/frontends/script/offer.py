"""Tells a text that only running it would explain, and offers to run it."""

from __future__ import annotations

import ast
import re

from compiler.common.contents import Contents
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.limits import allowed, source_size
from compiler.common.text import text_unless_binary
from compiler.frontends.dump.paste import is_dump
from compiler.frontends.pasted_python import find_python
from compiler.frontends.relay.paste import DEFINITION
from compiler.frontends.text import decode_text
from compiler.frontends.tvmscript.source import TVMSCRIPT

USES_TVM = re.compile(r"(?m)^\W*+(import|from) tvm\b")

_OF_READING = ("syntax", "unsupported", "undefined-name")  # any other fault is one that running would not mend
_FIX = "Use `--script`, which executes it in a sandbox. Or record it where it runs, with `lowerlab capture`."


def with_offer(fault: Diagnostic, program: Contents) -> list[Diagnostic]:
    """Where the script has no TVMScript at all, what the reader made of it would only mislead."""
    if fault.code not in _OF_READING or not _is_script(program):
        return [fault]
    offer = Diagnostic(code="needs-script", message="", fix=_FIX, fix_options={"script": True}, pass_name="Parse")
    if not TVMSCRIPT.search(decode_text(program)):
        return [offer.replace(message="This script builds its program in Python, so only running it would show that.")]
    message = "This is a whole script. lowerlab only read it, and TVM may understand what lowerlab does not."
    return [fault, offer.replace(severity="note", message=message)]


def _is_script(program: Contents) -> bool:
    """It imports TVM, and calls something. One with Relay or a dump in it is for a TVM that is no longer to be had."""
    if text_unless_binary(program) is None or source_size(program) > allowed("source_kb"):
        return False
    try:
        text = decode_text(program)
        if is_dump(text) or DEFINITION.search(text):
            return False
        statements = find_python(text, USES_TVM).tree.body if USES_TVM.search(text) else []
    except (DiagnosticError, RecursionError):
        return False
    outside = (each for each in statements if not isinstance(each, ast.FunctionDef | ast.ClassDef))
    return any(isinstance(node, ast.Call) for statement in outside for node in ast.walk(statement))
