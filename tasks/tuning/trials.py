"""The requests that a search makes of its children, and what each way of going wrong is called."""

from __future__ import annotations

import json
import signal
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.tuning import Choice, Task, TuningRecord
from compiler.results.search import Measurement, ShownSchedule
from tasks import faults
from tasks.sandbox.channel import Message
from tasks.sandbox.child import Abandoned, ChildStopped, ChildTimedOut, Died, OutOfMemory, OverLimit
from tasks.settings import Settings, variable
from tasks.tuning.children import Children, Reply

_MEASUREMENT = TypeAdapter(Measurement)
_DETAIL_CHARACTERS = 400
_EXTRA_CALLS = 50  # a trial may last this many calls of the default schedule longer than its limit


class Candidate(NamedTuple):
    bundle: bytes
    schedule: ShownSchedule


def decide(
    compilers: Children, tasks: bytes, outlines: Sequence[Task], records: Sequence[TuningRecord], **question: object
) -> tuple[int, list[Choice]] | None:
    """The index of a task and the choices to try on it, or None. `question` is the rest of `next_batch`'s."""
    parts = {
        "tasks": tasks,
        "outlines": TypeAdapter(list[Task]).dump_json(list(outlines)),
        "records": "".join(record.as_line() for record in records).encode(),
        "question": json.dumps(question).encode(),
    }
    try:
        reply = compilers.ask(Message("decide", parts), compilers.settings.compile_seconds)
    except ChildStopped as stop:
        raise DiagnosticError(faults.compilation_stopped(stop, "the search", compilers.settings)) from stop
    return TypeAdapter(tuple[int, list[Choice]]).validate_json(reply["batch"]) if reply else None


def build(
    compilers: Children, task: Task, choice: Choice | None, options: Options, machine: Machine
) -> Candidate | Measurement:
    """The candidate, or why there is none."""
    parts = {"task": task, "options": options.replace(records=""), "machine": machine, "choice": choice}
    request = Message("candidate", {name: part.model_dump_json().encode() for name, part in parts.items() if part})
    seconds = compilers.settings.compile_seconds
    try:
        reply = compilers.ask(request, seconds)
    except ChildStopped as stop:
        return _stopped(stop, "Its compilation", seconds, "compile_seconds", compilers.settings)
    if "bundle" not in reply:
        return Measurement(outcome="refused", detail=reply["refusal"].decode()[:_DETAIL_CHARACTERS])
    return Candidate(reply["bundle"], ShownSchedule.model_validate_json(reply["schedule"]))


def measure(runners: Children, kind: str, candidate: bytes, default: bytes, default_ms: float | None) -> Measurement:
    """Raises DiagnosticError for a fault that is no candidate's own, and that all of them would meet."""
    setting = "trial_seconds" if kind == "trial" else "run_seconds"
    seconds = getattr(runners.settings, setting) + round(_EXTRA_CALLS * (default_ms or 0) / 1000)
    request = Message("rematch" if kind == "rematch" else "measure", {"candidate": candidate, "default": default})
    try:
        reply = runners.ask(request, seconds, lambda reply: _read(reply).outcome == "ok")
    except ChildStopped as stop:
        return _stopped(stop, "It", seconds, setting, runners.settings)
    return _read(reply)


def _read(reply: Reply) -> Measurement:
    try:
        if "fault" in reply:
            raise DiagnosticError(Diagnostic.model_validate_json(reply["fault"]))
        measurement = _MEASUREMENT.validate_json(reply.get("measurement", b""))
    except ValidationError:
        return Measurement(outcome="crashed", detail="It damaged the memory of its process.")
    return measurement._replace(detail=measurement.detail[:_DETAIL_CHARACTERS])


def _stopped(stop: ChildStopped, subject: str, seconds: int, setting: str, settings: Settings) -> Measurement:
    match stop:
        case Abandoned():
            raise stop
        case ChildTimedOut():
            return Measurement(outcome="timeout", detail=f"{subject} took over {seconds} s ({variable(setting)}).")
        case OutOfMemory():
            return Measurement(outcome="failed", detail=f"{subject} took over {settings.memory_mb:,} MB of memory.")
        case OverLimit():
            return Measurement(outcome="failed", detail=f"{subject} was stopped: {stop} ({variable(stop.setting)}).")
        case Died(status=status) if status < 0:
            how = signal.strsignal(-status) or f"signal {-status}"
        case _:
            how = str(stop).splitlines()[-1][:_DETAIL_CHARACTERS]
    return Measurement(outcome="crashed", detail=f"{subject} ended its process: {how.rstrip('.')}.")
