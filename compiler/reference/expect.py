"""Prepares a run: its inputs, the outputs that it should give, and what the reference has against the program."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from compiler.common import limits
from compiler.common.arrays import Array, check_name, unpack_given
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.ir.expr import Buffer
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import diagnostic_at, require_within
from compiler.ir.signature import output_keys, parameters, shape_holders
from compiler.ir.stmt import For
from compiler.ir.visit import find
from compiler.job.options import Options
from compiler.reference.addresses import work_items_never_meet
from compiler.reference.budget import TOTAL_SECONDS, Budget, OutOfTime, Skipped
from compiler.reference.entry import entry_parameters
from compiler.reference.evaluate import run_evaluation
from compiler.reference.faults import Fault
from compiler.reference.flow import Flow
from compiler.reference.inputs import complete, draw_inputs, seeded_names
from compiler.reference.open_outputs import left_to_the_device
from compiler.reference.run import Evaluation
from compiler.reference.seeding import Recipe
from compiler.reference.slack import Slack, find_slack
from compiler.reference.uninitialized import find_dependence

_FAULTS_OF_DATA = ("out-of-bounds", "division-by-zero", "assertion-failed", "divergent-barrier", "data-race")
_TO_BISECT = "Find the pass that brought this about, with `--bisect`."


@dataclass(frozen=True)
class Expectation:
    values: dict[str, Array]  # for each parameter of the final entry, by name
    expected: dict[str, Array]  # by output key; it lacks the outputs that cannot be checked
    slack: Slack
    unchecked_reason: str = ""
    diagnostics: list[Diagnostic] = field(default_factory=list)  # notes and warnings
    inputs: dict[str, Array] = field(default_factory=dict)  # of the parsed entry, which serve for every stage
    sizes: dict[str, int] = field(default_factory=dict)  # those that were read from data, and only ever had one value
    kernel_fault: Diagnostic | None = None  # such as a race. The program must not run, but its stages can be judged


def expect(
    source: Module,
    synced: Module | None,
    final: Module,
    inputs: bytes | None,
    options: Options,
    recorded: Mapping[str, Recipe] | None = None,
    *,
    is_judged: bool = True,
    has_barriers: bool = True,
    precision: str | None = None,
) -> Expectation:
    """Raises DiagnosticError for bad inputs or a faulty program.

    `source` is the module as parsed, `synced` is as it stood after ThreadSync's turn, and `final` is what the code
    generators got. With no `synced`, no races are looked for. Unless it `is_judged`, only the inputs are wanted.
    `recorded` is as for `draw_inputs`.
    Without `has_barriers`, ThreadSync has had no turn, and so races cannot be looked for.
    No output is held to a finer float type than `precision`.
    """
    given = unpack_given(inputs)
    values, diagnostics = draw_inputs(source, given, options, recorded)
    arguments = complete(final, values)
    _check_output_size(final, arguments)
    for name in arguments:
        check_name(name, room=1000)  # the bundle puts a folder before it
    if not is_judged:
        return Expectation(arguments, {}, Slack(source, values, {}), "The reference was not asked.")
    budget = Budget(limits.allowed("check_seconds") if options.check else TOTAL_SECONDS)
    seeded, kernel_fault = seeded_names(source, given, options), None
    try:
        expectation = _evaluate_source(source, values, options, budget, precision)
    except DiagnosticError as error:
        raise DiagnosticError(_with_seeded_causes(error, source, seeded)) from error
    diagnostics += expectation.diagnostics
    room = _room_for(final, expectation.expected)
    _check_output_size(final, arguments := arguments | room)
    try:
        diagnostics += (
            check_kernels(synced, values | room, options, budget, has_barriers, expectation.sizes) if synced else []
        )
    except DiagnosticError as error:
        kernel_fault = _with_seeded_causes(error, source, seeded)
    return replace(expectation, values=arguments, diagnostics=diagnostics, inputs=values, kernel_fault=kernel_fault)


def _room_for(final: Module, expected: Mapping[str, Array]) -> dict[str, Array]:
    """For the outputs whose shapes depend on data, so that the program need not be called twice."""
    if not isinstance(entry := final.functions[final.entry], LoopFunction):
        return {}
    keys = output_keys(final, entry)
    return {
        name: np.zeros_like(expected[keys[name]]).ravel() for name in shape_holders(entry) if keys[name] in expected
    }


def _check_output_size(final: Module, arguments: Mapping[str, Array]) -> None:
    outputs = [param for param in entry_parameters(final) if param.is_output]
    if outputs:
        largest = max(outputs, key=lambda param: arguments[param.name].nbytes)
        size = sum(arguments[param.name].nbytes for param in outputs)
        require_within(largest.origin, "output_mb", "The outputs take", size, "Return fewer or smaller tensors")


def _evaluate_source(
    source: Module, values: dict[str, Array], options: Options, budget: Budget, precision: str | None
) -> Expectation:
    run, began = Evaluation(source, budget), time.thread_time()
    try:
        expected = run_evaluation(run, values)
        seconds = time.thread_time() - began
        dependence = find_dependence(run, values, expected, run.uninitialized)
        open_outputs = left_to_the_device(run, values, expected)
    except Skipped as skipped:
        reason = f"The reference was skipped: {skipped}."
        message = f"Neither the outputs nor the bounds of accesses were checked, since {skipped}."
        return Expectation(values, {}, Slack(source, values, {}), reason, [_skipped(message, skipped, options)])
    reason, diagnostics = "", []
    if dependence:
        if options.check and dependence.site.scope == "shared":
            raise DiagnosticError(dependence.diagnostic("error"))
        diagnostics = [dependence.diagnostic("warning")]
        names = ", ".join(f"`{key}`" for key in dependence.outputs)
        reason = f"There is no right answer for {names}, since the program reads uninitialised memory."
        expected = {key: output for key, output in expected.items() if key not in dependence.outputs}
    for cause, keys in open_outputs.items():
        names = ", ".join(f"`{key}`" for key in keys)
        reason = f"{reason} There is no one right answer for {names}, which may depend on {cause}.".strip()
        expected = {key: output for key, output in expected.items() if key not in keys}
    slack = find_slack(source, values, expected, seconds, precision)
    sizes = {name: min(seen) for name, seen in run.sizes_read.items() if len(seen) == 1}
    return Expectation(values, expected, slack, reason, diagnostics, sizes=sizes)


def check_kernels(
    synced: Module,
    values: Mapping[str, Array],
    options: Options,
    budget: Budget,
    has_barriers: bool,
    sizes: Mapping[str, int] | None = None,
) -> list[Diagnostic]:
    """Raises on a race. With `check`, also on any other fault, such as an uninitialised read of shared memory."""
    if not any(loop.thread for function in synced.loop_functions() for loop in find(function.body, For)):
        return []
    run = Evaluation(synced, budget, find_races=True, is_thorough=options.check)
    try:
        if not has_barriers:
            raise Skipped("the script builds nothing", fix="Add a build call, such as `tvm.compile(mod)`.")
        if not options.check and work_items_never_meet(synced, values, budget, sizes):
            return []
        outputs = run_evaluation(run, values)
        shared = [site for site in run.uninitialized if site.scope == "shared"]
        if options.check and (dependence := find_dependence(run, values, outputs, shared)):
            raise DiagnosticError(dependence.diagnostic("error"))
        return []
    except Skipped as skipped:
        cause = skipped
    except DiagnosticError as error:
        if options.check or error.diagnostic.code == "data-race":
            raise
        # The program as written has no such fault, so the run and its verdict should go ahead and show what it does.
        cause = Skipped(f"its lowered kernels stop: {error.diagnostic.message.rstrip('.')}", fix=_TO_BISECT)
    warning = _skipped(f"The search for races did not finish, since {cause}.", cause, options)
    return [warning.replace(caveat="the search for races did not finish")]


def _skipped(message: str, skipped: Skipped, options: Options) -> Diagnostic:
    warning = diagnostic_at(skipped.origin, "check-skipped", message, skipped.fix, severity="warning")
    if not isinstance(skipped, OutOfTime):
        return warning
    if options.check:
        return warning.replace(fix=limits.or_raise("check_seconds", skipped.fix.rstrip(".")))
    fix = f"{skipped.fix} Or allow {limits.allowed('check_seconds')} s with `--check`."
    return warning.replace(fix=fix, fix_options={"check": True})


def _seeded_causes(error: DiagnosticError, source: Module, seeded: Sequence[str]) -> list[str]:
    """The seeded parameters that had a part in a fault."""
    if error.diagnostic.code not in _FAULTS_OF_DATA:
        return []
    if not isinstance(error, Fault):  # an operator's
        return list(seeded)
    sources = Flow(source, source.loop_functions()).sources(error.causes)
    entry = source.functions[source.entry]
    if isinstance(entry, LoopFunction):
        return [param.name for param in parameters(entry) if param in sources and param.name in seeded]
    return list(seeded) if any(isinstance(name, Buffer) for name in sources) else []


def _with_seeded_causes(error: DiagnosticError, source: Module, all_seeded: Sequence[str]) -> Diagnostic:
    diagnostic = error.diagnostic
    if not (seeded := _seeded_causes(error, source, all_seeded)):
        return diagnostic
    names = ", ".join(f"`{name}`" for name in seeded[:4]) + ", ..." * (len(seeded) > 4)
    return diagnostic.replace(
        message=f"{diagnostic.message} This depends on data that was drawn from the seed ({names}).",
        fix=f"If the program expects particular values, give them with `--inputs`. Otherwise: {diagnostic.fix}",
    )
