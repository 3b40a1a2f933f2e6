"""How often a program is timed, and the statistics of those calls. `docs/host-abi.md` explains the method."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from compiler.job.bundle import LaunchSite
from compiler.job.report import KernelTiming, Samples
from compiler.runtime.launch import SiteUse

BUDGET_SECONDS = 3.0  # no timed call starts after this much
SLOWEST_REPEATED_MS = 10_000.0  # a first call that takes longer is the only one


class Call(NamedTuple):
    """One call of the entry function."""

    ms: float
    sites: dict[int, SiteUse]


def repeat_calls(call: Callable[[], Call], repeat: int, budget_seconds: float = BUDGET_SECONDS) -> list[Call]:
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


def kernel_timings(sites: Sequence[LaunchSite], first: Call, timed: Sequence[Call]) -> list[KernelTiming]:
    """One row for each site that launched something, in the order of their first launches."""
    rows = []
    for index, use in first.sites.items():
        times_ms = [call.sites[index].ms for call in timed if index in call.sites] or [use.ms]
        grid = use.grid.trimmed()
        rows.append(
            KernelTiming(
                name=sites[index].kernel,
                launches=use.launches,
                groups=list(grid.groups),
                group_size=list(grid.group_size),
                lines=sites[index].lines,
                **summarize(times_ms, use.ms).model_dump(),
            )
        )
    return rows
