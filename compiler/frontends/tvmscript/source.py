"""A parsed text, and where its pieces stand."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings

from compiler.frontends.model_comments import nodes_named
from compiler.ir.origin import Origin, Span, fault


class Source:
    def __init__(self, text: str) -> None:
        dedented = textwrap.dedent(text)  # code copied out of a test or a class comes indented
        self._lines = dedented.split("\n")
        self._nodes = [nodes_named(line) for line in self._lines]
        pairs = zip(text.split("\n"), self._lines, strict=True)
        self._margin = next((len(old) - len(new) for old, new in pairs if new), 0)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(dedented)
        except SyntaxError as error:
            line, column = min(error.lineno or 1, len(self._lines)), max(error.offset or 1, 1) + self._margin
            raise fault(
                Origin((Span(line, column, line, column + 1),)),
                "syntax",
                f"This cannot be read as Python syntax: {error.msg}.",
                _syntax_fix(error),
            ) from None

    def origin(self, node: ast.AST) -> Origin:
        """A compound statement's origin is its first line alone."""
        assert isinstance(node, ast.expr | ast.stmt | ast.arg | ast.keyword)
        line, end_line = node.lineno, node.end_lineno or node.lineno
        end = self._column(end_line, node.end_col_offset or 0)
        if isinstance(node, ast.stmt) and hasattr(node, "body"):
            end_line, end = line, self._margin + len(self._lines[line - 1].rstrip()) + 1
        span = Span(line, self._column(line, node.col_offset), end_line, end)
        return Origin((span,), self._nodes[line - 1] or self._nodes[end_line - 1])

    def _column(self, line: int, byte_offset: int) -> int:
        text = self._lines[line - 1]
        characters = byte_offset if text.isascii() else len(text.encode()[:byte_offset].decode(errors="ignore"))
        return self._margin + characters + 1


def _syntax_fix(error: SyntaxError) -> str:
    if isinstance(error, IndentationError):
        return "Indent each suite by the same number of spaces, and do not mix tabs with spaces."
    if re.match(r"\s*(>>>|\.\.\.|In \[)", error.text or ""):
        return "Remove the interpreter's prompts from the start of each line."
    return "TVMScript is Python syntax: check the brackets, quotes and colons on this line and the one before it."
