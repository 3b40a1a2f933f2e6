"""Takes a device through the parts, within a time that is fixed whatever its speed."""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from queue import SimpleQueue

from compiler.job.machine import Device
from compiler.job.options import Options
from lowerlab.certify import benchmark, corpus, limits
from lowerlab.certify.certificate import Certificate, Finding
from lowerlab.certify.exercises import DeviceRunner, Exercise
from tasks.repeatable import compiler_digest
from tasks.survey import Survey

SECONDS = 450  # from the command's start. The rest of eight minutes is for starting Python and ending the last job

# With the seconds that are kept for each, however long those before it take. The limits come last, since they
# are the likeliest to upset a driver.
PARTS = {"corpus": (corpus.exercises, 0), "benchmark": (benchmark.exercises, 120), "limits": (limits.exercises, 50)}


def blank_certificate(found: Survey, device: Device | None, options: Options) -> Certificate:
    return Certificate(
        version=version("lowerlab"),
        compiler_digest=compiler_digest(),
        python=platform.python_version(),
        system=platform.platform(),
        host=found.host,
        device=device,
        other_devices=[each for each in found.devices if each != device],
        broken_drivers={driver.name: fault for driver, fault in found.broken_drivers.items()},
        missing_protections=found.missing_protections,
        profile=options.profile or "device",
    )


def runners_wanted() -> int:
    """A GPU's driver can take seconds to start in each job's child, and the corpus is not timed."""
    return max(1, min(4, (os.cpu_count() or 1) // 2))


def prove(
    runners: Sequence[DeviceRunner], options: Options, wanted: Collection[str], deadline: float
) -> Generator[Finding]:
    parts = [part for part in PARTS if part in wanted]
    for position, part in enumerate(parts):
        for runner in runners:
            runner.deadline.at = deadline - sum(PARTS[later][1] for later in parts[position + 1 :])
        exercises = list(PARTS[part][0](runners[0].machine, options))
        if part == "corpus" and len(runners) > 1:
            exercises = yield from _together(runners, part, exercises)
        for exercise in exercises:
            yield _finding(runners[0], part, exercise)


def _together(
    runners: Sequence[DeviceRunner], part: str, exercises: list[Exercise]
) -> Generator[Finding, None, list[Exercise]]:
    """Returns those that the device would not take, since a GPU can be set to serve one process at a time."""
    idle: SimpleQueue[DeviceRunner] = SimpleQueue()
    for runner in runners:
        idle.put(runner)

    def attempt(exercise: Exercise) -> Finding:
        runner = idle.get()
        try:
            return _finding(runner, part, exercise)
        finally:
            idle.put(runner)

    refused = []
    with ThreadPoolExecutor(len(runners)) as pool:
        for exercise, finding in zip(exercises, pool.map(attempt, exercises), strict=True):
            if any(each.code in ("device-failed", "no-device") for each in finding.diagnostics):
                refused.append(exercise)
            else:
                yield finding
    return refused


def _finding(runner: DeviceRunner, part: str, exercise: Exercise) -> Finding:
    finding, start = (
        Finding(part=part, name=exercise.name, result="not run", reason="The time ran out."),
        time.monotonic(),
    )
    if runner.deadline.abandoned():
        return finding
    outcome = runner.run(exercise.request(), exercise.run_seconds)
    finding, report = finding.replace(seconds=round(time.monotonic() - start, 2)), outcome.report
    if any(each.code == "cancelled" for each in report.diagnostics):
        return finding
    if fault := exercise.fault(outcome):
        evidence = {"diagnostics": report.diagnostics, "opencl": report.sources.opencl}
        return finding.replace(result="failed", reason=fault, **evidence)
    return finding.replace(result="passed", reason="", timings=report.timings if part == "benchmark" else None)
