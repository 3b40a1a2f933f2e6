"""A child that has PoCL compile a program's kernels to bitcode, for the child that will run them.

In a process's first build, PoCL spends half a second reading its library of built-in functions. This role's fork server
has done that, so none of its children has to. They cannot run a kernel, since PoCL's threads do not survive a fork.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from pathlib import Path

from compiler.common.diagnostic import DiagnosticError
from compiler.runtime import devices
from tasks.roles import pocl_files
from tasks.sandbox.channel import Send
from tasks.sandbox.drivers import drivers, library_of, show_to_loader


def build(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    with contextlib.suppress(DiagnosticError):  # the child that runs will meet it too, and report it
        devices.open_device(request["device"].decode()).build(request["source"].decode())
    return pocl_files.pack({}, send)


def rehearse(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    return build(request | {"source": devices.SELF_TEST.encode()}, send)


def warm_up() -> None:
    os.environ["POCL_CACHE_DIR"] = "/proc/self/cwd"  # it is read only once, and each child has its own folder
    with tempfile.TemporaryDirectory(prefix="lowerlab-job-") as folder, contextlib.chdir(folder):
        show_to_loader([each for each in drivers() if "pocl" in library_of(each).name], Path(folder))
        for device in devices.list_devices():
            devices.open_device(device.id).build("__kernel void nothing() {}")


USES_DEVICES = True
HANDLERS = {"build": build, "rehearse": rehearse}
