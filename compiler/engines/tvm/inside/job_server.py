"""Does the jobs of lowerlab's TVM engine.

It reads one job a line, as JSON, and answers with events, one a line. `events.py` describes both. Each job runs in a
fork, so a crash ends only that job, and the next need not import TVM again.

In the sandbox it may be given a script, which it runs first. A job that names a pass then gets the script's own.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from compiler.engines.tvm.inside.recorder import Emit, Recorder, ScriptWatcher, described, run_script, save_array
else:
    from recorder import Recorder, ScriptWatcher, described, run_script, save_array

if not sys.argv[1:]:
    sys.modules["torch"] = None  # type: ignore[assignment]  # TVM would import it if it could, which takes seconds
import tvm
from tvm import relax
from tvm.s_tir import dlight

_passes_of_script: dict[str, Any] = {}


def read(job: dict[str, Any], folder: Path) -> Any:
    if job["is_onnx"]:
        import onnx
        from tvm.relax.frontend.onnx import from_onnx

        return from_onnx(onnx.load(folder / "program", format="protobuf", load_external_data=False))
    names: dict[str, Any] = {}
    exec(job["imports"], names)  # lowerlab wrote these lines and the text, and nothing else is executed
    with np.load(folder / "constants.npz") as arrays:
        names["constants"] = {name: relax.const(array, str(array.dtype)) for name, array in arrays.items()}
    return tvm.script.from_source((folder / "program").read_text(encoding="utf-8"), names)


def make_pass(call: dict[str, Any], target: Any) -> Any:
    """Only a pass's own constructor is called, and only on literals."""
    name, arguments = call["name"], call["arguments"]
    if name in _passes_of_script:
        made = _passes_of_script[name]
    elif call["packages"] == ["dlight"]:
        rules = [_constructor(rule.partition(".")[2], [getattr(dlight, rule[:3])]) for rule in arguments]
        made = dlight.ApplyDefaultSchedule(*(rule() for rule in rules))
    else:
        constructor = _constructor(name, [getattr(tvm, package).transform for package in call["packages"]])
        made = constructor(target) if name == "BindTarget" else constructor(*arguments, **call["keywords"])
    return tvm.transform.Sequential([made]) if call["is_in_sequence"] else made


def _constructor(name: str, packages: list[Any]) -> Any:
    for package in packages:
        if name[:1].isupper() and hasattr(package, name):
            return getattr(package, name)
    raise AttributeError(f"There is no {name} in {' or '.join(package.__name__ for package in packages)}.")


def compile_job(job: dict[str, Any], folder: Path, emit: Emit) -> Any:
    recorder = Recorder(emit, folder, job["off"])
    recorder.prints = job["prints"]
    importer = "from_onnx" if job["is_onnx"] else "from_source"
    emit(event="begin", name=importer)
    began, module = time.perf_counter(), read(job, folder)
    recorder.add_stage(importer, ["Import"], module, set(), (time.perf_counter() - began) * 1000)

    emit(event="begin", name="Target")
    target = tvm.target.Target(job["target"], host=job["host"])
    if job["prints"]:
        recorder.watch_code_generators(contextlib.ExitStack())
    instruments = [recorder.as_instrument()]
    for call in job["passes"]:
        emit(event="begin", name="make_pass")
        recorder.phase = call["phase"]
        with target, tvm.transform.PassContext(**call["settings"], instruments=instruments):
            made = make_pass(call, target)
            emit(event="begin", name=call["name"])
            module = made(module)
    recorder.phase = None
    emit(event="begin", name="PassContext")
    with tvm.transform.PassContext(**job["settings"], instruments=instruments):
        executable = tvm.compile(module, target) if job["builds"] else None
    emit(event="built")
    for code in recorder.host_code:  # only now, since TVM itself leaves LLVM's back end until the code is called
        emit(event="source", kind="llvm", form="s", text=code.inspect_source("s"))
    return executable


def run_job(call: dict[str, Any], executable: Any, folder: Path, emit: Emit) -> None:
    """On TVM's own runtime. A loop function writes into its arguments, and a graph returns its results."""
    emit(event="begin", name="jit")
    if call["is_graph"]:
        function = relax.VirtualMachine(executable, tvm.cpu())[call["entry"]]
    else:
        function = executable.jit()[call["entry"]]
    with np.load(folder / "arguments.npz") as archive:
        arrays = [archive[f"arr_{position}"] for position in range(len(call["scalars"]))]

    def leaves(value: Any) -> list[Any]:
        if hasattr(value, "numpy") or np.isscalar(value):
            return [value.numpy() if hasattr(value, "numpy") else np.asarray(value)]
        return [np.asarray(value, "int64")] if isinstance(value, tuple) else [x for each in value for x in leaves(each)]

    emit(event="begin", name="run")
    until = time.perf_counter() + call["seconds"]
    for number in range(1 + call["repeat"]):
        pairs = zip(arrays, call["scalars"], strict=True)
        arguments = [array.item() if is_scalar else tvm.runtime.tensor(array) for array, is_scalar in pairs]
        began, result = time.perf_counter(), function(*arguments)
        ms = (time.perf_counter() - began) * 1000
        if number == 0:
            with zipfile.ZipFile(folder / "outputs.npz", "w") as outputs:
                for position, leaf in enumerate(leaves(result if call["has_result"] else arguments)):
                    with outputs.open(f"{position}.npy", "w", force_zip64=True) as member:
                        save_array(member, leaf)
        emit(event="call", ms=ms)
        if time.perf_counter() > until:
            break


def learn_passes(script: str) -> None:
    """By the last words of their names, as lowerlab's stages spell them."""
    watcher = ScriptWatcher(Path(tempfile.mkdtemp()), script)
    with contextlib.suppress(BaseException):
        run_script(watcher, [])
    for name, made in watcher.passes.items():
        _passes_of_script[re.sub(r"\W", "_", name.rpartition(".")[2])] = made


def serve() -> None:
    jobs, events = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # TVM prints, too
    for script in sys.argv[1:]:
        learn_passes(script)

    def emit(**event: Any) -> None:
        print(json.dumps(event), file=events, flush=True)

    emit(event="ready", version=tvm.__version__)
    for line in jobs:
        job = json.loads(line)
        if job["is_onnx"]:  # before the fork, so that it is imported only once
            with contextlib.suppress(ImportError):
                importlib.import_module("tvm.relax.frontend.onnx")
        if (pid := os.fork()) == 0:
            try:
                executable = compile_job(job, Path(job["folder"]), emit)
                if job["call"]:
                    run_job(job["call"], executable, Path(job["folder"]), emit)
            except BaseException as error:
                emit(event="error", **described(error))
            os._exit(0)
        emit(event="end", status=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


if __name__ == "__main__":
    serve()
