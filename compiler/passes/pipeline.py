"""The passes, in order."""

from __future__ import annotations

from compiler.passes.base import Invariant, Pass
from compiler.passes.graph.aot_lower_main import ONLY_LOOP_FUNCTIONS, lower_main
from compiler.passes.graph.dead_code_elimination import eliminate_dead_code
from compiler.passes.graph.fuse_ops import fuse_ops
from compiler.passes.graph.fuse_tir import fuse_tir
from compiler.passes.graph.infer_type import infer_type
from compiler.passes.graph.inline_functions import inline_functions
from compiler.passes.graph.legalize_ops import legalize_ops

PHASES: dict[str, list[Pass]] = {
    "Graph": [infer_type, inline_functions, eliminate_dead_code],
    "Graph to loops": [legalize_ops, fuse_ops, fuse_tir],
    "Schedule": [],
    "Host program": [lower_main],
    "Loops": [],
    "Host/device split": [],
}

# What the code generators rely on.
FINAL_REQUIREMENTS: list[Invariant] = [ONLY_LOOP_FUNCTIONS]
