"""Prepares a run: its inputs, the outputs that it should give, and what the reference has against the program."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from compiler.ir.expr import Buffer
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import diagnostic_at, require_within
from compiler.ir.signature import parameters
from compiler.job.arrays import Array, check_name, unpack_given
from compiler.job.diagnostic import Diagnostic, DiagnosticError
from compiler.job.options import Options
from compiler.reference.budget import Budget, Skipped
from compiler.reference.entry import entry_parameters
from compiler.reference.evaluate import carry_out
from compiler.reference.faults import Fault
from compiler.reference.flow import Flow
from compiler.reference.inputs import complete, draw_inputs, seeded_names
from compiler.reference.run import Run
from compiler.reference.slack import find_slack
from compiler.reference.uninitialized import find_dependence

_FAULTS_OF_DATA = ("out-of-bounds", "division-by-zero", "assertion-failed", "divergent-barrier", "data-race")


@dataclass(frozen=True)
class Expectation:
    values: dict[str, Array]  # for each parameter of the final entry, by name
    expected: dict[str, Array]  # by output key; it lacks the outputs that cannot be checked
    slack: dict[str, Array] = field(default_factory=dict)
    unchecked_reason: str = ""
    diagnostics: list[Diagnostic] = field(default_factory=list)  # notes and warnings
    inputs: dict[str, Array] = field(default_factory=dict)  # of the parsed entry, which serve for every stage


def expect(source: Module, synced: Module | None, final: Module, inputs: bytes | None, options: Options) -> Expectation:
    """Raises DiagnosticError for bad inputs or a faulty program.

    `source` is the module as parsed, `synced` is as it stood after ThreadSync's turn, and `final` is what the code
    generators got. With no `synced`, only the inputs are wanted.
    """
    given = unpack_given(inputs)
    values, diagnostics = draw_inputs(source, given, options)
    arguments = complete(final, values)
    _check_output_size(final, arguments)
    for name in arguments:
        check_name(name, room=1000)  # the bundle puts a folder before it
    if synced is None:
        return Expectation(arguments, {}, unchecked_reason="The reference was not asked.")
    try:
        expectation = _evaluate_source(source, values, options)
        diagnostics += expectation.diagnostics
        if options.check:
            diagnostics += _check_kernels(synced, values)
    except DiagnosticError as error:
        seeded = _seeded_causes(error, source, seeded_names(source, given, options))
        if not seeded:
            raise
        raise DiagnosticError(_blame_the_seed(error.diagnostic, seeded)) from error
    return replace(expectation, values=arguments, diagnostics=diagnostics, inputs=values)


def _check_output_size(final: Module, arguments: Mapping[str, Array]) -> None:
    outputs = [param for param in entry_parameters(final) if param.is_output]
    if outputs:
        largest = max(outputs, key=lambda param: arguments[param.name].nbytes)
        size = sum(arguments[param.name].nbytes for param in outputs)
        require_within(largest.origin, "output_mb", "The outputs take", size, "Return fewer or smaller tensors")


def _evaluate_source(source: Module, values: dict[str, Array], options: Options) -> Expectation:
    run, began = Run(source, Budget()), time.thread_time()
    try:
        expected = carry_out(run, values)
        seconds = time.thread_time() - began
        dependence = find_dependence(run, values, expected, run.uninitialized)
    except Skipped as skipped:
        reason = f"The reference was skipped: {skipped}."
        message = f"Neither the outputs nor the bounds of accesses were checked, since {skipped}."
        warning = diagnostic_at(skipped.origin, "check-skipped", message, skipped.fix, severity="warning")
        return Expectation(values, {}, unchecked_reason=reason, diagnostics=[warning])
    reason, diagnostics = "", []
    if dependence:
        if options.check and dependence.site.scope == "shared":
            raise DiagnosticError(dependence.diagnostic("error"))
        diagnostics = [dependence.diagnostic("warning")]
        names = ", ".join(f"`{key}`" for key in dependence.outputs)
        reason = f"There is no right answer for {names}, since the program reads uninitialised memory."
        expected = {key: output for key, output in expected.items() if key not in dependence.outputs}
    slack = find_slack(source, values, expected, seconds) if expected else {}
    return Expectation(values, expected, slack, reason, diagnostics)


def _check_kernels(synced: Module, values: Mapping[str, Array]) -> list[Diagnostic]:
    """Raises on a race, or on a read of uninitialised shared memory that reaches an output."""
    run = Run(synced, Budget(), find_races=True)
    try:
        outputs = carry_out(run, values)
        shared = [site for site in run.uninitialized if site.scope == "shared"]
        if dependence := find_dependence(run, values, outputs, shared):
            raise DiagnosticError(dependence.diagnostic("error"))
    except Skipped as skipped:
        message = f"`--check` did not finish looking for races, since {skipped}."
        return [diagnostic_at(skipped.origin, "check-skipped", message, skipped.fix, severity="warning")]
    return []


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


def _blame_the_seed(diagnostic: Diagnostic, seeded: Sequence[str]) -> Diagnostic:
    names = ", ".join(f"`{name}`" for name in seeded[:4]) + ", ..." * (len(seeded) > 4)
    return diagnostic.replace(
        message=f"{diagnostic.message} This depends on data that was drawn from the seed ({names}).",
        fix=f"If the program expects particular values, give them with `--inputs`. Otherwise: {diagnostic.fix}",
    )
