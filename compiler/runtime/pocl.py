"""What we know of PoCL, the driver for processors, that makes its builds shorter.

It parses 14,000 declarations of built-in functions before each program, which is nine tenths of a small build. A
program needs only those of the names that it uses, so we pick these from PoCL's own header and have it skip the rest.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

SKIP_HEADER = "-D_OPENCL_H_"  # its include guard

_HEADER = "share/pocl/include/opencl-c.h"
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_HIDES_NAMES = re.compile(r"##|%:|\?\?|\w\\|include\b")  # pasted together, cut in two, or in another file


def with_own_declarations(source: str) -> str | None:
    """The source as it can be built with `SKIP_HEADER`. None if the header is not found, or a name may be hidden."""
    if _HIDES_NAMES.search(source) or not (lines := _header_lines()):
        return None
    wanted = {"", *re.findall(r"\w+", source)}
    return "\n".join(["#undef _OPENCL_H_", *(line for name, line in lines if name in wanted), "#line 1", source])


@cache
def _header_lines() -> list[tuple[str, str]]:
    """Each with the function that it declares, unless it is a macro, a condition or only a part of a declaration."""
    header = _COMMENT.sub("", _header()).replace('#include "opencl-c-base.h"', "")  # PoCL has included that already
    return [(_declared_in(line), line) for line in header.splitlines() if line]


def _declared_in(line: str) -> str:
    head = line.partition("(")[0]
    name = head.rpartition(" ")[2]
    return name if " __ovld " in head and line.endswith(");") and not name.startswith("__") else ""


def _header() -> str:
    """That of the copy of PoCL that this process has loaded."""
    with suppress(OSError):
        loaded = set(re.findall(r"(/.*)/libpocl[-\w]*\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE))
        headers = {above / _HEADER for folder in loaded for above in Path(folder).parents[:3]}
        if len(found := {each.resolve() for each in headers if each.exists()}) == 1:
            return found.pop().read_text()
    return ""
