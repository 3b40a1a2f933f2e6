"""A child that builds and runs compiled programs, and finds out what this machine can run them on."""

from __future__ import annotations

import ctypes
import functools
import importlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from compiler.common.arrays import pack_arrays
from compiler.common.diagnostic import DiagnosticError
from compiler.execute import Execution, execute
from compiler.job.machine import Machine
from compiler.job.requests import Shrink
from compiler.results.bundle import Bundle, BundleHeader
from compiler.results.report import Report
from compiler.results.search import Measurement
from compiler.runtime import devices, jit, libraries
from compiler.runtime.host import this_host
from compiler.runtime.peaks import measure_peaks
from compiler.tuning.measure import failure, measure, rematch, with_answers
from tasks.request_parts import request_from_parts
from tasks.roles import engines, pocl_files
from tasks.sandbox.channel import Message, Send


def describe_host(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    return {"host": this_host().model_dump_json().encode()}


def list_devices(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    """The loader passes over a library that it cannot load in silence, so a `library` that is named is tried first."""
    reply = {}
    try:
        if "library" in request:
            ctypes.CDLL(os.fsdecode(request["library"]))
    except OSError as error:
        reply["unloadable"] = str(error).encode()
    return reply | {"devices": json.dumps([device.model_dump() for device in devices.list_devices()]).encode()}


def self_test(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    try:
        devices.self_test(request["device"].decode())
    except DiagnosticError as error:
        return {"fault": error.diagnostic.message.encode()}
    return {}


def peaks(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    try:
        return {"peaks": measure_peaks(devices.open_device(request["device"].decode())).model_dump_json().encode()}
    except DiagnosticError:
        return {}


def build_library(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    with suppress(DiagnosticError):  # the program's own call will meet it too, and report it
        libraries.build_kernels(devices.open_device(request["device"].decode()), request["name"].decode())
    return {}


def execute_bundle(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    bundle = Bundle.from_bytes(request["bundle"])
    if device := request.get("device"):
        bundle = replace(bundle, program=bundle.program.replace(device=device.decode(), repeat=1, suspect=None))
    execution = execute(
        bundle,
        Report.model_validate_json(request["report"]),
        on_step=lambda name: send(Message("step", {"name": name.encode()})),
        timeline_within=float(request["seconds"]),
        before_generated=lambda so_far: send(Message("result", _reply(so_far))),
    )
    return _reply(execution)


def _reply(execution: Execution) -> dict[str, bytes]:
    reply = {"report": execution.report.model_dump_json().encode()}
    if execution.outputs:
        reply["outputs"] = pack_arrays(execution.outputs)
    return reply


def shrink_program(parts: dict[str, bytes], send: Send) -> dict[str, bytes]:
    from compiler.shrink.search import shrink_by_running  # only now, since it is the whole compiler
    from tasks.roles.compiling import SentProgress

    request, machine = request_from_parts(parts), Machine.model_validate_json(parts["machine"])
    assert isinstance(request, Shrink)
    progress = SentProgress(send, sends_constants=False)
    shrunk = shrink_by_running(request, machine, lambda bundle, report: execute(bundle, report).report, progress)
    return {"shrunk": shrunk.model_dump_json().encode()}


def measure_candidate(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    return _measured(request, measure)


def hold_rematch(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    return _measured(request, lambda best, default: Measurement("ok", rounds=tuple(rematch(best, default))))


def _measured(request: dict[str, bytes], how: Callable[[Bundle, Bundle], Measurement]) -> dict[str, bytes]:
    try:
        try:
            measurement = how(Bundle.from_bytes(request["candidate"]), _with_answers(request["default"]))
        except DiagnosticError as error:
            measurement = failure(error)
    except DiagnosticError as error:
        return {"fault": error.diagnostic.model_dump_json().encode()}
    return {"measurement": json.dumps(measurement).encode()}


@functools.lru_cache(1)
def _with_answers(default: bytes) -> Bundle:
    return with_answers(Bundle.from_bytes(default))


def warm_up() -> None:
    """A driver cannot be warmed before a fork, so that is left to each spare child."""
    BundleHeader.model_rebuild()
    Report.model_rebuild()
    jit.warm_up()
    for module in ("compiler.engines.tvm.running", "compiler.disputes", "ml_dtypes"):
        importlib.import_module(module)


USES_DEVICES = True
HANDLERS = {
    "host": describe_host,
    "devices": list_devices,
    "self-test": self_test,
    "peaks": peaks,
    "build library": build_library,
    "execute": execute_bundle,
    "shrink": shrink_program,
    "measure": measure_candidate,
    "rematch": hold_rematch,
    **engines.HANDLERS,
    **pocl_files.HANDLERS,
}
