"""The Python API: the command's `run` and `compile`, with arrays for files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compiler.job.arrays import Array, pack_arrays, unpack_arrays
from compiler.job.options import Options
from compiler.job.report import Report
from compiler.job.submission import Submission
from compiler.job.trace import Trace
from lowerlab.launchers import start_launchers
from lowerlab.local import do_job
from tasks.steps import Observer

Program = str | bytes | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Result:
    """A fault in the program is not raised: it is in `report.status` and `report.diagnostics`."""

    report: Report
    outputs: dict[str, Array]
    trace: Trace  # `trace.text(n)` is the module after `report.passes[n]`

    def __repr__(self) -> str:
        report = self.report
        facts = [report.status, *(f"{found.code}: {found.message}" for found in report.diagnostics)]
        if report.device and self.outputs:
            facts.append(f"{report.timings.run_ms:.3g} ms on {report.device.name}, reference: {report.check.verdict}")
        facts += [f"{name}: {array.dtype}{list(array.shape)}" for name, array in self.outputs.items()]
        return f"<lowerlab.Result {'; '.join(facts)}>"


def run(program: Program, inputs: Mapping[str, ArrayLike] | None = None, **options: Any) -> Result:
    """Compile and run a program, given as text or as a path. Inputs that are not given are drawn from the seed.

    The options are the command's, with underscores: `target="llvm"`, `dim={"n": 32}`.
    """
    arrays = None if inputs is None else pack_arrays({name: np.asarray(value) for name, value in inputs.items()})
    return _do(Submission(_read(program), _options(options), arrays), to_run=True)


def compile(program: Program, **options: Any) -> Result:
    """Lower a program to its sources without running it. No device is needed."""
    return _do(Submission(_read(program), _options(options)), to_run=False)


def _do(submission: Submission, to_run: bool) -> Result:
    with start_launchers() as launchers:
        outcome = do_job(launchers, submission, Observer(), to_run=to_run)
    return Result(
        outcome.report,
        unpack_arrays(outcome.outputs) if outcome.outputs else {},
        Trace.model_validate_json(outcome.trace) if outcome.trace else Trace(),
    )


def _options(options: dict[str, Any]) -> Options:
    if isinstance(options.get("schedule"), os.PathLike):
        options["schedule"] = _read(options["schedule"]).decode("utf-8-sig")
    return Options(**options)


def _read(program: Program) -> bytes:
    match program:
        case bytes():
            return program
        case str() if not (re.fullmatch(r"[^\s()]+", program) or os.path.isfile(program)):  # no program is one word
            return program.encode()
        case str() | os.PathLike():
            return Path(program).read_bytes()
    raise TypeError(f"A program is text, bytes or a path, not {type(program).__name__}.")
