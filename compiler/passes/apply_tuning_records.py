from __future__ import annotations

from functools import partial

from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import NOWHERE, diagnostic_at
from compiler.job.tuning import TuningRecord, latest_verdicts, read_records
from compiler.passes.apply_default_schedule import awaits_schedule, remark_on
from compiler.passes.base import Context, compiler_pass
from compiler.passes.bind_target import TARGETS_BOUND
from compiler.passes.pack_constants import constant_parameters
from compiler.schedule.default import inline_temporaries
from compiler.schedule.rules.match import every_plan, finish_schedule
from compiler.schedule.rules.steps import Setting
from compiler.schedule.state import Refusal, Schedule
from compiler.tuning.identity import kernel_key


@compiler_pass("ApplyTuningRecords", requires=[TARGETS_BOUND])
def apply_tuning_records(module: Module, context: Context) -> Module:
    """Use the schedules that a search has found to be faster.

    A default rule has to guess its tile sizes. A search tries many on the real device, and records the winner under the
    kernel's structure, so any function with the same loops finds it again, whatever it is called. A record holds only
    decisions. The rule makes the schedule from them with the same checked primitives, so no record can change a result.
    """
    records, warnings = read_records(context.options.records)
    context.notes += warnings
    if not records:
        return module
    verdicts, constants, found = latest_verdicts(records, context.device), constant_parameters(module), []

    def tuned(function: LoopFunction) -> LoopFunction:
        setting = Setting(context.profile, constants.get(function.name, frozenset()))
        verdict = verdicts.get(kernel_key(function, setting.constants)) if is_tunable(function) else None
        found.append(verdict)
        return _apply(function, verdict, setting, context) if verdict and verdict.choice else function

    module = module.map_loop_functions(tuned)
    if not any(found):
        others = ", ".join(sorted({f"`{each.device}`" for each in records} - {f"`{context.device}`"}))
        why = f"They are for {others}" if others and not verdicts else "They hold no finished search for its kernels"
        message = f"None of the tuning records applies to this program on `{context.device}`. {why}."
        fix = "Run `lowerlab tune` on this program, with the same device and profile."
        context.note(diagnostic_at(NOWHERE, "record-skipped", message, fix, severity="note"))
    return module


def is_tunable(function: LoopFunction) -> bool:
    return awaits_schedule(function) and function.memory == "opencl"


def _apply(function: LoopFunction, verdict: TuningRecord, setting: Setting, context: Context) -> LoopFunction:
    choice, sch, remark = verdict.choice, Schedule(function), partial(remark_on, context, function)
    assert choice is not None
    inline_temporaries(sch)
    plans = (
        plan for plan in every_plan(sch, setting) if (plan.rule, plan.decisions) == (choice.rule, choice.decisions)
    )
    try:
        if (plan := next(plans, None)) is None:
            raise Refusal("no rule has such a plan for it on this device", "")
        remark(plan.apply())
    except Refusal as refusal:
        message = (
            f"The record `{choice}` does not fit `{function.name}`: {refusal.reason}. It keeps its default schedule."
        )
        context.note(diagnostic_at(function.origin, "record-skipped", message, "Tune it again.", severity="warning"))
        return function
    if verdict.ms and verdict.default_ms:
        remark(f"that took {verdict.ms:.3g} ms when it was tuned, against {verdict.default_ms:.3g} ms by default.")
    finish_schedule(sch, setting, remark)
    context.steps += sch.steps
    return sch.function.replace(is_scheduled=True)
