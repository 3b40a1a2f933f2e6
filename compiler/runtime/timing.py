"""How often a program is timed, and the statistics of those calls. `docs/reference/timings.md` has the method."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from compiler.results.bundle import BuiltProgram, LaunchSite
from compiler.results.report import KernelTiming, Samples
from compiler.results.work import Work
from compiler.runtime.counting import count_work
from compiler.runtime.launch import SiteUse
from compiler.runtime.libraries import library_work

BUDGET_SECONDS = 3.0  # no timed call starts after this much
SLOWEST_REPEATED_MS = 10_000.0


class TimedCall(NamedTuple):
    """One call of the entry function."""

    ms: float
    sites: dict[int, SiteUse]


def is_too_slow_to_repeat(first: TimedCall, left_ms: float) -> bool:
    """A driver may finish building each kernel at its first launch, so a call's length may not be its kernels'."""
    kernels_ms = sum(use.ms for use in first.sites.values())
    may_have_built = bool(first.sites) and kernels_ms <= SLOWEST_REPEATED_MS and 2 * first.ms < left_ms
    return first.ms > SLOWEST_REPEATED_MS and not may_have_built


def repeat_calls(call: Callable[[], TimedCall], repeat: int, budget_seconds: float = BUDGET_SECONDS) -> list[TimedCall]:
    deadline = time.perf_counter() + budget_seconds
    calls = [call()]
    while len(calls) < repeat and time.perf_counter() < deadline:
        calls.append(call())
    return calls


def summarize(times_ms: Sequence[float], warmup_ms: float) -> Samples:
    lower, upper = np.percentile(times_ms, [25, 75])
    return Samples(
        ms=min(times_ms),
        median_ms=statistics.median(times_ms),
        spread_ms=float(upper - lower),
        warmup_ms=warmup_ms,
        count=len(times_ms),
    )


def kernel_timings(program: BuiltProgram, first: TimedCall, timed: Sequence[TimedCall]) -> list[KernelTiming]:
    """One row for each site that launched something, in the order of their first launches."""
    rows = []
    for index, use in first.sites.items():
        times_ms = [call.sites[index].ms for call in timed if index in call.sites] or [use.ms]
        site, grid, samples = program.launch_sites[index], use.grid.trimmed(), summarize(times_ms, use.ms)
        work = _work(program, site, use)
        rows.append(
            KernelTiming(
                name=site.kernel,
                launches=use.launches,
                groups=list(grid.groups),
                group_size=list(grid.group_size),
                lines=site.lines,
                flops=work.flops,
                bytes=work.bytes,
                gflops=_billions_a_second(work.flops, samples.ms),
                gigabytes_per_second=_billions_a_second(work.bytes, samples.ms),
                **samples.model_dump(),
            )
        )
    return rows


def _work(program: BuiltProgram, site: LaunchSite, use: SiteUse) -> Work:
    if use.scalars.total() != use.launches:
        return Work()
    if site.is_library:
        return library_work(site.kernel, use.scalars)
    return count_work(program.outlines[site.kernel], use.scalars) if site.kernel in program.outlines else Work()


def _billions_a_second(count: int | None, ms: float) -> float | None:
    return count / ms / 1e6 if count is not None and ms > 0 else None
