"""Refuses deep nesting before any reader, pass or printer recurses into it."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from compiler.common import limits
from compiler.common.diagnostic import DiagnosticError, encodable
from compiler.frontends.text import origin_at
from compiler.ir.graph import GraphType, leaf_types
from compiler.ir.origin import Origin, fault, over_limit

Node = TypeVar("Node")

MAX_TUPLE_LEAVES = 4096
ADVICE = "Break long expressions up with named values"
_HALF_A_CHARACTER = re.compile(r"\\(?:u|U0000)[dD][89a-fA-F]")
_BRACKET = re.compile(r'"(?:\\.|[^"\\\n])*"|#.*|[][(){}]')


def check_depth(root: Node, children: Callable[[Node], Iterable[Node]], origin: Callable[[Node], Origin]) -> None:
    level, depth, culprit = [root], 0, root
    while level := [child for node in level for child in children(node)]:
        depth += 1
        if depth <= limits.allowed("nesting_depth") + 1:
            culprit = level[0]
    if depth > limits.allowed("nesting_depth"):
        raise over_limit(origin(culprit), "nesting_depth", "The text here nests to a depth of", depth, ADVICE)


def check_tuple(whole: GraphType, origin: Origin) -> None:
    if len(leaf_types(whole)) > MAX_TUPLE_LEAVES:
        message = f"A tuple is limited to {MAX_TUPLE_LEAVES:,} values, nested ones included."
        raise fault(origin, "limit-exceeded", message, "Use fewer, larger tensors.")


def check_brackets(text: str) -> None:
    """For a parser that is not ours, and whose recursion nothing else would stop."""
    depth = deepest = position = 0
    for match in _BRACKET.finditer(text):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if depth > deepest:
            deepest, position = depth, match.start()
    if deepest > limits.allowed("nesting_depth"):
        origin = origin_at(text, position)
        raise over_limit(origin, "nesting_depth", "The brackets here nest to a depth of", deepest, "Flatten them")


def parse_python(text: str) -> ast.Module:
    """`ast.parse`, except that a text too deep for us, or for Python's own parser, gets a diagnostic."""
    try:
        tree = ast.parse(text)
    except (RecursionError, MemoryError):  # the second is how the parser says that its own stack is full
        lines = text.split("\n")
        raise _too_deep_for_python(lines.index(max(lines, key=len)) + 1, "thousands of operators") from None
    except SyntaxError as error:
        if error.msg in ("too many nested parentheses", "too many levels of indentation"):
            what = "over 200 brackets" if "parentheses" in error.msg else "over 100 indented suites"
            raise _too_deep_for_python(error.lineno or 1, what) from None
        raise
    check_depth(tree, _parts, lambda node: Origin.at(getattr(node, "lineno", 1)))
    for node in ast.walk(tree) if _HALF_A_CHARACTER.search(text) else ():
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = encodable(node.value)
    return tree


def _parts(node: Any) -> Iterable[Any]:
    for child in ast.iter_child_nodes(node):
        yield from [child] if hasattr(child, "lineno") else _parts(child)


def _too_deep_for_python(line: int, what: str) -> DiagnosticError:
    message = f"The text nests too deeply: {what} inside one another pass the nesting depth limit of Python's syntax."
    return fault(Origin.at(line), "limit-exceeded", message, f"{ADVICE}.")
