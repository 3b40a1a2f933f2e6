"""A whole search on this machine, with no Redis: the workers' steps, one after the other."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from compiler.common.diagnostic import DiagnosticError
from compiler.job.machine import Machine
from compiler.job.submission import Submission
from tasks.sandbox.child import Child
from tasks.steps import Observer, Outcome
from tasks.tuning.children import Children
from tasks.tuning.driver import Search
from tasks.tuning.state import Batch

Start = Callable[[], Child]


class MemorySearchStorage:
    def __init__(self) -> None:
        self._state = ""
        self._lines: list[str] = []
        self._blobs: dict[str, bytes] = {}
        self._names = map(str, itertools.count())

    def state(self) -> str:
        return self._state

    def save(self, state: str) -> None:
        self._state = state

    def records(self) -> str:
        return "".join(self._lines)

    def append(self, line: str) -> None:
        self._lines.append(line)

    def put(self, data: bytes) -> str:
        self._blobs[name := next(self._names)] = data
        return name

    def get(self, name: str) -> bytes:
        return self._blobs[name]

    def discard(self, name: str) -> None:
        del self._blobs[name]


def search_here(
    start_compiler: Start, start_runner: Start, submission: Submission, machine: Machine, observer: Observer
) -> Outcome:
    """One compiling child serves it all, so scikit-learn is loaded once. Each batch has a new running child."""
    search = Search(MemorySearchStorage(), submission.options, machine, observer)
    batches: list[Batch] = []
    outcome = None
    with closing(Children(start_compiler(), start_compiler, observer.abandoned)) as compilers:
        try:
            while outcome is None:
                with closing(Children(start_runner(), start_runner, observer.abandoned)) as runners:
                    planned = batches or search.plan(compilers, lambda: submission)  # meanwhile the runner warms up
                    if isinstance(planned, Outcome):
                        outcome = planned
                    else:
                        outcome, batches = search.measure(runners, planned[0]), planned[1:]
        except DiagnosticError as error:
            outcome = replace(search.untuned, report=search.untuned.report.stopped("failed", error.diagnostic))
    return replace(outcome, report=outcome.report.replace(tuning=search.summary()))
