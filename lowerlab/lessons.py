"""Runs the programs of lessons on this machine, so that their claims can be checked."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from compiler.job.requests import request_for
from compiler.results.report import Report
from compiler.results.trace import Trace
from lowerlab.launchers import start_launchers
from lowerlab.local import do_job
from tasks.steps import Observer
from web.lessons.claims import Run
from web.lessons.lesson import LessonProgram


@contextlib.contextmanager
def running_here() -> Iterator[Run]:
    """Many steps look at one result, so each program is run once."""
    results: dict[str, tuple[Report, Trace]] = {}

    def run(program: LessonProgram) -> tuple[Report, Trace]:
        if (key := repr(program)) not in results:
            outcome = do_job(launchers, request_for(program.submission()), Observer())
            results[key] = outcome.report, Trace.model_validate_json(outcome.trace) if outcome.trace else Trace()
        return results[key]

    with start_launchers() as launchers:
        yield run
