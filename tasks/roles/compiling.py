"""A child that compiles. It never loads OpenCL."""

from __future__ import annotations

import importlib
import json

from pydantic import TypeAdapter

from compiler.common.arrays import Array, pack_arrays
from compiler.compile import compile_submission
from compiler.frontends.model_text import ImportedModel
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.submission import Submission
from compiler.job.tuning import Choice, Task, read_records
from compiler.results.report import Report
from compiler.results.trace import Trace
from compiler.runtime.host import this_host
from compiler.shrink.search import shrink
from compiler.tuning.candidates import compile_candidate, shown_schedule
from compiler.tuning.extract import tasks_of
from compiler.tuning.search import History, next_batch
from tasks.sandbox.channel import Message, Send

_SMALL_PROGRAM = b"""
@T.prim_func
def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
    for i in range(8):
        with T.block("B"):  # so that the schedule's code is warm too
            vi = T.axis.spatial(8, i)
            B[vi] = A[vi] + T.float32(1)
"""
_SMALL_MODEL = b'<ir_version: 10, opset_import: ["" : 21]> main (float[8] x) => (float[8] y) { y = Relu (x) }'


def describe_host(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    return {"host": this_host().model_dump_json().encode()}


def compile_program(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    def send_model(imported: ImportedModel) -> None:
        send(Message("imported", {"model": imported.model.model_dump_json().encode()}))
        send_constants(imported.weights)

    def send_constants(arrays: dict[str, Array]) -> None:
        if arrays and "send weights" in request:
            send(Message("constants", {"constants": pack_arrays(arrays)}))

    options, machine = Options.model_validate_json(request["options"]), Machine.model_validate_json(request["machine"])
    submission = Submission(request["program"], options, request.get("inputs"), request.get("constants"))
    compilation = compile_submission(
        submission,
        machine,
        prepare="prepare" in request,
        consult_reference="find tasks" not in request,
        on_pass=lambda name: send(Message("step", {"name": name.encode()})),
        on_imported=send_model,
        on_constants=send_constants,
        on_traced=lambda trace, report: send(Message("traced", _as_parts(trace, report))),
    )
    report = compilation.report
    if options.shrink:
        send(Message("traced", _as_parts(compilation.trace, report)))  # kept, even if the search is stopped
        send(Message("step", {"name": b"Shrink"}))
        shrunk = shrink(submission, machine, lambda left: send(Message("shrinking", {"left": b"%d" % left})))
        report = report.replace(shrunk=shrunk)
    reply = _as_parts(compilation.trace, report)
    if "find tasks" in request:
        reply["tasks"] = "\n".join(task.model_dump_json() for task in tasks_of(compilation, options, machine)).encode()
    elif compilation.bundle:
        reply["bundle"] = compilation.bundle.to_bytes()
    if compilation.outputs:
        reply["outputs"] = pack_arrays(compilation.outputs)
    if compilation.project:
        reply["project"] = compilation.project
    return reply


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


def warm_up() -> None:
    importlib.import_module("compiler.frontends.pytorch.model")
    for program in (_SMALL_PROGRAM, _SMALL_MODEL):  # the model loads ONNX's schemas, as well as its importer
        _compile_alone(program)


def _compile_alone(program: bytes) -> None:
    request = {
        "program": program,
        "options": b"{}",
        "machine": Machine(host=this_host()).model_dump_json().encode(),
        "prepare": b"",
    }
    compile_program(request, lambda progress: None)


def _as_parts(trace: Trace, report: Report) -> dict[str, bytes]:
    return {"trace": trace.model_dump_json().encode(), "report": report.model_dump_json().encode()}


USES_DEVICES = False
HANDLERS = {"host": describe_host, "compile": compile_program, "decide": decide, "candidate": candidate}
