"""The two steps of a job, each in a confined child. The command and the workers both call these functions."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from compiler.common.contents import Contents, Spool
from compiler.common.counts import counted
from compiler.common.diagnostic import Diagnostic
from compiler.job.choose import needs_device, no_device
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import Compile, Replay, Request, Shrink, Tune
from compiler.job.script import options_in_force
from compiler.results.pieces import joined_report, joined_trace
from compiler.results.report import DeviceSummary, Model, Report, Shrunk
from compiler.results.search import Tuning
from compiler.results.trace import Trace
from tasks import faults
from tasks.replies import outputs_of_run, report_of_run
from tasks.request_parts import request_as_parts
from tasks.sandbox.channel import Message
from tasks.sandbox.child import Child, ChildStopped, NoRoomOnDisk, OutOfMemory
from tasks.settings import Settings

_LARGE_BYTES = 2**20  # of weights: from here on, a job gets the extra time of a model
_EVALUATIONS_IN_A_DISPUTE = 7  # the reference makes up to five more, and one in doubles is slower
_PHRASES = {"build": "Building the code", "run": "Running the program", "time": "Timing the program"}


class Observer:
    """Follows a job as it goes. This one does nothing with what it sees."""

    wants_weights = False  # packing a model's weights takes time, so it is done only for those who will keep them

    def step(self, phrase: str) -> None:
        pass

    def began(self, pass_name: str) -> None:
        self.step(f"Running {pass_name}")

    def staged(self, trace: bytes, report: bytes) -> None:
        """A pass has ended. These are its pieces of both, as JSON."""

    def keep_constants(self, archive: bytes) -> None:
        """Submitted as `constants`, this .npz archive serves a model's text. A second may serve its stages too."""

    def traced(self, trace: bytes, report: Report) -> None:
        """The passes and the sources are ready to be shown."""

    def tuned(self, summary: Callable[[], Tuning | None]) -> None:
        """A search has a new record, or more to show. The summary takes time, so it is made only if asked for."""

    def abandoned(self) -> bool:
        return False


@dataclass(frozen=True)
class Outcome:
    report: Report
    trace: bytes | None = None  # a Trace, as JSON
    bundle: Contents | None = None  # only if the job should go on to run
    outputs: bytes | None = None  # .npz
    project: bytes | None = None  # .zip, in place of a run
    tasks: bytes | None = None  # the kernels that can be tuned, as JSON Lines, in place of a bundle
    constants: bytes | None = None  # .npz for the texts of the stages, if the request asks for them
    was_killed: bool = False
    left_running: bool = False  # its child was ended while the device may have been at work on a kernel


def start_engine_request(name: str) -> Message:
    """Importing TVM takes a second or two, which a child can spend before it is given its step."""
    return Message("start engine", {"name": name.encode()})


def compile_in(child: Child, request: Request, machine: Machine, observer: Observer) -> Outcome:
    """However the child ends, this gives a report, and the stages that it had reached."""
    submission = request.submission
    keeps = isinstance(request, Shrink) or (isinstance(request, Compile) and request.keeps is not None)
    so_far = Outcome(Report())
    pass_name: str | None = "Parse"
    constants = submission.constants
    pieces: list[dict[str, bytes]] = []  # a stage each
    bundle = Spool()

    def follow(progress: Message) -> None:
        nonlocal so_far, pass_name, constants
        if progress.kind == "step":
            pass_name = progress.parts["name"].decode()
            observer.began(pass_name)
        elif progress.kind == "staged":
            pieces.append(progress.parts)
            if not (so_far.trace or submission.options.script):  # a script may have several results
                observer.staged(progress.parts["trace"], progress.parts["report"])
        elif progress.kind == "bundled":
            _add_to(bundle, progress.parts["piece"], child)
        elif progress.kind == "shrinking":
            observer.step(f"Shrinking: {counted(int(progress.parts['left']), 'statement')} left")
        elif progress.kind == "imported":
            so_far = Outcome(Report(model=Model.model_validate_json(progress.parts["model"])))
        elif progress.kind == "constants":
            observer.keep_constants(progress.parts["constants"])
            constants = progress.parts["constants"] if keeps else None
        else:
            so_far, pass_name = _compiled(progress.parts, machine), None
            observer.traced(progress.parts["trace"], so_far.report)
            observer.step(
                "Finding the kernels to tune" if isinstance(request, Tune) else "Computing the expected outputs"
            )

    sends_constants = json.dumps(observer.wants_weights or keeps).encode()
    parts = {"machine": machine.model_dump_json().encode(), "sends constants": sends_constants}
    message = Message.holding("compile", parts | request_as_parts(request))
    seconds = _seconds_for(request, child.settings)
    try:
        outcome = _compiled(child.ask(message, seconds, follow, observer.abandoned), machine)
    except ChildStopped as stop:
        fault = faults.compilation_stopped(stop, pass_name, replace(child.settings, compile_seconds=seconds))
        if pieces and not so_far.trace:
            so_far = _pieced_together(pieces, so_far.report.model)
        return Outcome(so_far.report.stopped("rejected", fault), so_far.trace, was_killed=faults.was_killed(stop))
    outcome = replace(outcome, bundle=bundle.finish() or None)
    runnable = machine.device or not needs_device(options_in_force(submission.options, outcome.report.script_options))
    if outcome.bundle and not runnable:
        return Outcome(outcome.report.stopped("rejected", no_device()), outcome.trace)
    return replace(outcome, constants=constants) if keeps else outcome


def _add_to(bundle: Spool, piece: bytes, child: Child) -> None:
    """It is no larger than what its maker could hold."""
    if bundle.size + len(piece) > child.settings.memory_mb << 20:
        raise OutOfMemory("it ran out of memory")
    try:
        bundle.write(piece)
        bundle.flush()
    except OSError as error:
        raise NoRoomOnDisk(error.strerror) from error


def execute_in(child: Child, bundle: Contents, report: Report, observer: Observer, instead_on: str = "") -> Outcome:
    """Run what `compile_in` made. A kernel may have overwritten anything in this child, its reply included.

    With the id of another device than the one that it was made for, it is run there, for its verdict alone.
    """
    step, edit_result = "build", None

    def follow(progress: Message) -> None:
        nonlocal step, edit_result
        edit_result = progress.parts if progress.kind == "result" else None  # while the generated kernels run
        name = progress.parts.get("name", b"").decode(errors="replace")
        if name in _PHRASES and list(_PHRASES).index(name) > list(_PHRASES).index(step):  # each is an event in Redis
            step = name
            observer.step(_PHRASES[step])

    observer.step(_PHRASES[step])
    seconds = child.settings.run_seconds + (child.settings.library_seconds if report.libraries else 0)
    seconds += child.settings.model_seconds if report.constant_bytes > _LARGE_BYTES else 0
    seconds += int(_EVALUATIONS_IN_A_DISPUTE * report.timings.reference_once_ms / 1000)
    parts = {"bundle": bundle, "report": report.model_dump_json().encode(), "seconds": str(seconds).encode()}
    parts |= {"device": instead_on.encode()} if instead_on else {}
    try:
        reply = child.ask(Message.holding("execute", parts), seconds, follow, observer.abandoned)
        return Outcome(report_of_run(report, reply), outputs=outputs_of_run(reply))
    except ChildStopped as stop:
        fault = faults.execution_stopped(stop, step, replace(child.settings, run_seconds=seconds))
        if edit_result:
            with suppress(ValueError):
                return _without_generated(report_of_run(report, edit_result), outputs_of_run(edit_result), fault)
        return Outcome(
            report.stopped("failed", fault), was_killed=faults.was_killed(stop), left_running=step != "build"
        )
    except ValueError as error:
        fault = faults.internal("The process that ran the program sent back a damaged report.", str(error))
        return Outcome(report.stopped("failed", fault))


def _without_generated(report: Report, outputs: bytes | None, fault: Diagnostic) -> Outcome:
    """An edit may be there to get round a fault of the generated kernels, so theirs is only a note."""
    message = f"Only your edited kernels are timed, since the generated ones did not finish. {fault.message}"
    note = Diagnostic(code=fault.code, severity="note", message=message, fix="Run without the edit to see more.")
    return Outcome(report.replace(diagnostics=[*report.diagnostics, note]), outputs=outputs, left_running=True)


def shrink_in(child: Child, request: Request, machine: Machine, ran: Outcome, observer: Observer) -> Outcome:
    """After `execute_in`, in the same child, if a fault that the compiler alone could not shrink was to be shrunk."""
    if not isinstance(request, Shrink) or ran.report.shrunk:
        return ran

    def follow(progress: Message) -> None:
        observer.step(f"Shrinking: {int(progress.parts.get('left', b'')):,} left")

    observer.step("Shrinking")
    message = Message.holding("shrink", {"machine": machine.model_dump_json().encode()} | request_as_parts(request))
    seconds = _seconds_for(request, child.settings) + child.settings.run_seconds
    try:
        shrunk = Shrunk.model_validate_json(child.ask(message, seconds, follow, observer.abandoned).get("shrunk", b""))
    except (ChildStopped, ValueError):
        shrunk = Shrunk(summary="The search ended early, since a program crashed or hung the process that ran it.")
    return replace(ran, report=ran.report.replace(shrunk=shrunk))


def _seconds_for(request: Request, settings: Settings) -> int:
    submission = request.submission
    is_large = submission.size > _LARGE_BYTES
    is_large |= isinstance(request, Replay) or submission.options.script  # who knows what a script builds
    return (
        settings.compile_seconds
        + settings.script_seconds * submission.options.script * (2 if isinstance(request, Shrink) else 1)
        + (settings.model_seconds if is_large else 0)
        + (settings.check_seconds if submission.options.check else 0)
        + (request.seconds if isinstance(request, Shrink) else 0)
    )


def _pieced_together(pieces: list[dict[str, bytes]], model: Model | None) -> Outcome:
    trace = joined_trace([Trace.model_validate_json(piece["trace"]) for piece in pieces])
    report = joined_report([Report.model_validate_json(piece["report"]) for piece in pieces])
    return Outcome(report.replace(model=model), trace.model_dump_json().encode())


def _compiled(parts: dict[str, bytes], machine: Machine) -> Outcome:
    report = Report.model_validate_json(parts["report"])
    is_unbuilt = "outputs" in parts or report.sources.other or report.script_run  # then nothing will run
    is_on_host = is_unbuilt or not needs_device(options_in_force(Options(), report.script_options))
    if (device := machine.device) and not is_on_host:  # now, since a kernel that crashes leaves no report
        report = report.replace(device=DeviceSummary(name=device.name, kind=device.kind, driver=device.driver))
    outputs, project, tasks = map(parts.get, ("outputs", "project", "tasks"))
    return Outcome(report, parts["trace"], None, outputs, project, tasks)
