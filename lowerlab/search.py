"""A whole search on this machine, with no Redis: the workers' turns, one after the other."""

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
from tasks.tuning.ledger import Batch, State

Start = Callable[[], Child]


class MemoryLedger:
    def __init__(self) -> None:
        self._state: State | None = None
        self._lines: list[str] = []
        self._blobs: dict[str, bytes] = {}
        self._names = map(str, itertools.count())

    def state(self) -> State | None:
        return self._state

    def save(self, state: State) -> None:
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
    ledger = MemoryLedger()
    search = Search(ledger, submission.options, machine, observer)
    with closing(Children(start_compiler(), start_compiler, observer.abandoned)) as compilers:
        outcome = search.start(compilers, submission)
        try:
            if search.has_started:
                outcome = _take_turns(search, ledger, compilers, start_runner, submission, observer)
        except DiagnosticError as error:
            outcome = replace(outcome, report=outcome.report.stopped("failed", error.diagnostic))
    return replace(outcome, report=outcome.report.replace(tuning=search.summary()))


def _take_turns(
    search: Search, ledger: MemoryLedger, compilers: Children, start: Start, submission: Submission, observer: Observer
) -> Outcome:
    batches: list[Batch] = []
    while True:
        with closing(Children(start(), start, observer.abandoned)) as runners:  # it warms up during the plan
            batches = batches or search.plan(compilers)
            batch = batches.pop(0) if batches else search.compile_tuned(compilers, submission)
            if isinstance(batch, Outcome):
                return batch
            if outcome := search.measure(runners, batch):
                return outcome
        for name in batch.blobs:
            ledger.discard(name)
