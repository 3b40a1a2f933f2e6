"""What a worker tells Redis of the step that it is doing."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from redis import RedisError

from compiler.results.report import Report
from compiler.results.search import Tuning
from compiler.stored.borrowed import borrowing
from tasks.steps import Observer, Outcome
from tasks.store import RedisStore
from tasks.store.events import JobStep
from tasks.store.shares import Holder

_RENEW_SECONDS = 0.2  # also how soon a cancelled job's child dies


class ProgressWriter(Observer):
    """Appends a job's progress to its stream, and keeps the step's lease alive."""

    wants_weights = True

    def __init__(self, store: RedisStore, step: JobStep, holder: Holder, program: str) -> None:
        """`program` is the name of that blob."""
        self._store, self._step, self.holder, self._program = store, step, holder, program
        self._ended_elsewhere = False

    def step(self, phrase: str) -> None:
        self._append(step=phrase)

    def keep_constants(self, archive: bytes) -> None:
        stored = borrowing(archive, self._store.blobs.get(self._program))
        self._append(constants=self._store.blobs.put(stored, self.holder))

    def traced(self, trace: bytes, report: Report) -> None:
        self._append(**self.keep(Outcome(report, trace)))

    def tuned(self, summary: Callable[[], Tuning | None]) -> None:
        """Whoever reads the job makes the summary from what is stored. A new event tells them that it has changed."""
        self._append()

    def keep(self, outcome: Outcome) -> dict[str, str]:
        """Stores what a step made for the user, and gives the blobs' names by their fields in an event."""
        made = {"trace": outcome.trace, "outputs": outcome.outputs, "project": outcome.project}
        names = {field: self._store.blobs.put(data, self.holder) for field, data in made.items() if data}
        return names | {"report": self._store.put_report(outcome.report, self.holder)}

    def abandoned(self) -> bool:
        return self._ended_elsewhere

    @contextlib.contextmanager
    def heartbeat(self) -> Iterator[None]:
        finished = threading.Event()

        def renew() -> None:
            while not (self._ended_elsewhere or finished.wait(_RENEW_SECONDS)):
                with contextlib.suppress(RedisError):  # it may be back before the lease runs out
                    if not self._store.jobs.renew_lease(self._step):
                        self._ended_elsewhere = True

        thread = threading.Thread(target=renew, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    def _append(self, **changes: str) -> None:
        if self._store.jobs.append(self._step.job, after=None, during=self._step.id, **changes) is None:
            self._ended_elsewhere = True
