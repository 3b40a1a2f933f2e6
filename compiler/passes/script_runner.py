"""Runs the passes and schedules that a pasted script applies, in its order, ahead of the pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.frontends.script.pass_names import PART_OF_FUSE_OPS
from compiler.frontends.script.steps import PassCall, Script, ScriptSchedule, Step, as_python
from compiler.frontends.tvmscript.scope import suggestion
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import diagnostic_at, fault, unsupported
from compiler.job.options import Options
from compiler.passes.apply_schedule import apply_schedule
from compiler.passes.base import Context, Invariant, Pass
from compiler.passes.pipeline import PASSES
from compiler.passes.runner import Runner
from compiler.results.report import PassSummary

PHASE = "Your script"
_PROVIDERS = {invariant: each for each in PASSES.values() for invariant in each.ensures}


def under_options(script: Script, options: Options, notes: list[Diagnostic]) -> Script:
    """The option `schedule` comes before the script's own. Whoever gives one, or tunes or exports, wants a build."""
    steps = script.steps
    if options.schedule.strip():
        steps = tuple(step for step in steps if isinstance(step, PassCall))
        if own := next((step for step in script.steps if isinstance(step, ScriptSchedule)), None):
            message = "The script has a schedule, but the one that was given with it comes first."
            fix = "Leave out `--schedule` to follow the script."
            fields = {"severity": "note", "fix_options": {"schedule": ""}}
            notes.append(diagnostic_at(own.origin, "text-ignored", message, fix, (), **fields))
    is_wanted = options.schedule.strip() or options.records or options.trials or options.export
    return replace(script, steps=steps, is_built=script.is_built or bool(is_wanted))


def lower_as_scripted(runner: Runner, module: Module, script: Script, context: Context) -> Module:
    """The script's steps, and then the pipeline if it builds. A lone schedule for loops takes its usual place there."""
    off = context.options.disable_pass
    if left_on := [each for each in script.turned_off if each.name in PASSES and each.name not in off]:
        message = f"The script's build turns {left_on[0].name} off, but here that pass is on."
        fix = f"Turn it off here too, with `--disable-pass {left_on[0].name}`, or delete it from the script's list."
        changes = {"disable_pass": list(dict.fromkeys([*off, *(each.name for each in left_on)]))}
        raise fault(left_on[0].origin, "unsupported", message, fix, fix_options=changes)
    match script.steps, module.functions[module.entry]:
        case [ScriptSchedule() as schedule], LoopFunction() if module.stage in (None, "Parse"):
            context.script_schedule = schedule
        case _:
            module = _run_steps(runner, module, script.steps, context)
    if script.is_built:
        return runner.run(module)
    message = "The script builds nothing from its passes, so the reference evaluates their result."
    fix = "To lower it the rest of the way and run it, end the script with a call such as `tvm.compile(mod)`."
    caveat = "the script builds nothing, so only its passes were judged"
    context.note(diagnostic_at(script.steps[-1].origin, "not-built", message, fix, severity="note", caveat=caveat))
    return module


def steps_to_come(script: Script, passes: Sequence[PassSummary]) -> list[str]:
    """For each stage, the steps that the script has yet to take from there, as lines to put under the stage's text."""
    steps = [step for step in script.steps if not (isinstance(step, PassCall) and step.name == PART_OF_FUSE_OPS)]
    is_out_of_order = any(each.phase == PHASE for each in passes)
    taken = accumulate(each.phase == PHASE if is_out_of_order else each.name == apply_schedule.name for each in passes)
    return [as_python(steps[count:], script.is_built) for count in taken]


def _run_steps(runner: Runner, module: Module, steps: Sequence[Step], context: Context) -> Module:
    """Nothing runs unless lowerlab has every one of them."""
    for step, each in list(_passes(steps)):
        own = replace(context, script_schedule=step if isinstance(step, ScriptSchedule) else None)
        if isinstance(step, PassCall) and each.name not in context.options.disable_pass:
            _require(each, step, module, context)
        module = runner.turn_out_of_order(each, PHASE, module, own)
    return module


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
        _prepare_for(each, module, replace(context, notes=[], memory=[], remarks={}, steps=[], fired={}), needed)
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
