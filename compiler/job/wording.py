"""Puts the options that a text names into the terms of a front door.

In a diagnostic, a code span that starts with two dashes names an option and perhaps a value, as in `--host llvm`. That
is the command's spelling, and the one that reports store.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from compiler.common.diagnostic import Diagnostic
from compiler.job.options import Options

Wording = Callable[[str, str], str]  # from an option's name and its value, which may be empty

OPTION = re.compile(r"`--([a-z-]+)(?: ([^`]*))?`")
NAMES = {*Options.model_fields, "inputs"}


def reworded(text: str, wording: Wording) -> str:
    def say(found: re.Match[str]) -> str:
        name = found[1].replace("-", "_")
        return wording(name, found[2] or "") if name in NAMES else found[0]

    return OPTION.sub(say, text)


def diagnostic_reworded(diagnostic: Diagnostic, wording: Wording) -> Diagnostic:
    return diagnostic.replace(message=reworded(diagnostic.message, wording), fix=reworded(diagnostic.fix, wording))


def in_python(name: str, value: str) -> str:
    """As a keyword of `lowerlab.run`."""
    if name in Options.model_fields and Options.model_fields[name].annotation is bool:
        return f"`{name}=True`"
    return f"`{name}={value.strip(chr(34))!r}`" if value else f"`{name}`"
