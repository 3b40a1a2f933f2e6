"""The passes, in order."""

from __future__ import annotations

from compiler.passes.base import Invariant, Pass

PHASES: dict[str, list[Pass]] = {
    "Graph": [],
    "Graph to loops": [],
    "Schedule": [],
    "Host program": [],
    "Loops": [],
    "Host/device split": [],
}

# What the code generators rely on.
FINAL_REQUIREMENTS: list[Invariant] = []
