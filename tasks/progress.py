"""What a worker tells Redis of the step that it is doing."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from redis import RedisError

from compiler.common.diagnostic import DiagnosticError
from compiler.results.report import Report
from compiler.results.search import Tuning
from compiler.stored.borrowed import borrowing
from tasks.steps import Observer, Outcome
from tasks.store import RedisStore
from tasks.store.blobs import BlobGone
from tasks.store.events import JobStep
from tasks.store.shares import Holder

_RENEW_SECONDS = 0.2  # also how soon a cancelled job's child dies
_LONGEST_PAUSE_SECONDS = 0.2  # between two events about passes


class ProgressWriter(Observer):
    """Appends a job's progress to its stream, and keeps the step's lease alive.

    Passes may end faster than they are worth writing down, so a thread writes whatever has come since it last did.
    """

    wants_weights = True

    def __init__(self, store: RedisStore, step: JobStep, holder: Holder, program: str) -> None:
        """`program` is the name of that blob."""
        self._store, self._step, self.holder, self._program = store, step, holder, program
        self._ended_elsewhere = False
        self._phrase: str | None = None  # while passes run
        self._stages: list[bytes] = []  # two lines of JSON each
        self._stages_written = 0
        self._pieces: list[str] = []  # the blobs that hold those
        self._has_news, self._writing = threading.Event(), threading.Lock()

    def step(self, phrase: str) -> None:
        with self._writing:
            self._phrase = None
            self._append(step=phrase)

    def began(self, pass_name: str) -> None:
        self._phrase = f"Running {pass_name}"
        self._has_news.set()

    def staged(self, trace: bytes, report: bytes) -> None:
        self._stages.append(report + b"\n" + trace + b"\n")
        self._has_news.set()

    def keep_constants(self, archive: bytes) -> None:
        stored = borrowing(archive, self._store.blobs.get(self._program))
        self._append(constants=self._store.blobs.put(stored, self.holder))

    def traced(self, trace: bytes, report: Report) -> None:
        self._stages.clear()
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

        def write_news() -> None:
            """The pauses begin short, since the first diff is the one that is waited for."""
            self._has_news.wait()
            start = time.monotonic()
            while self._has_news.wait() and not finished.is_set():
                self._has_news.clear()
                with self._writing, contextlib.suppress(RedisError, DiagnosticError, BlobGone):
                    self._write_news()  # if it fails, the passes are seen only when all have ended
                if finished.wait(min((time.monotonic() - start) / 2, _LONGEST_PAUSE_SECONDS)):
                    return

        threads = [threading.Thread(target=each, daemon=True) for each in (renew, write_news)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            finished.set()
            self._has_news.set()
            for thread in threads:
                thread.join()

    def _write_news(self) -> None:
        if stages := self._stages[self._stages_written :]:
            name = f"{self._step.id}:{self._stages_written}"
            self._pieces.append(self._store.blobs.put(b"".join(stages), self.holder, private=name))
            self._stages_written += len(stages)
        if phrase := self._phrase:
            self._append(step=phrase, pieces=self._pieces)

    def _append(self, **changes: Any) -> None:
        if self._store.jobs.append(self._step.job, after=None, during=self._step.id, **changes) is None:
            self._ended_elsewhere = True
