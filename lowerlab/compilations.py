"""What was compiled for a run on this machine, kept for the next run of that program. The run is never left out."""

from __future__ import annotations

import io
import sys
import zipfile
from pathlib import Path

from compiler.common.contents import LARGE_BYTES
from compiler.job.engines import OUR_ENGINE
from compiler.job.machine import Machine
from compiler.job.requests import Request, Run
from compiler.results.report import Report
from tasks.disk_cache import DiskCache, key_of
from tasks.repeatable import compiler_digest, is_repeatable
from tasks.request_parts import request_as_parts
from tasks.sandbox.gpu_tools import gpu_tools_folder
from tasks.settings import Settings
from tasks.steps import Outcome


class EarlierCompilation:
    """Its trace, its report, and its bundle with the generated code and the reference's outputs.

    It is looked for before the machine is known, so that is kept beside them and not in the key.
    """

    def __init__(self, request: Request, settings: Settings) -> None:
        self._cache, self._key = DiskCache("compilations", settings), ""
        self._parts: dict[str, bytes] = {}
        submission = request.submission
        if isinstance(request, Run) and submission.options.engine == OUR_ENGINE and submission.size <= LARGE_BYTES:
            told = (each for part in request_as_parts(request).items() for each in part)
            self._key = key_of(*told, repr(settings), *_software())
            if data := self._cache.get(self._key):
                with zipfile.ZipFile(io.BytesIO(data)) as archive:
                    self._parts = {name: archive.read(name) for name in archive.namelist()}

    @property
    def exists(self) -> bool:
        return bool(self._parts)

    def for_machine(self, machine: Machine) -> Outcome | None:
        if self._parts.get("machine") != machine.model_dump_json().encode():
            return None
        return Outcome(Report.model_validate_json(self._parts["report"]), self._parts["trace"], self._parts["bundle"])

    def keep(self, machine: Machine, compiled: Outcome, final: Report) -> None:
        """Only the `final` report tells whether the reference had time to finish. A bundle in a file is too large."""
        if self._key and compiled.trace and isinstance(compiled.bundle, bytes) and is_repeatable(final):
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                archive.writestr("machine", machine.model_dump_json())
                archive.writestr("report", compiled.report.model_dump_json())
                archive.writestr("trace", compiled.trace)
                archive.writestr("bundle", compiled.bundle)
            self._cache.put(self._key, packed.getvalue())


def _software() -> list[str]:
    """Our own code, Python, each installed package's version, and the tools that make PTX and GCN."""
    packages = [each.name for folder in sys.path for each in Path(folder).glob("*.dist-info")]
    tools = [each.name for each in gpu_tools_folder().glob("conda-meta/*.json")]
    return [compiler_digest(), sys.version, *sorted(packages + tools)]
