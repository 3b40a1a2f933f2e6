"""Which libraries a job may use, and what to say about the others."""

from __future__ import annotations

from compiler.backends.backend import Backend
from compiler.backends.table import BACKENDS
from compiler.ir.origin import NOWHERE, Origin, diagnostic_at, fault
from compiler.passes.base import Context

_KNOWN = ", ".join(f"`{name}`" for name in BACKENDS)


def requested_backend(context: Context) -> Backend | None:
    """The one that `--offload` names, if it can be used."""
    name = context.options.offload
    if name and name not in BACKENDS:
        message, fix = f"lowerlab has no backend for `{name}`.", f"Give `--offload` one of these: {_KNOWN}."
        raise fault(NOWHERE, "unsupported", message, fix, fix_options={"offload": None})
    return usable_backend(name, NOWHERE, context) if name else None


def usable_backend(name: str, origin: Origin, context: Context) -> Backend | None:
    """If there is none, the report gets one note for the library, at the first line that wants it."""
    if name not in BACKENDS:
        why, fix = f"lowerlab has no backend for `{name}`", f"Nothing needs changing. It has backends for {_KNOWN}."
    elif context.target.kind != "opencl":
        why, fix = f"`{name}` runs on OpenCL, but the target is `llvm`", "Use `--target opencl`."
    elif context.libraries is not None and name not in context.libraries:
        why, fix = f"`{name}` is not installed where this job runs", "Run `lowerlab setup` on that machine."
    else:
        return BACKENDS[name]
    message = f"{why}, so its operators are compiled like any others."
    if all(note.message != message for note in context.notes):
        context.note(diagnostic_at(origin, "missing-library", message, fix, severity="note"))
    return None
