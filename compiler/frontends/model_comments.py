"""The comments that tie a model's Relax text to the model. They are ordinary text, so they outlive any edit."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress

_NODES = re.compile(r"#\s*node:\s*(\S.*)")
_INPUT = re.compile(r'^[ \t]*# The input (".*") is called (\w+) here\.', re.MULTILINE)


def printable(text: str) -> str:
    """A model's names may hold any character, and a line break would end the comment."""
    return "".join(each if each.isprintable() else "?" for each in text)


def node_comment(nodes: Iterable[str]) -> str:
    """What follows a line's code."""
    names = [printable(node).replace(", ", ",") for node in nodes]
    listed = ", ".join(name.strip() for name in names if name.strip())
    return f"  # node: {listed}" if listed else ""


def nodes_named(line: str) -> tuple[str, ...]:
    return tuple(match[1].rstrip().split(", ")) if (match := _NODES.search(line)) else ()


def input_comment(name: str, parameter: str) -> str:
    return f"# The input {json.dumps(name)} is called {parameter} here."


def input_aliases(text: str) -> dict[str, str]:
    """Parameters, by the names that the model gave them."""
    aliases = {}
    for name, parameter in _INPUT.findall(text):
        with suppress(ValueError):
            aliases[json.loads(name)] = parameter
    return aliases
