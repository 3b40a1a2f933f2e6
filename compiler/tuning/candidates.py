"""Compiles a task under one choice. It is an ordinary compilation, given a record that says to use that choice."""

from __future__ import annotations

from compiler.compile import Compilation, compile_request
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from compiler.job.tuning import Choice, Task, TuningRecord, device_key
from compiler.results.search import ShownSchedule
from compiler.results.trace import Trace


def compile_candidate(task: Task, choice: Choice | None, options: Options, machine: Machine) -> Compilation:
    """It has a bundle unless it is refused. Only the default's has the reference's outputs, which serve for all."""
    verdict = TuningRecord(kind="verdict", kernel=task.kernel, device=device_key(machine, options), choice=choice)
    own = Options(
        host=options.host,
        device=options.device,
        profile=options.profile,
        seed=options.seed,
        dim=task.dim,
        records=verdict.as_line() if choice else "",
    )
    compiled = compile_request(Run(Submission(task.text.encode(), own), is_judged=choice is None), machine)
    if skipped := next((each for each in compiled.report.diagnostics if each.code == "record-skipped"), None):
        return Compilation(compiled.trace, compiled.report.stopped("rejected", skipped.replace(severity="error")))
    return compiled


def shown_schedule(trace: Trace, choice: Choice | None) -> ShownSchedule:
    """What the scheduling passes did to a candidate."""
    steps = [step for stage in trace.stages for step in stage.steps]
    text = trace.listings[steps[-1].after].text if steps else ""
    return ShownSchedule(choice=choice, text=text, steps=[step.call for step in steps])
