"""The Python API: the command's `run`, `compile`, `tune` and `export`, with arrays for files."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from compiler.common.arrays import UNNAMED, Array, pack_arrays, unpack_arrays
from compiler.common.text import text_of
from compiler.job.options import Options
from compiler.job.requests import Export, Request, Run, Tune, request_for
from compiler.job.script import chosen_over_script
from compiler.job.submission import Submission
from compiler.job.wording import diagnostic_reworded, in_python
from compiler.results.project import may_hold_export, unpack_project
from compiler.results.report import Report
from compiler.results.trace import Trace
from lowerlab.launchers import start_launchers
from lowerlab.local import do_job
from lowerlab.model_files import model_in, read_with_data
from lowerlab.records import RecordsFile
from lowerlab.stage_files import with_files_beside
from lowerlab.tensors import array_of
from tasks.steps import Observer, Outcome

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch.export import ExportedProgram
    from torch.nn import Module

Program: TypeAlias = "str | bytes | os.PathLike[str] | ModelProto | Module | ExportedProgram"
Inputs: TypeAlias = Mapping[str, ArrayLike] | ArrayLike | os.PathLike[str] | None


@dataclass(frozen=True, repr=False)
class Result:
    """A fault in the program is not raised: it is in `report.status` and `report.diagnostics`."""

    report: Report
    outputs: dict[str, Array]
    trace: Trace  # `trace.text(n)` is the module after `report.passes[n]`

    def __repr__(self) -> str:
        report = self.report
        facts = [
            report.status,
            *(f"{found.code}: {found.message}" for found in report.diagnostics),
        ]
        if report.device and self.outputs:
            facts.append(f"{report.timings.run_ms:.3g} ms on {report.device.name}, reference: {report.check.verdict}")
            facts += report.caveats
        for key, array in self.outputs.items():
            name = f" ({report.output_names[key]})" if key in report.output_names else ""
            facts.append(f"{key}{name}: {array.dtype}{list(array.shape)}")
        return f"<lowerlab.Result {'; '.join(facts)}>"

    def _repr_html_(self) -> str:
        from lowerlab.notebook import as_html

        return as_html(self.report, self.trace)


def run(program: Program, inputs: Inputs = None, **options: Any) -> Result:
    """Compile and run a program, given as text, a path or a model. Inputs that are not given are drawn from the seed.

    `inputs` are arrays by name, the one array of a program with one input, or the path of an .npz or .npy file.
    The options are the command's, with underscores: `target="llvm"`, `dim={"n": 32}`.
    """
    return result_of(_do(request_for(submission_of(program, inputs, options))))


def compile(program: Program, inputs: Inputs = None, **options: Any) -> Result:
    """Lower a program to its sources without running it. No device is needed."""
    return result_of(_do(request_for(submission_of(program, inputs, options), to_run=False)))


def tune(
    program: Program, inputs: Inputs = None, *, trials: int = 64, records: str | os.PathLike[str] = "", **options: Any
) -> Result:
    """Search for faster schedules, then run the program with them. `report.tuning` tells of the search.

    `records` is earlier records to resume from. If it is a path, each trial is also appended to that file.
    """
    if trials < 1:
        raise ValueError("A search needs at least one trial.")
    observer = Observer()
    if _is_path(records):
        observer = RecordsFile(Path(records))
        records = observer.text
    return result_of(
        _do(Tune(submission_of(program, inputs, options | {"trials": trials, "records": records})), observer)
    )


def export(program: Program, directory: str | os.PathLike[str], inputs: Inputs = None, **options: Any) -> Result:
    """Write a program as a C project, whose `make test` checks it on `inputs`. A refused program writes nothing."""
    folder = Path(directory)
    if not may_hold_export(folder):
        raise FileExistsError(f"'{folder}' is not empty, and is not an earlier export. Name a new folder.")
    outcome = _do(Export(submission_of(program, inputs, options)))
    if outcome.project:
        unpack_project(outcome.project, folder)
    return result_of(outcome)


def submission_of(program: Program, inputs: Inputs, options: dict[str, Any]) -> Submission:
    if "torch" in sys.modules:
        from lowerlab import pytorch

        if pytorch.is_model(program):
            program, inputs = pytorch.saved(program, inputs)
    if path := _path_of(program):
        base = with_files_beside(read_with_data(model_in(path)), path.parent, _packed(inputs))
    else:
        base = Submission(_read(program), inputs=_packed(inputs))
    return replace(base, options=_options(base.options.model_dump(exclude_defaults=True) | options))


def _do(request: Request, observer: Observer | None = None) -> Outcome:
    with start_launchers(may_reuse=isinstance(request, Run)) as launchers:
        return do_job(launchers, request, observer or Observer())


def result_of(outcome: Outcome) -> Result:
    diagnostics = [diagnostic_reworded(each, in_python) for each in outcome.report.diagnostics]
    return Result(
        outcome.report.replace(diagnostics=diagnostics),
        unpack_arrays(outcome.outputs) if outcome.outputs else {},
        Trace.model_validate_json(outcome.trace) if outcome.trace else Trace(),
    )


def _options(options: dict[str, Any]) -> Options:
    for name in ("schedule", "kernels"):
        if isinstance(options.get(name), os.PathLike):
            options[name] = text_of(_read(options[name]))
    if _is_path(options.get("records")):
        options["records"] = text_of(Path(options["records"]).read_bytes())
    return Options.model_validate(chosen_over_script(options) | options)


def _is_path(records: object) -> bool:
    """A record has braces, and a file's name has none."""
    return isinstance(records, os.PathLike) or (isinstance(records, str) and bool(re.fullmatch(r"[^{\n]+", records)))


def _packed(inputs: Inputs) -> bytes | None:
    match inputs:
        case None:
            return None
        case str() | os.PathLike():
            return Path(inputs).read_bytes()
        case Mapping():
            return pack_arrays({name: array_of(value) for name, value in inputs.items()})
    return pack_arrays({UNNAMED: array_of(inputs)})


def _path_of(program: Program) -> Path | None:
    """No program is one word."""
    is_name = isinstance(program, str) and (re.fullmatch(r"[^\s()]+", program) or os.path.isfile(program))
    return Path(program) if isinstance(program, os.PathLike) or (isinstance(program, str) and is_name) else None


def _read(program: Program) -> bytes:
    if path := _path_of(program):
        return path.read_bytes()
    if isinstance(program, str | bytes):
        return program.encode() if isinstance(program, str) else program
    if (onnx := sys.modules.get("onnx")) and isinstance(program, onnx.ModelProto):  # whoever has one has imported it
        return bytes(program.SerializeToString())
    raise TypeError(f"A program is text, bytes, a path or a model, not {type(program).__name__}.")
