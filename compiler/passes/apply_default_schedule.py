from __future__ import annotations

from compiler.ir.module import LoopFunction, Module
from compiler.passes.base import Context, compiler_pass
from compiler.passes.bind_target import TARGETS_BOUND
from compiler.schedule.default import bind_to_threads, inline_temporaries
from compiler.schedule.state import Schedule


@compiler_pass("ApplyDefaultSchedule", requires=[TARGETS_BOUND])
def apply_default_schedule(module: Module, context: Context) -> Module:
    """Decide which iterations run at the same time.

    A plain loop would run on the host, which cannot reach device memory, so every nest has to be bound to threads. The
    loops whose iterations provably never touch each other's elements are fused into one, split into work-groups, and
    bound to `blockIdx` and `threadIdx`. The others stay serial inside each work-item. If no loop is independent, as in
    a histogram, a single work-item does it all: slow, but right.
    """

    def schedule(function: LoopFunction) -> LoopFunction:
        if function.is_scheduled or function.is_host or function.convention or function.device:
            return function
        sch = Schedule(function)
        inline_temporaries(sch)
        if function.memory == "opencl":
            bind_to_threads(sch, context.profile, lambda text: context.remark(f"In `{function.name}`, {text}"))
        context.steps += sch.steps
        return sch.function.replace(is_scheduled=True) if sch.steps else function

    return module.map_loop_functions(schedule)
