"""A job's stages as they are sent while it is compiled: one piece for each, which holds only what is new."""

from __future__ import annotations

from collections.abc import Sequence

from compiler.results.report import Report
from compiler.results.trace import Trace


def joined_trace(pieces: Sequence[Trace]) -> Trace:
    return pieces[-1].replace(
        listings=[listing for each in pieces for listing in each.listings],
        stages=[stage for each in pieces for stage in each.stages],
    )


def joined_report(pieces: Sequence[Report]) -> Report:
    return pieces[-1].replace(passes=[summary for each in pieces for summary in each.passes])
