"""A child that compiles. It never loads OpenCL."""

from __future__ import annotations

import importlib
import io
import json
import zipfile

from pydantic import TypeAdapter

import compiler.engines.builtin.engine  # noqa: F401 (before any fork)
from compiler.common.arrays import Array, pack_arrays
from compiler.compile import Compilation, compile_request
from compiler.engines.tracing import Progress
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import Replay, Run, Shrink, Tune
from compiler.job.submission import Submission
from compiler.job.tuning import Choice, Task, read_records
from compiler.replay.results import replay
from compiler.replay.steps import read_recording
from compiler.results.report import Model, Report
from compiler.results.trace import Trace
from compiler.runtime.host import this_host
from compiler.shrink.search import shrink
from compiler.tuning.candidates import compile_candidate, shown_schedule
from compiler.tuning.extract import find_tasks
from compiler.tuning.search import History, next_batch
from tasks.request_parts import request_from_parts
from tasks.roles import engines
from tasks.sandbox.channel import Message, Send
from tasks.sandbox.gpu_tools import gpu_tools_folder

_SMALL_PROGRAM = b"""
@T.prim_func
def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(8):
        with T.block("B"):  # so that the schedule's code is warm too
            vi = T.axis.spatial(8, i)
            B[vi] = A[vi] + T.float32(1)
"""
_SMALL_MODEL = b'<ir_version: 10, opset_import: ["" : 21]> main (float[8] x) => (float[8] y) { y = Relu (x) }'
_SMALL_RELAY = b"def @main(%x: Tensor[(8), float32]) { nn.relu(%x) }"


def describe_host(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    return {"host": this_host().model_dump_json().encode()}


class SentProgress(Progress):
    def __init__(self, send: Send, sends_constants: bool) -> None:
        self._send, self._sends_constants = send, sends_constants
        self._listings_sent = 0

    def began(self, step: str) -> None:
        self._send(Message("step", {"name": step.encode()}))

    def imported(self, model: Model) -> None:
        self._send(Message("imported", {"model": model.model_dump_json().encode()}))

    def constants(self, arrays: dict[str, Array]) -> None:
        if arrays and self._sends_constants:
            self._send(Message("constants", {"constants": pack_arrays(arrays)}))

    def staged(self, trace: Trace, report: Report) -> None:
        """Only what is new. The parent puts the pieces together if this process is stopped before `traced`."""
        piece = trace.replace(listings=trace.listings[self._listings_sent :], stages=trace.stages[-1:])
        self._listings_sent = len(trace.listings)
        self._send(Message("staged", _as_parts(piece, report.replace(passes=report.passes[-1:], model=None))))

    def traced(self, trace: Trace, report: Report) -> None:
        self._send(Message("traced", _as_parts(trace, report)))

    def shrank(self, statements: int) -> None:
        self._send(Message("shrinking", {"left": b"%d" % statements}))


def compile_program(parts: dict[str, bytes], send: Send) -> dict[str, bytes]:
    request, machine = request_from_parts(parts), Machine.model_validate_json(parts["machine"])
    progress = SentProgress(send, json.loads(parts["sends constants"]))
    reply = {}
    match request:
        case Replay():
            recording = read_recording(zipfile.Path(io.BytesIO(request.recording)))
            compilation = replay(request, recording, "capture", machine, progress)[-1]
        case Shrink() if not request.submission.options.kernels:  # or it would shrink the refusal of those
            compilation = shrink(request, machine, progress=progress)
        case Tune():
            compilation, tasks = find_tasks(request, machine, progress)
            reply["tasks"] = "\n".join(task.model_dump_json() for task in tasks).encode()
        case _:
            compilation = compile_request(request, machine, progress=progress, gpu_tools=gpu_tools_folder())
    if compilation.bundle and not isinstance(request, Tune):
        for piece in compilation.bundle.pieces():
            send(Message("bundled", {"piece": piece}))
    return reply | as_reply(compilation)


def as_reply(compilation: Compilation) -> dict[str, bytes]:
    """Without its bundle."""
    reply = {}
    if compilation.outputs:
        reply["outputs"] = pack_arrays(compilation.outputs)
    if compilation.project:
        reply["project"] = compilation.project
    return reply | _as_parts(compilation.trace, compilation.report)


def decide(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    outlines, question = TypeAdapter(list[Task]).validate_json(request["outlines"]), json.loads(request["question"])
    history = History(outlines, read_records(request["records"].decode())[0], question.pop("device"))
    kernels, lines = [task.kernel for task in outlines], request["tasks"].splitlines()
    batch = next_batch(
        history, whole=lambda task: Task.model_validate_json(lines[kernels.index(task.kernel)]), **question
    )
    if batch is None:
        return {}
    return {"batch": json.dumps([kernels.index(batch[0].kernel), [each.model_dump() for each in batch[1]]]).encode()}


def candidate(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    choice = Choice.model_validate_json(request["choice"]) if "choice" in request else None
    options, machine = Options.model_validate_json(request["options"]), Machine.model_validate_json(request["machine"])
    compiled = compile_candidate(Task.model_validate_json(request["task"]), choice, options, machine)
    if compiled.bundle is None:
        return {"refusal": compiled.report.diagnostics[0].message.encode()}
    schedule = shown_schedule(compiled.trace, choice)
    return {"bundle": compiled.bundle.to_bytes(), "schedule": schedule.model_dump_json().encode()}


def rehearse(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    """A forked child copies each page that it first writes to, and it need not wait for a job to do that."""
    unsent = SentProgress(lambda message: None, sends_constants=False)
    compile_request(Run(Submission(_SMALL_PROGRAM)), Machine(host=this_host()), progress=unsent)
    return {}


def warm_up() -> None:
    for module in ("compiler.frontends.pytorch.model", "compiler.engines.tvm.engine", "bs4"):
        importlib.import_module(module)
    for program in (_SMALL_PROGRAM, _SMALL_MODEL, _SMALL_RELAY):  # these load ONNX's schemas and Relay's grammar
        compilation = compile_request(Run(Submission(program)), Machine(host=this_host()))
        _as_parts(compilation.trace, compilation.report)
        if compilation.bundle:
            compilation.bundle.to_bytes()


def _as_parts(trace: Trace, report: Report) -> dict[str, bytes]:
    return {"trace": trace.model_dump_json().encode(), "report": report.model_dump_json().encode()}


USES_DEVICES = False
HANDLERS = {
    "host": describe_host,
    "rehearse": rehearse,
    "compile": compile_program,
    "decide": decide,
    "candidate": candidate,
    **engines.HANDLERS,
}
