from __future__ import annotations

from compiler.analysis.parallel import with_overlapping_arguments
from compiler.common.side import Side
from compiler.ir.module import LoopFunction, Module
from compiler.passes.base import Context, compiler_pass
from compiler.passes.bind_target import TARGETS_BOUND
from compiler.passes.pack_constants import constant_parameters
from compiler.schedule.default import inline_temporaries
from compiler.schedule.rules.finish import finish_schedule
from compiler.schedule.rules.steps import Setting
from compiler.schedule.state import Schedule


@compiler_pass("ApplyDefaultSchedule", requires=[TARGETS_BOUND])
def apply_default_schedule(module: Module, context: Context) -> Module:
    """Decide which iterations run at the same time.

    A plain loop would run on the host, which cannot reach device memory, so every nest has to be bound to threads. A
    large nest of a known shape gets a rule made for the device. A CPU gets tiles of totals in vector registers, and a
    GPU gets tiles in shared memory. Rules go by the loops and their subscripts, never by an operator's name.

    In any other nest, the loops whose iterations provably never touch each other's elements are fused into one, split
    into work-groups, and bound to `blockIdx` and `threadIdx`. The others stay serial inside each work-item. If no loop
    is independent, as in a histogram, a single work-item does it all: slow, but right.

    The target `llvm` gets the rules for a CPU too, and its cores then share the work-groups. There a plain loop is in
    its place, so any other nest stays one. If it is long, its outermost loop is marked parallel.
    """

    constants, overlapping = constant_parameters(module), with_overlapping_arguments(module)

    def schedule(function: LoopFunction) -> LoopFunction:
        if why := _why_left_alone(function):
            context.remark(f"`{function.name}` gets no default schedule: {why}.", function.origin, declined=True)
            return function
        sch, is_host = Schedule(function), function.memory is Side.HOST
        inline_temporaries(sch)
        if is_host and (why := _why_plain_loops(function, overlapping, context)):
            text = f"`{function.name}` gets no threads, tiles or vectors: it runs on the CPU, as LLVM code, and {why}."
            context.remark(text, function.origin, declined=True)
        else:
            finish_schedule(sch, Setting(context.profile, constants.get(function.name, frozenset()), is_host))
        report(sch, context)
        return sch.function.replace(is_scheduled=True) if sch.steps else function

    return module.map_loop_functions(schedule)


def awaits_schedule(function: LoopFunction) -> bool:
    return not _why_left_alone(function)


def _why_left_alone(function: LoopFunction) -> str:
    if function.is_scheduled:
        return "it is scheduled already"
    if function.is_host:
        return "it is a host function"
    return "it is lowered already" if function.convention or function.device else ""


def _why_plain_loops(function: LoopFunction, overlapping: set[str], context: Context) -> str:
    if context.target.kind is Side.DEVICE or context.profile.kind == "gpu":
        return "the profile describes a device"
    return "a call may give it one buffer twice" if function.name in overlapping else ""


def report(sch: Schedule, context: Context) -> None:
    """Hands the steps and the remarks of a finished schedule to the trace."""
    context.steps += sch.steps
    for remark in sch.standing_remarks():
        context.remark(f"In `{sch.function.name}`, {remark.text}", remark.origin, declined=remark.declined)
