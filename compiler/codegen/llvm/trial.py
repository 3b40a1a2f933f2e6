"""Finds out whether LLVM can compile for a processor, by trying.

LLVM answers an unknown name with a mere warning, and an impossible combination by aborting the process, so the trial
happens in a fork. A confined job may not start another Python.
"""

from __future__ import annotations

import faulthandler
import os
import re
import resource
import signal
import warnings
from functools import cache
from typing import NoReturn

from compiler.targets.llvm_machine import optimize, target_machine

_PATIENCE_SECONDS = 20
_STDERR = 2
_COMPLAINT = re.compile(r"'.*' is not a recognized \w+|(?<=LLVM ERROR: ).*")

_SAMPLE = """
define double @sample(ptr %function, ptr %halves, i64 %count) {
  %half = load half, ptr %halves
  %single = fpext half %half to float
  %result = call double %function(float %single, i64 %count, ptr %halves, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6)
  %doubled = fadd double %result, %result
  ret double %doubled
}
"""


@cache
def complaint_about(triple: str, cpu: str, features: str) -> str:
    """What LLVM objects to, or nothing if all is well."""
    reading, writing = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about other threads, which the fork has no use for
        child = os.fork()
    if child == 0:
        _compile_sample(triple, cpu, features, log=writing)
    os.close(writing)
    with open(reading, errors="replace") as log:
        found = _COMPLAINT.search(log.read())
    _, status = os.waitpid(child, 0)
    if found:
        return found[0].rstrip(".!")
    return "its back end stops with an error" if status else ""


def _compile_sample(triple: str, cpu: str, features: str, log: int) -> NoReturn:
    status = 1
    try:
        os.dup2(log, _STDERR)
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PATIENCE_SECONDS)
        machine = target_machine(triple, cpu, features)
        machine.emit_assembly(optimize(f'target datalayout = "{machine.target_data}"{_SAMPLE}', machine))
        status = 0
    except RuntimeError as error:
        os.write(log, f"LLVM ERROR: {error}".encode())
    finally:
        os._exit(status)
