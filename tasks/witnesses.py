"""Tells the code generator's fault from a driver's, by running the same kernels under the machine's other drivers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from compiler.common.contents import Contents
from compiler.job.choose import preference
from compiler.job.machine import Machine
from compiler.results.report import Check
from compiler.results.suspect import blaming_the_driver, is_left_to_generated_code, wrong_elsewhere_too
from tasks.sandbox.child import Child, ChildStopped
from tasks.steps import Observer, Outcome, execute_in
from tasks.survey import list_devices


def with_witnesses(
    ran: Outcome, bundle: Contents, machine: Machine, start_child: Callable[[], Child], observer: Observer
) -> Outcome:
    """Each runs in a child of its own, so that one which crashes or hangs loses nothing.

    Only the processor's drivers are asked, since a GPU may be another worker's, or somebody else's.
    """
    if not (machine.device and ran.report.sources.opencl and is_left_to_generated_code(ran.report)):
        return ran
    try:
        with start_child() as child:
            devices = list_devices(child)
    except ChildStopped:
        return ran
    wrong, unjudged = [], ran.report.replace(check=Check(), diagnostics=[])
    for device in sorted(devices, key=preference):
        if device.kind in ("cpu", "simulator") and device.platform != machine.device.platform:
            observer.step(f"Trying the same kernels on {device.name}")
            with start_child() as child:
                seen = execute_in(child, bundle, unjudged, _Silent(observer), instead_on=device.id).report
            if seen.device and seen.check.verdict == "matches":
                return replace(ran, report=blaming_the_driver(ran.report, seen.device))
            wrong += [seen.device] if seen.device and seen.check.verdict == "differs" else []
    return replace(ran, report=wrong_elsewhere_too(ran.report, wrong))


class _Silent(Observer):
    """The job's own steps are over, but it can still be cancelled."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def abandoned(self) -> bool:
        return self._observer.abandoned()
