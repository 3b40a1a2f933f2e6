"""Runs a program on TVM's own runtime, on this machine's processor."""

from __future__ import annotations

import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compiler.common.arrays import Array, pack_arrays, unpack_arrays
from compiler.common.diagnostic import DiagnosticError
from compiler.engines.tvm.events import Began, Called, Event, TvmCall, TvmJob
from compiler.engines.tvm.faults import engine_error
from compiler.engines.tvm.jobs import JobAndFiles
from compiler.engines.tvm.process import TvmStopped, process_of
from compiler.job.choose import target_fields
from compiler.job.engines import InstalledEngine
from compiler.results.bundle import Bundle
from compiler.runtime.timing import BUDGET_SECONDS


class TvmRun:
    """Making one sets TVM to work: it builds the program, and then calls it again and again."""

    def __init__(self, bundle: Bundle, installed: InstalledEngine) -> None:
        program, asked = bundle.program, bundle.program.engine_job
        assert asked
        has_result, self._returns = asked.is_graph or bool(asked.returns), asked.returns
        self._keys = None if has_result else [each.output for each in program.arguments]
        self._version, self._folder = installed.version, Path(tempfile.mkdtemp())
        call = TvmCall(
            entry=program.entry,
            is_graph=asked.is_graph,
            has_result=has_result,
            scalars=[each.scalar for each in program.arguments],
            repeat=program.repeat,
            seconds=BUDGET_SECONDS,
        )
        arguments = {f"arr_{at}": bundle.values[each.name] for at, each in enumerate(program.arguments)}
        (self._folder / "arguments.npz").write_bytes(pack_arrays(arguments))
        files = {name: data.tobytes() for name, data in bundle.files.items()}
        job = JobAndFiles(TvmJob.model_validate_json(asked.job).replace(call=call), files).placed_in(self._folder)
        self._names_a_processor = not {"mcpu", "mattr"}.isdisjoint(target_fields(job.target))
        self._events = self._explained(process_of(installed).ask(job))

    def wait_until_built(self) -> None:
        next(event for event in self._events if isinstance(event, Began) and event.name == "run")

    def finish(self) -> tuple[dict[str, Array], list[float]]:
        """The outputs of the first call, and the milliseconds of each."""
        calls_ms = [event.ms for event in self._events if isinstance(event, Called)]
        saved = unpack_arrays((self._folder / "outputs.npz").read_bytes())
        results = [array.astype(self._returns or array.dtype, copy=False) for array in saved.values()]
        keys = self._keys or map(str, range(len(results)))
        return {key: array for key, array in zip(keys, results, strict=True) if key is not None}, calls_ms

    def close(self) -> None:
        shutil.rmtree(self._folder)

    def _explained(self, events: Iterator[Event]) -> Iterator[Event]:
        try:
            yield from events
        except TvmStopped as stop:
            if self._names_a_processor and str(stop) == signal.strsignal(signal.SIGILL):
                message = "The target names a processor with instructions that this machine's lacks, so it cannot run."
                raise DiagnosticError.saying("foreign-host", message, "Leave out `mcpu` and `mattr`.") from None
            raise DiagnosticError(engine_error(stop, self._version, "its runtime").replace(pass_name=None)) from None
