"""From a submission to a trace, generated sources and a bundle that a device can run."""

from __future__ import annotations

import gc
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from compiler.analysis.work import outline_kernels
from compiler.codegen.llvm.generate import HostCode, generate_host, resolve_host
from compiler.codegen.opencl.generate import generate_kernels
from compiler.common import limits
from compiler.common.arrays import Array, unpack_given
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.text import text_of
from compiler.drawing import draw_graph
from compiler.export.project import export_project
from compiler.frontends.model_comments import input_aliases, input_comment
from compiler.frontends.model_text import ImportedModel
from compiler.frontends.program import import_model, read_program, read_script, read_script_steps
from compiler.ir.expr import Buffer, Var
from compiler.ir.module import LoopFunction, Module, Target
from compiler.ir.origin import NOWHERE, fault
from compiler.ir.signature import output_keys, parameters
from compiler.ir.stmt import CallLibrary
from compiler.ir.target import DEVICE_KINDS, HOST_KINDS, hosts_named, kind_name
from compiler.ir.visit import statements
from compiler.job.choose import needs_device
from compiler.job.machine import GENERIC_GPU, Host, Machine
from compiler.job.options import Options
from compiler.job.script import ScriptOption, as_assignments, options_in_force, traced_to_script
from compiler.job.submission import Submission
from compiler.job.tuning import device_key
from compiler.lifetimes import chart_lifetimes
from compiler.passes.base import Context
from compiler.passes.plan_memory import plan_memory
from compiler.passes.runner import PassRun, Runner
from compiler.passes.script_runner import lower_as_scripted, steps_to_come, under_options
from compiler.reference.bisection import NamedStage, bisect
from compiler.reference.constants import fill_constants
from compiler.reference.disputes import with_original
from compiler.reference.expect import Expectation, expect
from compiler.reference.input_names import name_inputs
from compiler.reference.inputs import input_recipes
from compiler.reference.seeding import Seeding, read_seeding
from compiler.reference.unbuilt import judge_unbuilt
from compiler.results.bundle import Argument, BuiltProgram, Bundle
from compiler.results.diagram import Diagram
from compiler.results.lifetimes import Lifetimes
from compiler.results.report import Check, MemoryUse, Model, Report, Sources, Timings
from compiler.results.trace import Listing, Trace
from compiler.stage_constants import keep_constants
from compiler.tracing import Tracer

_OF_PASTES = ("text-ignored", "curly-quotes", "script-target")
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000  # nodes form no cycles, so looking for some every 700 is wasted time
_FRAMES_PER_LEVEL = 8  # of nesting. The default depth is well inside the C stack


@dataclass(frozen=True)
class Compilation:
    trace: Trace
    report: Report
    bundle: Bundle | None  # None if the program was refused, or if no run was asked for
    stages: dict[str, Module] = field(default_factory=dict)  # the module after each pass, by the pass's name
    project: bytes | None = None  # a zip archive, if an export was asked for
    parsed_constants: dict[str, Array] = field(default_factory=dict)  # what the program's own text needs beside it
    outputs: dict[str, Array] | None = None  # in place of a bundle, for a script that builds nothing


def compile_submission(
    submission: Submission,
    machine: Machine,
    *,
    prepare: bool = True,
    consult_reference: bool = True,
    on_pass: Callable[[str], None] | None = None,
    on_imported: Callable[[ImportedModel], None] | None = None,
    on_constants: Callable[[dict[str, Array]], None] | None = None,
    on_traced: Callable[[Trace, Report], None] | None = None,
) -> Compilation:
    """Never raises: a fault is a diagnostic, and the stages up to it are in the trace.

    `on_constants` is given what the stages' texts need beside them, if that is more than the program's own weights.
    `on_traced` is called once the passes and sources are ready. Only then, and only with `prepare`, does the reference
    work out the outputs that the run should give.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LEVEL * limits.allowed("nesting_depth")))
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    job = _Job(submission, machine, on_pass)
    try:
        job.read(on_imported)
        job.translate(on_constants)
        if on_traced:
            on_traced(job.trace(), job.report())
        if submission.options.export:
            project = job.export()
            return Compilation(job.trace(), job.report(), None, project=project)
        if prepare and not job.scripted.is_built:
            return job.judge_unbuilt()
        bundle = job.prepare(consult_reference) if prepare else None
        return job.result(job.report(), bundle)
    except Exception as error:
        return job.result(job.report().stopped("rejected", _as_diagnostic(error, job.step)))


class _Job:
    """Keeps what has been done so far, so that a fault loses none of it."""

    def __init__(self, submission: Submission, machine: Machine, on_pass: Callable[[str], None] | None) -> None:
        self.submission, self.options, self.machine, self.on_pass = submission, submission.options, machine, on_pass
        use_own = self.options.profile != "generic-gpu"
        self.profile = machine.device.profile if machine.device and use_own else GENERIC_GPU
        self.step = "Parse"
        self.started = time.perf_counter()
        self.model: Model | None = None
        self.graph: Diagram | None = None
        self.tracer = Tracer()
        self.notes: list[Diagnostic] = []
        self.script: dict[str, ScriptOption] = {}
        self.memory: list[MemoryUse] = []
        self.lifetimes: Lifetimes | None = None
        self.history: list[NamedStage] = []  # one for each stage of the trace
        self.footer = ""
        self.listings: dict[str, Listing] = {}
        self.kernel_parameters: dict[str, list[str]] = {}
        self.timings = Timings()
        self.target = ""
        self.first_wrong_pass: str | None = None
        self.libraries: set[str] = set()

    @property
    def stages(self) -> dict[str, Module]:
        return dict(self.history)

    def read(self, on_imported: Callable[[ImportedModel], None] | None) -> None:
        """A model becomes Relax text first, and from there on is a program like any other."""
        pasted = self.submission
        self.scripted = under_options(read_script_steps(pasted), self.options, self.notes)
        if imported := import_model(self.submission, self.notes, self.scripted.lines):
            if self.scripted.refusal:  # now, while lines still count in the pasted text
                raise self.scripted.refusal
            self.model = imported.model
            self.submission = replace(self.submission, program=imported.model.text.encode(), constants=None)
            if on_imported:
                on_imported(imported)
        parsed = read_program(self.submission, self.notes, self.scripted.lines)
        self._follow_script(pasted)
        text = text_of(self.submission.program)
        self.aliases, self.recorded = input_aliases(text), read_seeding(text)
        self.filled = fill_constants(
            parsed, self.submission, imported.weights if imported else {}, self.recorded.stand_ins
        )
        self.submission = replace(self.submission, inputs=self.filled.inputs)
        self.history.append(NamedStage("Parse", self.filled.module))
        self.notes += self.filled.notes
        self.tracer.parsed(self.filled.module, _ms_since(self.started))
        self.footer = self._footer(self.filled.module)
        if self.scripted.refusal:
            raise self.scripted.refusal

    def _footer(self, source: Module) -> str:
        """What a stage's text has to say about the inputs and the target."""
        recipes = {}
        with suppress(DiagnosticError, RecursionError):  # these are reported later, once the passes are on show
            given = unpack_given(name_inputs(source, self.submission, self.aliases).inputs)
            recipes = input_recipes(source, given, self.options, self.recorded.inputs)
        renamed = "".join(f"{input_comment(*pair)}\n" for pair in self.aliases.items())
        return renamed + Seeding(recipes, self.filled.stand_ins).as_comments() + as_assignments(self.script)

    def _follow_script(self, pasted: Submission) -> None:
        """The machine was chosen before the text was read. If the script asks for `llvm`, its processor will do."""
        self.script = read_script(pasted, self.notes)
        self.options = options_in_force(self.options, self.script)
        if self.script and not needs_device(self.options):
            self.machine, self.profile = self.machine.replace(device=None), GENERIC_GPU
        if self.model:  # from here on, lines count in the model's Relax text
            unplaced = dict.fromkeys(("line", "column", "end_line", "end_column"))
            self.notes[:] = [
                each.replace(**unplaced, related=[]) if each.code in _OF_PASTES else each for each in self.notes
            ]
            self.script = {name: each.replace(place={}) for name, each in self.script.items()}
            steps = (replace(step, origin=NOWHERE) for step in self.scripted.steps)
            self.scripted = replace(self.scripted, steps=tuple(steps))

    def translate(self, on_constants: Callable[[dict[str, Array]], None] | None) -> None:
        try:
            self._lower()
        except DiagnosticError:
            self.graph = draw_graph(self.stages, None, {})
            raise
        finally:
            kept = keep_constants([stage.module for stage in self.history], self.filled, self.options)
            self.tracer.mark_portable(kept.suffices, steps_to_come(self.scripted, self.tracer.passes))
            if kept.arrays and on_constants:
                on_constants(kept.arrays)
        if self.scripted.is_built:
            self.graph = draw_graph(self.stages, self.final, self.host_code.symbols)
        else:
            self.graph = draw_graph(self.stages, None, {})

    def _lower(self) -> None:
        source = self.stages["Parse"]
        context = Context(self.options, self.profile, _target_of(self.options), notes=self.notes, memory=self.memory)
        context.device = device_key(self.machine, self.options)
        context.libraries = self.machine.device.libraries if self.machine.device else None
        self.final = lower_as_scripted(Runner(context, self._observe, self._begin), source, self.scripted, context)
        if self.scripted.is_built:
            self._generate()
        self.timings = Timings(compile_ms=_ms_since(self.started))

    def _generate(self) -> None:
        self.target = self.final.loop_function(self.final.entry).memory
        self.libraries = {
            call.library
            for each in self.final.loop_functions()
            for call in statements(each.body)
            if isinstance(call, CallLibrary)
        }
        self._begin("OpenCL generation")
        kernels, self.kernel_parameters = generate_kernels(self.final)
        self._keep(opencl=kernels)
        self._begin("LLVM generation")
        self.host: Host = resolve_host(_host_string(self.options, self.machine.host), self.machine.host)
        self.host_code: HostCode = generate_host(self.final, self.host)
        self._keep(llvm=self.host_code.llvm, assembly=self.host_code.assembly)

    def judge_unbuilt(self) -> Compilation:
        expectation = self._expect(self.final)
        report, outputs = judge_unbuilt(self.final, expectation, self.report())
        return self.result(report, outputs=outputs)

    def result(
        self, report: Report, bundle: Bundle | None = None, outputs: dict[str, Array] | None = None
    ) -> Compilation:
        needed = self.filled.needed_by(self.filled.module) | self.filled.weights if self.history else {}
        return Compilation(self.trace(), report, bundle, self.stages, parsed_constants=needed, outputs=outputs)

    def prepare(self, consult_reference: bool = True) -> Bundle:
        source, entry = self.stages["Parse"], self.final.loop_function(self.final.entry)
        expectation = self._expect(self.stages.get("ThreadSync", source) if consult_reference else None)
        keys = output_keys(self.final, entry)
        if isinstance(written := source.functions[source.entry], LoopFunction):
            keys |= output_keys(source, written)  # an output stays one, even if no store to it has survived
        program = BuiltProgram(
            entry=self.host_code.entry,
            llvm=self.host_code.llvm.text,
            llvm_origins=self.host_code.llvm.origins,
            opencl=self.listings["opencl"].text,
            opencl_origins=self.listings["opencl"].origins,
            host=self.host,
            memory=entry.memory,
            device=self.machine.device.id if self.machine.device else None,
            arguments=[
                Argument(
                    name=each.name,
                    scalar=isinstance(each, Var),
                    output=keys.get(each.name),
                    is_result=each.name in (entry.results or ()),
                    on_host=isinstance(each, Buffer) and each.on_host,
                    origin=each.origin.for_line_map(),
                )
                for each in parameters(entry)
            ],
            launch_sites=self.host_code.launch_sites,
            outlines=outline_kernels(self.final),
            repeat=self.options.repeat,
            unchecked_reason=expectation.unchecked_reason,
        )
        bundle = Bundle(program, expectation.values, expectation.expected, expectation.slack.by_output)
        return with_original(bundle, source, expectation)

    def _expect(self, synced: Module | None) -> Expectation:
        self.step, start, source = "the reference", time.perf_counter(), self.stages["Parse"]
        inputs = name_inputs(source, self.submission, self.aliases).inputs
        expectation = expect(
            source, synced, self.final, inputs, self.options, self.recorded.inputs, has_barriers=self.scripted.is_built
        )
        self.notes += expectation.diagnostics
        if self.options.bisect and synced:
            finding, is_right = bisect(self.history, expectation, to_the_end=not self.options.shrink)
            self.notes.append(finding)
            self.first_wrong_pass = finding.pass_name
            self.tracer.mark_judged(is_right)
        once_ms = expectation.slack.seconds_each * 1000
        self.timings = self.timings.replace(reference_ms=_ms_since(start), reference_once_ms=once_ms)
        if expectation.kernel_fault:
            raise DiagnosticError(expectation.kernel_fault)
        return expectation

    def export(self) -> bytes:
        bundle = self.prepare()
        self.step = "the export"
        return export_project(self.final, bundle, self.profile.name, self.report().caveats)

    def trace(self) -> Trace:
        origins = {name: each.origins for name, each in self.listings.items()}
        return self.tracer.trace().replace(
            source_origins=origins, graph=self.graph, kernel_parameters=self.kernel_parameters, footer=self.footer
        )

    def report(self) -> Report:
        parsed = self.stages.get("Parse")
        return Report(
            diagnostics=[traced_to_script(each, self.script) for each in self.notes],
            script_options=self.script,
            model=self.model,
            passes=self.tracer.passes,
            sources=Sources(**{name: listing.text for name, listing in self.listings.items()}),
            target=self.target,
            profile=self.profile.name if self.target != "llvm" else "",
            check=Check(first_wrong_pass=self.first_wrong_pass),
            libraries=sorted(self.libraries),
            constant_bytes=sum(each.nbytes for each in parsed.constants.values()) if parsed else 0,
            memory=self.memory,
            lifetimes=self.lifetimes,
            timings=self.timings,
        )

    def _keep(self, **listings: Listing) -> None:
        for name, listing in listings.items():
            self.tracer.count(listing)
            self.listings[name] = listing

    def _begin(self, step: str) -> None:
        self.step = step
        if self.on_pass:
            self.on_pass(step)

    def _observe(self, outcome: PassRun) -> None:
        if outcome.compiler_pass is plan_memory:
            before = self.history[-1].module
            self.lifetimes = chart_lifetimes(before, outcome.module, is_off=outcome.disabled)
        self.history.append(NamedStage(outcome.compiler_pass.name, outcome.module))
        self.tracer.observe(outcome)


def _target_of(options: Options) -> Target:
    """A device given as the host is let through: VerifyTargets explains it, with the earlier passes on show."""
    kind, hosts = kind_name(options.target), hosts_named(options.target, options.host)
    if kind not in ("opencl", *HOST_KINDS):
        message = f"lowerlab has no target `{kind}`. It compiles for `opencl` and for `llvm`."
        fix = "Use `--target opencl`: it runs kernels written for any GPU."
        raise fault(NOWHERE, "unsupported", message, fix, fix_options={"target": "opencl"})
    if any(host in DEVICE_KINDS for host in hosts):
        return Target("opencl" if kind == "opencl" else "llvm", "opencl")
    if hosts[0] not in HOST_KINDS:
        message = f"lowerlab has no host `{hosts[0]}`. Its host code is compiled by LLVM."
        raise fault(NOWHERE, "unsupported", message, "Use `--host llvm`.", fix_options={"host": "llvm"})
    return Target("opencl", "llvm") if kind == "opencl" else Target("llvm")


def _host_string(options: Options, here: Host) -> str:
    """With `--target "llvm -mtriple=..."` the target is the host.

    An export leaves this machine, so it is for any processor of this kind unless one is named.
    """
    is_detailed = kind_name(options.target) == "llvm" and len(options.target.split()) > 1
    chosen = options.target if is_detailed else options.host
    chosen = chosen if kind_name(chosen) == "llvm" else "llvm"
    return f"{chosen} -mtriple={here.triple}" if options.export and "mtriple" not in chosen else chosen


def _as_diagnostic(error: Exception, step: str) -> Diagnostic:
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
