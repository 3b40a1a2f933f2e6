"""The way of a job: read, lower, generate, prepare. `execute.py` takes the last step, where the device is."""

from __future__ import annotations

import gc
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from compiler.blame import find_suspect
from compiler.common import limits
from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.disputes import with_original, with_whole_slack
from compiler.engines.edited_kernels import require_usable_edit, with_edited_kernels
from compiler.engines.engine import Code, Engine, Program, RaceSearch, Stage
from compiler.engines.gpu_views import add_gpu_view
from compiler.engines.installed import engine_named
from compiler.engines.tracing import Progress, Tracer
from compiler.export.project import export_project
from compiler.frontends.script.offer import with_offer
from compiler.ir.module import Module
from compiler.job.machine import Machine
from compiler.job.profiles import profile_for
from compiler.job.requests import Export, Request, Run, Shrink, Tune, will_run
from compiler.memory_counts import count_memory
from compiler.reading import Data, read
from compiler.reference.bisection import Extent, bisect
from compiler.reference.expect import Expectation, expect
from compiler.reference.unbuilt import judge_unbuilt
from compiler.results.bundle import Bundle
from compiler.results.report import EngineSummary, Report
from compiler.results.suspect import Suspect, with_blame
from compiler.results.trace import Trace
from compiler.stage_constants import keep_constants

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000  # nodes form no cycles, so looking for some every 700 is wasted time
_FRAMES_PER_LEVEL = 8  # of nesting. The default depth is well inside the C stack


@dataclass(frozen=True)
class Compilation:
    trace: Trace
    report: Report
    stages: Sequence[Stage] = ()
    data: Data | None = None  # None if the program could not be read
    bundle: Bundle | None = None  # if it is to be run, and was not refused
    outputs: dict[str, Array] = field(default_factory=dict)  # in place of a bundle, if no code was generated
    project: bytes | None = None  # an export, as a zip archive
    program: Program | None = None  # as it was read

    def after(self, name: str) -> Module | None:
        """The module as the last pass of this name left it."""
        return next((stage.module for stage in reversed(self.stages) if stage.name == name), None)


def compile_request(
    request: Request,
    machine: Machine,
    engine: Engine | None = None,
    progress: Progress | None = None,
    gpu_tools: Path | None = None,
) -> Compilation:
    """Never raises: a fault is a diagnostic, and the stages up to it are in the trace.

    With no `engine`, it is the one that the options name. With no `gpu_tools`, no PTX or GCN is made.
    """
    make_room()
    tracer, start = Tracer(progress or Progress()), time.perf_counter()
    tracer.set_in_report(profile=profile_for(machine, request.submission.options).name)
    program = data = None

    def so_far(report: Report | None = None, **results: Any) -> Compilation:
        return Compilation(tracer.trace(), report or tracer.report(), tracer.stages, data, program=program, **results)

    try:
        engine = engine or engine_named(request.submission.options.engine)
        tracer.set_in_report(engine=EngineSummary(name=engine.name, version=engine.version))
        require_usable_edit(request)
        program, data = read(request, machine, tracer)
        try:
            lower(request, program, data, engine, tracer)
            # The engine may have written its code already, and the rest takes a while.
            if tracer.report().sources.llvm and not program.options.kernels:
                tracer.progress.traced(tracer.trace(), tracer.report())
            code = generate(program, engine, tracer)
        except DiagnosticError as error:
            tracer.set_in_trace(graph=engine.draw(tracer.stages, None))
            if error.diagnostic.code == "engine-error" and program.options.bisect and will_run(request):
                with suppress(DiagnosticError):  # an earlier pass may have gone wrong in silence
                    expectation = consult_reference(request, program, data, None, RaceSearch(None), tracer)
                    judge_stages(request, program, engine, None, expectation, tracer)
            raise
        if program.options.kernels:
            code = with_edited_kernels(code, program.options.kernels, tracer)
        tracer.set_timings(compile_ms=_ms_since(start))
        tracer.set_in_report(memory_behaviour=count_memory(code, program, data))
        if gpu_tools:
            add_gpu_view(code, gpu_tools, tracer)
        tracer.set_in_trace(graph=engine.draw(tracer.stages, code))
        tracer.progress.traced(tracer.trace(), tracer.report())
        if not (will_run(request) or isinstance(request, Export)):
            return so_far()

        races = engine.race_search(program, tracer.stages, code)
        expectation = consult_reference(request, program, data, code, races, tracer)
        suspect = judge_stages(request, program, engine, code, expectation, tracer)
        if expectation.kernel_fault:
            tracer.notes += filter(None, [races.if_found])
            raise DiagnosticError(expectation.kernel_fault)
        if code is None:
            report, outputs = judge_unbuilt(tracer.stages[-1], expectation, tracer.report())
            return so_far(with_blame(report, suspect), outputs=outputs)
        bundle = prepare(code, program, expectation, suspect)
        if isinstance(request, Export):
            tracer.step, report = "the export", tracer.report()
            return so_far(project=export_project(code.module, with_whole_slack(bundle), report.profile, report.caveats))
        return so_far(bundle=bundle)
    except Exception as error:
        fault, *offer = with_offer(as_diagnostic(error, tracer.step), request.submission.program)
        tracer.notes = [] if fault.code == "needs-script" else [*offer, *tracer.notes]
        return so_far(tracer.report().stopped("rejected", fault))


def make_room() -> None:
    """For deep and large trees of nodes."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LEVEL * limits.allowed("nesting_depth")))
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)


def lower(request: Request, program: Program, data: Data, engine: Engine, tracer: Tracer) -> None:
    """Traces each stage. However far they get, the constants that their texts need are kept."""
    tracer.set_in_report(profile=profile_for(program.machine, program.options).name)
    try:
        for stage in engine.lower(program, tracer):
            tracer.add_stage(stage)
    finally:
        kept = keep_constants(tracer.stages, data.constants, request)
        tracer.mark_portable(kept.suffices)
        tracer.progress.constants(kept.arrays)


def generate(program: Program, engine: Engine, tracer: Tracer) -> Code | None:
    if code := engine.generate(program, tracer.stages, tracer):
        tracer.set_in_trace(kernel_parameters=code.kernel_parameters)
        tracer.mark_launches(code.launches)
        tracer.set_in_report(libraries=code.program.libraries)
    return code


def consult_reference(
    request: Request, program: Program, data: Data, code: Code | None, races: RaceSearch, tracer: Tracer
) -> Expectation:
    """The inputs, and the outputs that they should give."""
    tracer.step, start = "the reference", time.perf_counter()
    last = tracer.stages[-1].module
    expectation = expect(
        program.module,
        races.module,
        code.module if code else last or program.module,
        data.inputs(),
        program.options,
        data.recorded.inputs,
        is_judged=_is_judged(request),
        has_barriers=races.has_barriers,
        precision=_specified_precision(data),
    )
    tracer.notes += expectation.diagnostics
    tracer.set_timings(reference_ms=_ms_since(start), reference_once_ms=expectation.slack.seconds_each * 1000)
    return expectation


def judge_stages(
    request: Request, program: Program, engine: Engine, code: Code | None, expectation: Expectation, tracer: Tracer
) -> Suspect | None:
    """With the option `bisect`, the finding is reported whatever the run gives."""
    is_asked, start = program.options.bisect, time.perf_counter()
    if not _is_judged(request) or not (is_asked or (engine.is_always_judged and not expectation.kernel_fault)):
        return None
    extent: Extent = "if wrong" if not is_asked else "first" if isinstance(request, Shrink) else "all"
    found = bisect(tracer.stages, expectation, extent)
    suspect = find_suspect(tracer.stages, found, code, expectation)
    if is_asked:
        tracer.notes.append(found.finding if found.is_last_right else suspect.finding)
    elif suspect.guilty.kind == "unknown" and not found.is_last_right:
        longer = {"fix": "Give the search more time, with `--bisect`.", "fix_options": {"bisect": True}}
        suspect = suspect.replace(finding=suspect.finding.replace(**longer))
    tracer.mark_judged(found.is_right, found.finding.pass_name if is_asked else None, suspect.guilty)
    tracer.set_timings(reference_ms=tracer.report().timings.reference_ms + _ms_since(start))
    return suspect


def prepare(code: Code, program: Program, expectation: Expectation, suspect: Suspect | None) -> Bundle:
    """All that a device worker needs."""
    suspect = None if code.program.generated_opencl else suspect  # no stage has made an edit
    built = code.program.replace(unchecked_reason=expectation.unchecked_reason, suspect=suspect)
    files = {name: np.frombuffer(data, np.uint8) for name, data in code.files.items()}
    bundle = Bundle(built, expectation.values, expectation.expected, expectation.slack.by_output, files=files)
    return with_original(bundle, program.module, expectation)


def _specified_precision(data: Data) -> str | None:
    """An engine with an importer of its own may read a model's last digits otherwise than we do."""
    if data.onnx is None:
        return None
    from compiler.frontends.onnx.precision import specified_precision

    return specified_precision(data.onnx)


def _is_judged(request: Request) -> bool:
    return request.is_judged if isinstance(request, Run) else not isinstance(request, Tune)


def as_diagnostic(error: Exception, step: str) -> Diagnostic:
    if isinstance(error, DiagnosticError):
        return error.diagnostic if error.diagnostic.pass_name else error.diagnostic.replace(pass_name=step)
    if isinstance(error, RecursionError | MemoryError):
        problem, fix = "needs more memory than the limit allows", limits.or_raise("memory_mb", "Use smaller shapes")
        if isinstance(error, RecursionError):  # in a chain of calls or of named values, which no one line shows
            problem = f"nests too deeply for {limits.described('nesting_depth')}"
            fix = limits.or_raise("nesting_depth", "Shorten long expressions, and chains of calls")
        return Diagnostic(code="limit-exceeded", message=f"In {step}, this program {problem}.", fix=fix, pass_name=step)
    where = traceback.extract_tb(error.__traceback__)[-1]
    return Diagnostic(
        code="internal",
        message=f"lowerlab itself failed in {step}: {type(error).__name__}: {error}. This is our bug, not yours.",
        fix="Please report it, with this program and its options.",
        pass_name=step,
        detail=f"in {where.name}, {where.filename.rpartition('/')[2]} line {where.lineno}",
    )


def _ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000
