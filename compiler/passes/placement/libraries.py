"""Which libraries a job may use, and what to say about the others."""

from __future__ import annotations

from compiler.common.side import Side
from compiler.ir.origin import NOWHERE, Origin, diagnostic_at, fault
from compiler.libraries.library import Library
from compiler.libraries.table import LIBRARIES
from compiler.passes.base import Context

_KNOWN = ", ".join(f"`{name}`" for name in LIBRARIES)


def requested_library(context: Context) -> Library | None:
    """The one that `--offload` names, if it can be used."""
    name = context.options.offload
    if name and name not in LIBRARIES:
        message, fix = f"lowerlab has no library called `{name}`.", f"Give `--offload` one of these: {_KNOWN}."
        raise fault(NOWHERE, "unsupported", message, fix, fix_options={"offload": None})
    return usable_library(name, NOWHERE, context) if name else None


def usable_library(name: str, origin: Origin, context: Context) -> Library | None:
    """If there is none, the report gets one note for the library, at the first line that wants it."""
    if name not in LIBRARIES:
        why, fix = f"lowerlab has no library called `{name}`", f"Nothing needs changing. It has {_KNOWN}."
    elif context.target.kind is not Side.DEVICE:
        why, fix = f"`{name}` runs on {context.language.platform}, but the target is `llvm`", "Use `--target opencl`."
    elif context.libraries is not None and name not in context.libraries:
        why, fix = f"`{name}` is not installed where this job runs", "Run `lowerlab setup` on that machine."
    else:
        return LIBRARIES[name]
    message = f"{why}, so its operators are compiled like any others."
    if all(note.message != message for note in context.notes):
        context.note(diagnostic_at(origin, "missing-library", message, fix, severity="note"))
    return None
