"""What a worker tells Redis of the job that it holds."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from functools import cached_property

from redis import RedisError

from compiler.results.report import Report
from tasks.steps import Observer, Outcome
from tasks.store import RedisStore
from tasks.store.shares import Holder

_BEAT_SECONDS = 0.2  # also how soon a cancelled job's child dies


class ProgressWriter(Observer):
    """Appends a job's progress to its stream, and keeps its lease alive."""

    wants_weights = True

    def __init__(self, store: RedisStore, job_id: str, attempt: int = 0) -> None:
        self._store = store
        self._attempt = attempt
        self._job_id = job_id
        self._ended_elsewhere = False

    def step(self, phrase: str) -> None:
        self._append(step=phrase)

    def keep_constants(self, archive: bytes) -> None:
        self._append(constants=self._store.blobs.put(archive, self._holder))

    def traced(self, trace: bytes, report: Report) -> None:
        store, holder = self._store, self._holder
        self._append(trace=store.blobs.put(trace, holder), report=store.put_report(report, holder))

    def keep(self, outcome: Outcome) -> dict[str, str]:
        """Stores what a step made, and gives the blobs' names by their fields in an event."""
        blobs, holder = self._store.blobs, self._holder
        names = {"report": self._store.put_report(outcome.report, holder)}
        for field, data in (("trace", outcome.trace), ("outputs", outcome.outputs), ("project", outcome.project)):
            if data:
                names[field] = blobs.put(data, holder)
        if outcome.bundle:
            names["bundle"] = blobs.put(outcome.bundle, holder, private=str(self._attempt))
        return names

    def abandoned(self) -> bool:
        return self._ended_elsewhere

    @contextlib.contextmanager
    def heartbeat(self) -> Iterator[None]:
        finished = threading.Event()

        def beat() -> None:
            while not finished.wait(_BEAT_SECONDS):
                with contextlib.suppress(RedisError):  # it may be back before the lease runs out
                    if not self._beat():
                        self._ended_elsewhere = True
                        return

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    @cached_property
    def _holder(self) -> Holder:
        return self._store.holder(self._job_id)

    def _beat(self) -> bool:
        return self._store.jobs.beat(self._job_id, attempt=self._attempt)

    def _append(self, **changes: str) -> None:
        if self._store.jobs.append(self._job_id, after=None, during=self._attempt, **changes) is None:
            self._ended_elsewhere = True
