"""The key under which a kernel's records are stored."""

from __future__ import annotations

import hashlib
import keyword
import re
from collections.abc import Collection

from compiler.ir.module import LoopFunction
from compiler.ir.printer.module import print_function

_TOKEN = re.compile(r'T\.block\(".*"\)|"[^"]*"|\w+=|[\w.]+')


def kernel_key(function: LoopFunction, constants: Collection[str]) -> str:
    """A digest of the printed loops with their names numbered, and of which parameters are constant.

    Stored records depend on it. A change to the printer that alters it needs a migration.
    """
    numbers: dict[str, str] = {}

    def anonymous(match: re.Match[str]) -> str:
        token = match.group()
        if token.startswith("T.block("):
            return "T.block()"
        is_name = token.isidentifier() and not keyword.iskeyword(token) and token != "range"
        return numbers.setdefault(token, f"v{len(numbers)}") if is_name else token

    text = _TOKEN.sub(anonymous, print_function(function.replace(name="lowerlab.kernel", target=None)).text)
    fixed = [position for position, param in enumerate(function.params) if param.name in constants]
    return hashlib.sha256(f"{text}{fixed}".encode()).hexdigest()[:24]
