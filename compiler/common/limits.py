"""How large a job may be. Like a resource limit, these hold for a whole process: a child sets them as it starts."""

from __future__ import annotations

import re
from dataclasses import dataclass

from compiler.common.contents import Contents
from compiler.common.diagnostic import Diagnostic, DiagnosticError


@dataclass(frozen=True)
class Limits:
    source_kb: int = 1024  # a program's text, and a schedule's
    model_mb: int = 128  # a model's file, and what it unpacks to
    nesting_depth: int = 500  # levels of a syntax tree
    unrolled_size: int = 50_000  # operations, once macros, functions and a model's loops are written out
    tensor_mb: int = 1024  # a job's inputs and outputs together; also its constants, and its temporaries
    output_mb: int = 512  # the arrays that a run gives back
    trace_mb: int = 128  # the text of all stages and the generated sources
    check_seconds: int = 300  # the reference's time with the option `check`, in place of its usual 20
    gpu_view_seconds: int = 30  # clang and `ptxas`, within the time for compiling
    script_seconds: int = 90  # a script in the sandbox
    script_output_mb: int = 16  # what it prints


_TITLES = {
    "source_kb": "source size",
    "model_mb": "model size",
    "nesting_depth": "nesting depth",
    "unrolled_size": "unrolled size",
    "tensor_mb": "tensor memory",
    "output_mb": "output size",
    "trace_mb": "trace size",
    "script_output_mb": "script output",
}
_SAVED_TENSOR = re.compile(rb'"P6G0lvBAXt[A-Za-z0-9+/=]*')  # in TVM's metadata: base64, from its magic number on
_in_force = Limits()


def enforce(limits: Limits) -> None:
    global _in_force
    _in_force = limits


def allowed(name: str) -> int:
    """A field of the limits in force. A size is in bytes."""
    return int(getattr(_in_force, name)) * _unit(name)[0]


def require(name: str, subject: str, amount: int, advice: str) -> None:
    """For what has no line of its own. `require_within`, in ir/origin.py, points at one."""
    if amount > allowed(name):
        raise DiagnosticError(exceeded(name, subject, amount, advice))


def exceeded(name: str, subject: str, amount: int, advice: str) -> Diagnostic:
    """`subject` leads up to the amount, as in "The inputs unpack to"."""
    scale, unit = _unit(name)
    rounded_up = -(-amount // scale)
    found = f"{rounded_up:,}" if rounded_up < 10**24 else "more than 10^24"
    message = f"{subject} {found}{unit}, over {described(name)}."
    return Diagnostic(code="limit-exceeded", message=message, fix=or_raise(name, advice))


def source_size(program: Contents) -> int:
    """Weights that are written out in the text count as a model, not as source."""
    return len(program) - sum(match.end() - match.start() for match in _SAVED_TENSOR.finditer(program))


def described(name: str) -> str:
    return f"the {_TITLES[name]} limit of {getattr(_in_force, name):,}{_unit(name)[1]}"


def or_raise(name: str, advice: str) -> str:
    return f"{advice}, or raise `LOWERLAB_{name.upper()}` where lowerlab runs."


def _unit(name: str) -> tuple[int, str]:
    return {"kb": (2**10, " KB"), "mb": (2**20, " MB")}.get(name.rpartition("_")[2], (1, ""))
