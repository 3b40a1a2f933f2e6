"""Compile once, call many times: a program that stays loaded in its caller's process, with its weights in place."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

from compiler.common import limits
from compiler.common.arrays import Array
from compiler.common.diagnostic import DiagnosticError
from compiler.common.side import Side
from compiler.compile import Compilation, compile_request
from compiler.job.requests import Run
from compiler.job.wording import diagnostic_reworded, in_python
from compiler.reference.entry import entry_parameters
from compiler.reference.inputs import complete, draw_inputs, seeded_names
from compiler.runtime.jit import JitEntry
from compiler.runtime.loaded import LoadedProgram
from lowerlab.api import Inputs, Program, submission_of
from lowerlab.nested import flat_names, in_order_of
from lowerlab.tensors import array_of
from lowerlab.this_process import this_machine
from tasks.settings import Settings


def load(program: Program, inputs: Inputs = None, **options: Any) -> Compiled:
    """Compile a program, to call it on any inputs that its signature allows. A fault is a `DiagnosticError`.

    The arguments are those of `run`. `inputs` are needed only to export a live PyTorch module, or to specialise on.
    """
    submission = submission_of(program, inputs, options)
    limits.enforce(Settings.from_environment().with_room_for(submission.size))
    machine = this_machine(submission.options.target, submission.options.device)
    compilation = compile_request(Run(submission, is_judged=False), machine)
    if compilation.report.status != "ok":
        raise DiagnosticError(diagnostic_reworded(compilation.report.diagnostics[0], in_python))
    return Compiled(compilation)


class Compiled:
    """Its calls are neither confined nor checked against the reference. Use it from one thread at a time."""

    def __init__(self, compilation: Compilation) -> None:
        bundle, final = compilation.bundle, compilation.stages[-1].module
        if not (bundle and final and compilation.program and compilation.data) or bundle.program.engine_job:
            message = "This program has no code that lowerlab's runtime can load."
            raise DiagnosticError.saying("unsupported", message, "Use lowerlab's own engine, or `lowerlab.run`.")
        self.report = compilation.report
        self._source, self._final, self._options = compilation.program.module, final, compilation.program.options
        self._aliases = compilation.data.aliases
        params = entry_parameters(self._source)
        self.input_names = [each.name for each in params if not each.is_output and each.name not in final.constants]
        with ExitStack() as held:
            device = None
            if bundle.program.memory is not Side.HOST:
                from compiler.runtime.devices import open_device  # only now, so that `llvm` never loads OpenCL

                device = open_device(bundle.program.device)
                if not all(site.is_library for site in bundle.program.launch_sites):
                    device.build(bundle.program.opencl, bundle.program.opencl_origins)
            entry = held.enter_context(closing(JitEntry(bundle.program)))
            self._program: LoadedProgram | None = held.enter_context(closing(LoadedProgram(bundle, entry, device)))
            self._held = held.pop_all()

    def __call__(self, /, *args: Any, **keywords: Any) -> tuple[Array, ...]:
        """The outputs, in order. Arrays and tensors go by position or by name, and may be in tuples or dictionaries."""
        if self._program is None:
            raise ValueError("The program has been closed.")
        values, _ = draw_inputs(self._source, self._by_parameter(args, keywords), self._options)
        arguments = complete(self._final, values)
        self._program.set_arguments(
            {name: each for name, each in arguments.items() if name not in self._final.constants}
        )
        self._program.call()
        outputs = self._program.read_outputs()
        self._program.copies.clear()
        return tuple(outputs.values())

    def close(self) -> None:
        self._program = None
        self._held.close()

    def __enter__(self) -> Compiled:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _by_parameter(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Array]:
        listed = in_order_of(self.input_names, args)
        given = dict(zip(self.input_names, listed, strict=False))
        named = {self._aliases.get(name, name): each for name, each in flat_names(keywords).items()}
        named = {name if name in self.input_names else name.lower(): each for name, each in named.items()}
        arrays = {name: array_of(each) for name, each in (given | named).items()}
        if len(arrays) < len(listed) + len(named) or seeded_names(self._source, arrays, self._options):
            takes = ", ".join(f"`{name}`" for name in self.input_names) or "no input"
            gets = ", ".join([f"{len(listed)} by position", *(f"`{name}`" for name in named)])
            message = f"The program takes {takes}, but is given {gets}."
            raise DiagnosticError.saying("bad-input", message, "Give one array for each input.")
        return arrays
