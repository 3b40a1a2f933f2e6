"""The processor that this process runs on. Nothing here loads OpenCL."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from compiler.job.machine import Host


@cache
def this_host() -> Host:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system, and then the processor's name has to do
        features = ""
    return Host(triple=llvm.get_process_triple(), cpu=llvm.get_host_cpu_name(), features=features)


def core_count() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@cache
def processor_name() -> str:
    """The maker's name for this processor, or failing that, LLVM's."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        if sys.platform == "darwin":
            return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        if found := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return " ".join(found[1].split())
    return f"{this_host().cpu} ({platform.machine()})"
