from __future__ import annotations

from compiler.analysis.identity import kernel_key
from compiler.common.side import Side
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import NOWHERE, diagnostic_at
from compiler.job.tuning import TuningRecord, latest_verdicts, read_records
from compiler.passes.apply_default_schedule import awaits_schedule, report
from compiler.passes.base import Context, compiler_pass
from compiler.passes.bind_target import TARGETS_BOUND
from compiler.passes.pack_constants import constant_parameters
from compiler.schedule.default import inline_temporaries
from compiler.schedule.rules.finish import finish_schedule
from compiler.schedule.rules.match import every_plan
from compiler.schedule.rules.steps import Setting
from compiler.schedule.state import Refusal, Remark, Schedule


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
        if not is_tunable(function):
            return function
        kernel = kernel_key(function, setting.constants)
        found.append(verdict := verdicts.get(kernel))
        if verdict and verdict.choice:
            return _apply(function, verdict, setting, context)
        why = "the search found nothing faster" if verdict else _why_no_verdict(kernel, records, context.device)
        context.remark(f"`{function.name}` keeps its default schedule: {why}.", function.origin, declined=True)
        return function

    module = module.map_loop_functions(tuned)
    if not any(found):
        others = ", ".join(sorted({f"`{each.device}`" for each in records} - {f"`{context.device}`"}))
        why = f"They are for {others}" if others and not verdicts else "They hold no finished search for its kernels"
        message = f"None of the tuning records applies to this program on `{context.device}`. {why}."
        fix = "Run `lowerlab tune` on this program, with the same device and profile."
        context.note(diagnostic_at(NOWHERE, "record-skipped", message, fix, severity="note"))
    return module


def is_tunable(function: LoopFunction) -> bool:
    return awaits_schedule(function) and function.memory is Side.DEVICE


def _why_no_verdict(kernel: str, records: list[TuningRecord], device: str) -> str:
    devices = {each.device for each in records if each.kernel == kernel}
    if device in devices:
        return "its search was never finished, and trials alone change nothing"
    if devices:
        return f"its records are for {', '.join(f'`{each}`' for each in sorted(devices))}, not for `{device}`"
    return "no record is for a kernel with these loops, sizes and constants"


def _apply(function: LoopFunction, verdict: TuningRecord, setting: Setting, context: Context) -> LoopFunction:
    choice, sch = verdict.choice, Schedule(function)
    assert choice is not None
    inline_temporaries(sch)
    offered = every_plan(sch, setting, only_promising=False)
    plans = (plan for plan in offered if (plan.rule, plan.decisions) == (choice.rule, choice.decisions))
    try:
        if (plan := next(plans, None)) is None:
            raise Refusal("no rule has such a plan for it on this device", "")
        sch.remarks.append(Remark(plan.apply(), function.origin))
    except Refusal as refusal:
        message = (
            f"The record `{choice}` does not fit `{function.name}`: {refusal.reason}. It keeps its default schedule."
        )
        context.note(diagnostic_at(function.origin, "record-skipped", message, "Tune it again.", severity="warning"))
        context.remark(message, function.origin, declined=True)
        return function
    if verdict.ms and verdict.default_ms:
        text = f"that took {verdict.ms:.3g} ms when it was tuned, against {verdict.default_ms:.3g} ms by default."
        sch.remarks.append(Remark(text, function.origin))
    finish_schedule(sch, setting)
    report(sch, context)
    return sch.function.replace(is_scheduled=True)
