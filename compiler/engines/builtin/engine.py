"""lowerlab's own engine. `lower` turns the runs of passes into stages, and `generate` writes the last as code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from compiler.analysis.work import outline_kernels
from compiler.codegen.llvm.generate import generate_host
from compiler.codegen.llvm.hosts import resolve_host
from compiler.codegen.opencl.generate import generate_kernels
from compiler.common.side import Side
from compiler.engines.builtin import scripted
from compiler.engines.builtin.drawing import draw_graph
from compiler.engines.builtin.lifetimes import chart_lifetimes
from compiler.engines.builtin.runner import PassRun
from compiler.engines.builtin.targets import host_string, target_of
from compiler.engines.engine import Code, Engine, Log, Program, Stage
from compiler.ir.expr import Buffer, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import join_origins
from compiler.ir.printer.module import print_mark
from compiler.ir.signature import output_keys, parameters, shape_holders
from compiler.ir.stmt import For, If
from compiler.job.profiles import profile_for
from compiler.job.tuning import device_key
from compiler.passes.base import Context, as_paragraphs
from compiler.passes.pipeline import PASSES
from compiler.passes.placement.plan_devices import plan_devices
from compiler.passes.plan_memory import plan_memory
from compiler.passes.split.thread_sync import thread_sync
from compiler.results.bundle import Argument, BuiltProgram
from compiler.results.diagram import Diagram
from compiler.results.trace import RuleFired
from compiler.targets.opencl_c import OPENCL_C

_BEFORE_PLACEMENT = list(PASSES)[: list(PASSES).index(plan_devices.name)]


class BuiltinEngine(Engine):
    name = "lowerlab"
    version = version("lowerlab")

    def lower(self, program: Program, log: Log) -> Iterator[Stage]:
        options, machine, source = program.options, program.machine, program.module
        context = Context(
            options,
            profile_for(machine, options),
            target_of(options),
            OPENCL_C,
            libraries=machine.device.libraries if machine.device else None,
            device=device_key(machine, options),
            notes=log.notes,
        )
        for run, steps_to_come in scripted.lower(source, program.script, context, log.begin):
            is_scripted = run.phase == scripted.PHASE  # such a stage has the whole pipeline still before it
            name, said = run.compiler_pass.name, run.context
            is_plan = run.compiler_pass is plan_memory
            yield Stage(
                name,
                run.after,
                phase=run.phase,
                lesson=run.compiler_pass.lesson,
                ms=run.ms,
                disabled=run.disabled,
                failed=run.failed,
                mark=print_mark(run.after, (source.stage or "Parse") if is_scripted else name),
                script=steps_to_come,
                rules=_rules_fired(said),
                remarks=said.remarks,
                steps=said.steps,
                steps_pane=said.schedule.pane if said.schedule else "schedule",
                target_side=" " if is_scripted else _target_side(run),
                memory=said.memory,
                lifetimes=chart_lifetimes(run.before, run.after, is_off=run.disabled) if is_plan else None,
            )

    def generate(self, program: Program, stages: Sequence[Stage], log: Log) -> Code | None:
        if not program.script.is_built:
            return None
        final, machine = stages[-1].module, program.machine
        assert final
        log.set_target(side := final.loop_function(final.entry).memory)
        log.begin("OpenCL generation")
        kernels, kernel_parameters, kernel_lines = generate_kernels(final, arguments_may_overlap=program.leaves_machine)
        log.add_source("opencl", kernels)
        log.begin("LLVM generation")
        host = resolve_host(host_string(program.options, machine.host, program.leaves_machine), machine.host)
        host_code = generate_host(final, host)
        log.add_source("llvm", host_code.llvm)
        log.add_source("assembly", host_code.assembly)
        built = BuiltProgram(
            entry=host_code.entry,
            llvm=host_code.llvm.text,
            opencl=kernels.text,
            opencl_origins=kernels.origins,
            host=host,
            memory=side,
            device=machine.device.id if machine.device else None,
            arguments=arguments_of(program.module, final),
            launch_sites=host_code.launch_sites,
            function_origins=host_code.llvm.origins_by_function() | kernels.origins_by_function(),
            call_sites=host_code.call_sites,
            entry_has_loops=host_code.entry_has_loops,
            outlines=outline_kernels(final),
            repeat=program.options.repeat,
        )
        synchronized = _by_name(stages).get(thread_sync.name, program.module)
        return Code(
            built,
            final,
            synchronized,
            symbols=host_code.symbols,
            kernel_parameters=kernel_parameters,
            kernel_lines=kernel_lines,
        )

    def draw(self, stages: Sequence[Stage], code: Code | None) -> Diagram | None:
        return draw_graph(_by_name(stages), code.module if code else None, code.symbols if code else {})


BUILTIN = BuiltinEngine()


def _by_name(stages: Sequence[Stage]) -> dict[str, Module]:
    return {stage.name: stage.module for stage in stages if stage.module}


def _rules_fired(context: Context) -> list[RuleFired]:
    return [
        RuleFired(
            name=rule.name,
            law=as_paragraphs(rule.apply),
            count=len(origins),
            lines=join_origins(origins).lines,
            keywords=[word for kind, word in ((For, "for"), (If, "if")) if kind in rule.classes],
        )
        for rule, origins in context.fired.items()
    ]


def _target_side(run: PassRun) -> str:
    """Blank until devices have been planned. A PlanDevices that changed nothing may have stopped at a conflict."""
    is_unplanned = run.compiler_pass is plan_devices and run.after.functions == run.before.functions
    if is_unplanned or run.compiler_pass.name in _BEFORE_PLACEMENT:
        return " "
    return "d" if run.context.target.kind is Side.DEVICE else "h"


def arguments_of(source: Module, final: Module) -> list[Argument]:
    entry = final.loop_function(final.entry)
    keys, holders = output_keys(final, entry), shape_holders(entry)
    if isinstance(written := source.functions[source.entry], LoopFunction):
        keys |= output_keys(source, written)  # an output stays one, even if no store to it has survived
    return [
        Argument(
            name=each.name,
            scalar=isinstance(each, Var),
            output=keys.get(each.name),
            is_result=each.name in (*(entry.results or ()), *holders.values()),
            shape_holder=holders.get(each.name),
            on_host=isinstance(each, Buffer) and each.on_host,
            origin=each.origin.for_line_map(),
        )
        for each in parameters(entry)
    ]
