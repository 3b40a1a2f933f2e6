"""The machine for a program that is compiled and run in its caller's process, and not in a confined child."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from compiler.job.choose import choose_device, needs_device
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.runtime.host import this_host
from lowerlab.notices import warn_of_drivers
from tasks import roles
from tasks.sandbox.drivers import drivers, leaving_out, show_to_loader, unregistered
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tasks.survey import load_drivers


@cache
def this_machine(target: str, device: str | None = None) -> Machine:
    if not needs_device(Options(target=target)):
        return Machine(host=this_host())
    from compiler.runtime.devices import list_devices  # only now, so that `llvm` never loads OpenCL

    _choose_drivers()
    return Machine(host=this_host(), device=choose_device(list_devices(), device))


@cache
def _choose_drivers() -> None:
    """One that crashes as it loads would take this process along, and with it the other drivers' devices."""
    if len(offered := drivers()) > 1 or unregistered():
        with Launcher(roles.RUNNING, Settings()) as launcher:
            broken = load_drivers(launcher, {}).broken
        warn_of_drivers(broken)
        os.environ.update(leaving_out(broken))
        atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="lowerlab-"), ignore_errors=True)
        show_to_loader(offered, Path(folder))
