"""ApplySchedule."""

from __future__ import annotations

from compiler.frontends.schedule.interpreter import follow_schedule
from compiler.ir.module import Module
from compiler.passes.base import Context, compiler_pass
from compiler.schedule.workbench import Workbench


@compiler_pass("ApplySchedule")
def apply_schedule(module: Module, context: Context) -> Module:
    """Apply your schedule, one primitive at a time.

    A schedule changes how a function runs and never what it computes: it reshapes loops, gives them to threads, and
    moves temporaries into faster memory. Each primitive first checks the subscripts for a dependence that forbids it,
    and the finished kernels are checked once more as a whole. Step through the trace to see what each line did.
    """
    if not context.options.schedule.strip():
        return module
    bench = Workbench(module)
    try:
        follow_schedule(context.options.schedule, bench)
    finally:
        context.steps.extend(bench.steps)
    return bench.result()
