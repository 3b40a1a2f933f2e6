"""When a result may stand for that of a later job."""

from __future__ import annotations

import hashlib
import os

import compiler
from compiler.results.report import Report

# These tell of the service at one moment, or of our own bugs, and might not happen again.
_PASSING_FAULTS = {"limit-exceeded", "crashed", "lost", "cancelled", "internal"}
_PASSING_FAULTS |= {"no-device", "no-engine", "no-sandbox", "no-gpu-view"}


def compiler_digest() -> str:
    """Changes whenever the source does that a child runs: the compiler's, and that of the roles."""
    root, digest = os.path.dirname(compiler.__path__[0]), hashlib.sha256()
    for folder, below, names in (each for top in ("compiler", "tasks/roles") for each in os.walk(f"{root}/{top}")):
        below[:] = sorted({*below} - {"__pycache__"})
        for name in sorted(names):
            with open(path := f"{folder}/{name}", "rb", buffering=0) as file:
                digest.update(f"{path.removeprefix(root)}\0".encode() + hashlib.sha256(file.read()).digest())
    return digest.hexdigest()


def is_repeatable(report: Report) -> bool:
    if report.script_run:
        return False  # a script may draw its own random numbers
    if report.status == "ok" and report.check.verdict == "skipped":
        return False  # the reference may have run out of time
    if any(diagnostic.code == "check-skipped" and diagnostic.fix_options for diagnostic in report.diagnostics):
        return False  # so did its search for races
    return not any(diagnostic.code in _PASSING_FAULTS for diagnostic in report.diagnostics)
