"""`sch.annotate`. An annotation bears on the loops as the finished schedule has them, so it waits until then."""

from __future__ import annotations

from typing import Any

from compiler.frontends.schedule.values import Handle, Mistake, kind_of
from compiler.ir.unrolling import EXPLICIT, MAX_STEP, UnrollPragmas
from compiler.schedule.state import Refusal
from compiler.schedule.threads import auto_unroll
from compiler.schedule.workbench import Workbench

_FOR_THE_SEARCH = "meta_schedule."  # these steer TVM's tuner, and its compiler makes nothing of them either


class Annotations:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._given: dict[Handle, dict[str, int]] = {}
        self._lines: dict[Handle, int | None] = {}

    def annotate(self, block_or_loop: Any, ann_key: Any, ann_val: Any) -> None:
        if not isinstance(block_or_loop, Handle) or not isinstance(ann_key, str):
            raise Refusal("it needs a block or a loop, and a string", f'Write `sch.annotate(loop, "{MAX_STEP}", 64)`.')
        if ann_key in (MAX_STEP, EXPLICIT):
            if not isinstance(ann_val, int):
                raise Refusal(f"`{ann_key}` must be an integer, but is {kind_of(ann_val)}", "Give a number.")
            self._given.setdefault(block_or_loop, {})[ann_key] = ann_val
            self._lines[block_or_loop] = self._bench.line
        elif not ann_key.startswith(_FOR_THE_SEARCH):
            message = f"lowerlab does not support the annotation `{ann_key:.60}`."
            raise Mistake("unsupported", message, f"Leave this step out. It knows `{MAX_STEP}` and `{EXPLICIT}`.")

    def unannotate(self, block_or_loop: Any, ann_key: Any) -> None:
        if isinstance(block_or_loop, Handle) and isinstance(ann_key, str):
            self._given.get(block_or_loop, {}).pop(ann_key, None)

    def apply(self) -> None:
        """If one is refused, the bench is left on its line."""
        for handle, given in self._given.items():
            pragmas = UnrollPragmas(given.get(MAX_STEP, 0), bool(given.get(EXPLICIT, True)))
            if pragmas.max_step:
                self._bench.line = handle.sch.line = self._lines[handle]
                auto_unroll(handle.sch, handle.target, *pragmas)
                self._bench.steps.append(handle.sch.steps[-1])
