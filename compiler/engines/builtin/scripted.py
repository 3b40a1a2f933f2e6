"""Runs the passes and schedules that a pasted script applies, in its order, ahead of the pipeline."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from compiler.common.diagnostic import DiagnosticError
from compiler.engines.builtin.runner import PassRun, Runner
from compiler.frontends.schedule.interpreter import follow_schedule, follow_script_schedule
from compiler.frontends.script.pass_names import PART_OF_FUSE_OPS
from compiler.frontends.script.steps import PassCall, Script, ScriptSchedule, Step, as_python
from compiler.frontends.tvmscript.scope import suggestion
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import diagnostic_at, fault, unsupported
from compiler.passes.apply_schedule import apply_schedule
from compiler.passes.base import Context, Invariant, Pass, UserSchedule
from compiler.passes.pipeline import PASSES

PHASE = "Your script"
_PROVIDERS = {invariant: each for each in PASSES.values() for invariant in each.ensures}


def lower(
    module: Module, script: Script, context: Context, announce: Callable[[str], None]
) -> Iterator[tuple[PassRun, str]]:
    """The script's steps, and then the pipeline if it builds. A lone schedule for loops takes its usual place there.

    With each run come the steps that the script has yet to take, as lines to put under that stage's text.
    """
    _require_turned_off(script, context.options.disable_pass)
    steps = script.steps
    if (text := context.options.schedule).strip():
        context.schedule = UserSchedule(partial(follow_schedule, text), "schedule")
    match steps, module.functions[module.entry]:
        case [ScriptSchedule() as schedule], LoopFunction() if module.stage in (None, "Parse"):
            context.schedule, out_of_order = _as_user_schedule(schedule), []
        case _:
            out_of_order = list(_passes(steps))  # nothing runs unless lowerlab has every one of them
    runner = Runner(module, context, announce)
    for step, each in out_of_order:
        if isinstance(step, PassCall) and each.name not in context.options.disable_pass:
            _require(each, step, runner.module, context)
        steps = steps[1 + next(at for at, other in enumerate(steps) if other is step) :]
        own = replace(context, schedule=_as_user_schedule(step)) if isinstance(step, ScriptSchedule) else context
        announce(each.name)
        for run in runner.run_pass(each, PHASE, own):
            yield run, as_python(steps, script.is_built)
    if not script.is_built:
        message = "The script builds nothing from its passes, so the reference evaluates their result."
        fix = "To lower it the rest of the way and run it, end the script with a call such as `tvm.compile(mod)`."
        caveat = "the script builds nothing, so only its passes were judged"
        context.note(diagnostic_at(script.steps[-1].origin, "not-built", message, fix, severity="note", caveat=caveat))
        return
    for run in runner.run_pipeline():
        steps = () if run.compiler_pass is apply_schedule else steps
        yield run, as_python(steps, script.is_built)


def _as_user_schedule(schedule: ScriptSchedule) -> UserSchedule:
    return UserSchedule(lambda bench, notes: follow_script_schedule(schedule, bench), "source")


def _require_turned_off(script: Script, off: Sequence[str]) -> None:
    if left_on := [each for each in script.turned_off if each.name in PASSES and each.name not in off]:
        message = f"The script's build turns {left_on[0].name} off, but here that pass is on."
        fix = f"Turn it off here too, with `--disable-pass {left_on[0].name}`, or delete it from the script's list."
        changes = {"disable_pass": list(dict.fromkeys([*off, *(each.name for each in left_on)]))}
        raise fault(left_on[0].origin, "unsupported", message, fix, fix_options=changes)


def _passes(steps: Sequence[Step]) -> Iterator[tuple[Step, Pass]]:
    for position, step in enumerate(steps):
        if isinstance(step, ScriptSchedule):
            yield step, apply_schedule
        elif step.is_custom:
            fix = "Paste the module that it gives, or delete the call."
            raise unsupported(step.origin, f"`{step.name}`, a pass that is written in Python", fix)
        elif step.name in PASSES:
            if step.refusal:
                raise step.refusal
            yield step, PASSES[step.name]
        elif step.name != PART_OF_FUSE_OPS:
            fix = f"{suggestion(step.name, PASSES, 0.85)} Delete it, or paste the module as it is after that pass."
            raise fault(step.origin, "unsupported", f"lowerlab has no pass `{step.name}`.", fix.strip())
        elif not any(isinstance(later, PassCall) and later.name == "FuseOps" for later in steps[position:]):
            message = f"lowerlab has no `{step.name}` by itself: its FuseOps works out the patterns."
            raise fault(step.origin, "unsupported", message, "Add `relax.transform.FuseOps()` after it, or delete it.")


def _require(each: Pass, call: PassCall, module: Module, context: Context) -> None:
    if (broken := _first_broken(each, module)) is None:
        return
    needed: list[str] = []
    fix = "Delete this pass."
    try:
        _prepare_for(each, module, replace(context.for_one_pass(), notes=[]), needed)
        fix = f"Apply {', '.join(f'`{name}()`' for name in needed)} before it, in that order, or delete this pass."
    except DiagnosticError:
        pass
    message = f"lowerlab's {each.name} cannot run at this point of the script. {broken.problem}"
    raise fault(call.origin, "pass-required", message, fix, pass_name=each.name)


def _first_broken(each: Pass, module: Module) -> Invariant | None:
    return next((invariant for invariant in each.requires if invariant.offender(module)), None)


def _prepare_for(each: Pass, module: Module, context: Context, applied: list[str]) -> Module:
    """Tries out the passes that would bring about what this one requires, and lists them."""
    for invariant in each.requires:
        if invariant.offender(module):
            provider = _PROVIDERS[invariant]
            module = provider.run(_prepare_for(provider, module, context, applied), context)
            applied.append(provider.name)
    return module
