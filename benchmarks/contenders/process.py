"""A contender in a process of its own, driven over a pipe."""

from __future__ import annotations

import importlib
import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from lowerlab.toolchain import remembered_drivers

ROOT = Path(__file__).parents[2]
OURS, OURS_ON_LLVM, OURS_FOR_GPUS = "lowerlab", "llvm", "generic-gpu"
TINYGRAD, TVM, ONNX_RUNTIME = "tinygrad", "TVM", "ONNX Runtime"
CONTENDERS = {
    OURS: "ours.Ours",
    OURS_ON_LLVM: "ours.OursOnLlvm",
    OURS_FOR_GPUS: "ours.OursForGpus",
    TINYGRAD: "tiny_grad.Tinygrad",
    TVM: "apache_tvm.Tvm",
    ONNX_RUNTIME: "onnx_runtime.OnnxRuntime",
}


class Failed(Exception):
    """A contender raised an error, or its process died."""


class Process:
    """It is stopped between requests, so that its threads cannot spin while another contender is timed."""

    def __init__(self, name: str, device: str | None, caches: Path | None = None) -> None:
        drivers = remembered_drivers()
        self.name = name
        self._environment = {**os.environ, **(drivers.environment if drivers else {}), "DEV": "CL"}
        self._environment["PYOPENCL_NO_CACHE"] = "1"  # to fill that cache, PoCL would compile TVM's kernels twice
        if caches:
            folders = ("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")
            self._environment |= {**dict.fromkeys(folders, str(caches)), "CACHEDB": str(caches / "tinygrad.db")}
        self._device = device
        self._start()

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the contender. After a crash, the next request gets a new process."""
        if self._process.poll() is not None:
            self._start()
        self._process.send_signal(signal.SIGCONT)
        try:
            self._pipe.send((method, arguments))
            error, answer = self._pipe.recv()
        except (EOFError, OSError):
            raise Failed(f"{self.name}'s process ended with status {self._process.wait()}") from None
        self._process.send_signal(signal.SIGSTOP)
        if error:
            raise Failed(f"{self.name}: {error}")
        return answer

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pipe.close()  # which asks it to end, with any workers of its own
        self._process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._process.kill()
        self._process.wait()

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        command = [sys.executable, "-m", __name__, self.name, str(theirs.fileno()), self._device or ""]
        with theirs:
            self._process = subprocess.Popen(
                command, cwd=ROOT, env=self._environment, pass_fds=[theirs.fileno()], stdout=sys.__stderr__
            )


def _serve(name: str, pipe: Connection, device: str | None) -> None:
    module, kind = CONTENDERS[name].split(".")
    contender = None
    while True:
        method, arguments = pipe.recv()
        try:
            contender = contender or getattr(importlib.import_module(f"{__package__}.{module}"), kind)(device)
            pipe.send((None, getattr(contender, method)(*arguments)))
        except ModuleNotFoundError as error:
            pipe.send((f"{error}. Install the peers with `pip install -c constraints.txt -e '.[bench]'`.", None))
        except Exception as error:
            pipe.send((f"{type(error).__name__}: {error}", None))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        _serve(sys.argv[1], Connection(int(sys.argv[2])), sys.argv[3] or None)
