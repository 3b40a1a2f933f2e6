"""Runs a bundle on PoCL without building again what has been built, by handing the files of its cache to the child."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from compiler.common.contents import Contents
from compiler.job.machine import POCL, Device, Machine
from compiler.results.report import Report
from tasks import faults, roles
from tasks.disk_cache import DiskCache, key_of
from tasks.sandbox import linux
from tasks.sandbox.channel import Message
from tasks.sandbox.child import Child, ChildStopped
from tasks.sandbox.drivers import driver_variables
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tasks.steps import Observer, Outcome, execute_in

_PACKING_SECONDS = 5


class KernelBuilder:
    """A worker's source of children that build, one for each job."""

    def __init__(self, settings: Settings) -> None:
        self._launcher = Launcher(roles.BUILDING, settings, warm=True)
        self._child, self._is_used = self._launcher.start_child(), False

    def close(self) -> None:
        self._child.close()
        self._launcher.close()

    @staticmethod
    def serves(device: Device | None) -> bool:
        return linux.AVAILABLE and device is not None and device.platform == POCL and device.kind == "cpu"

    def build(self, device: Device, source: str, abandoned: Callable[[], bool]) -> bytes | None:
        self._renew()
        self._is_used = True
        return self._files(Message("build", {"device": device.id.encode(), "source": source.encode()}), abandoned)

    def rehearse(self, device: Device, runner: Child) -> None:
        """While no job waits. This builds the self-test, which the runner can then do without PoCL's library."""
        self._renew()
        _hand_over(runner, self._files(Message("rehearse", {"device": device.id.encode()}), lambda: False))

    def _files(self, request: Message, abandoned: Callable[[], bool]) -> bytes | None:
        try:
            return self._child.ask(request, self._child.settings.run_seconds, abandoned=abandoned).get("files")
        except ChildStopped:  # the child that runs can build for itself, and will say what went wrong
            self._is_used = True
            return None

    def _renew(self) -> None:
        if self._is_used:
            self._child.close()
            self._child, self._is_used = self._launcher.start_child(), False


def execute_reusing(
    child: Child,
    bundle: Contents,
    report: Report,
    machine: Machine,
    observer: Observer,
    builder: KernelBuilder | None = None,
) -> Outcome:
    """Like `execute_in`, for a child that has been told nothing of any job."""
    device, start = machine.device, time.perf_counter()
    if not (device and device.platform == POCL and report.target == "opencl"):
        return execute_in(child, bundle, report, observer)
    driver = key_of(machine.model_dump_json(), repr(sorted(driver_variables().items())))
    cache, key = DiskCache("kernels", child.settings), key_of(driver, bundle)
    try:
        for library in (each for each in device.libraries if each in report.libraries):
            _build_library(child, library, device, driver, observer)
    except ChildStopped as stop:
        fault = faults.execution_stopped(stop, "build", replace(child.settings, run_seconds=_seconds(child)))
        return Outcome(report.stopped("failed", fault), was_killed=faults.was_killed(stop))
    files = known = cache.get(key)
    if not known and report.sources.opencl and builder and builder.serves(device):
        files = builder.build(device, report.sources.opencl, observer.abandoned)
    _hand_over(child, files)
    earlier_ms = (time.perf_counter() - start) * 1000
    ran = execute_in(child, bundle, report, observer)
    if ran.report.status == "ok" and not ran.left_running:
        _keep(child, cache, key, known)
    timings = ran.report.timings
    longer = {name: getattr(timings, name) + earlier_ms for name in ("build_ms", "driver_build_ms")}
    return replace(ran, report=ran.report.replace(timings=timings.replace(**longer)))


def _build_library(child: Child, name: str, device: Device, driver: str, observer: Observer) -> None:
    """Before the child sees the job, so that its files can serve every job. With those, this takes a moment."""
    observer.step(f"Building the kernels of {name}")
    cache, key = DiskCache("libraries", child.settings), key_of(driver, name)
    _hand_over(child, known := cache.get(key))
    request = Message("build library", {"device": device.id.encode(), "name": name.encode()})
    child.ask(request, _seconds(child), abandoned=observer.abandoned)
    _keep(child, cache, key, known)


def _hand_over(child: Child, files: bytes | None) -> None:
    if files:
        child.tell(Message("unpack", {"files": files}))


def _keep(child: Child, cache: DiskCache, key: str, known: bytes | None) -> None:
    with suppress(ChildStopped):
        if (files := child.ask(Message("pack"), _PACKING_SECONDS).get("files")) and files != known:
            cache.put(key, files)


def _seconds(child: Child) -> int:
    return child.settings.run_seconds + child.settings.library_seconds
