"""A worker's one turn at a search: a plan, or a batch. Then the search goes to the back of the next queue."""

from __future__ import annotations

from collections.abc import Callable

from compiler.common.diagnostic import DiagnosticError
from compiler.results.search import Tuning
from tasks import faults
from tasks.queues import run_queue
from tasks.recorder import ProgressWriter
from tasks.sandbox.child import Abandoned
from tasks.steps import Outcome
from tasks.store import RedisStore
from tasks.store.blobs import BlobGone
from tasks.store.events import Order
from tasks.store.searches import PLAN
from tasks.tuning.children import Children
from tasks.tuning.driver import Search

_TRIES = 3  # a turn that kills its worker must not go on killing them


class Turn(ProgressWriter):
    def __init__(self, store: RedisStore, job_id: str, order: Order) -> None:
        super().__init__(store, job_id)
        self._order, self._ledger = order, store.search(job_id, order.client)
        self._name, self._tries = "", 0

    def take(self, on_device: bool) -> bool:
        """Whether there was a free turn for this kind of worker."""
        for name in self._ledger.turns():
            if (name != PLAN) == on_device and (tries := self._ledger.take(name)):
                self._name, self._tries = name, tries
                self._append(state="running")
                return not self.abandoned()
        return False

    def play(self, children: Children) -> Outcome | None:
        """The job's outcome, if this turn was its last."""
        if self._tries > _TRIES:
            raise DiagnosticError(faults.lost(f"{_TRIES} workers in a row died in the same step of the search"))
        assert self._order.machine
        self._renew()
        search = Search(self._ledger, self._order.options, self._order.machine, self)
        try:
            outcome = self._plan(search, children) if self._name == PLAN else self._measure(search, children)
        except Abandoned:
            return None
        except (DiagnosticError, BlobGone):
            if self._beat():
                raise
            return None  # the turn is somebody else's by now, and the fault came of that
        return None if self.abandoned() else outcome

    def let_go(self) -> None:
        self._ledger.let_go(self._name)

    def tuned(self, summary: Callable[[], Tuning | None]) -> None:
        """Whoever reads the job makes the summary from the ledger. A new event tells them that it has changed."""
        self._append()

    def _plan(self, search: Search, compilers: Children) -> Outcome | None:
        assert self._order.machine
        if not search.has_started:
            outcome = search.start(compilers, self._store.submission(self._order))
            if not search.has_started:
                return outcome
            self._append(report=self._store.put_report(outcome.report, self._holder))
        queue = run_queue(self._order.machine)
        batches = search.plan(compilers, max(1, sum(queue in each.queues for each in self._store.registry.workers())))
        if not batches:
            last = search.compile_tuned(compilers, self._store.submission(self._order))
            if isinstance(last, Outcome):
                return last
            batches = [last]
        if self._beat():
            self.step(f"Waiting for {device.name if (device := self._order.machine.device) else 'the processor'}")
            self._ledger.post(batches)
            self._ledger.finish(PLAN)
        return None

    def _measure(self, search: Search, runners: Children) -> Outcome | None:
        batch = self._ledger.batch(self._name)
        outcome = search.measure(runners, batch)
        if outcome is None:
            self._ledger.finish(self._name)
            for name in batch.blobs:
                self._ledger.discard(name)
        return outcome

    def _renew(self) -> None:
        """A search can outlast the lifetime of a blob."""
        self._ledger.renew()
        names = [self._order.program, self._order.inputs, self._order.constants]
        if last := self._store.jobs.last(self._job_id):
            names += [last[1].report, last[1].trace, last[1].constants]
        self._store.blobs.renew(names, self._holder)

    def _beat(self) -> bool:
        is_wanted = self._store.jobs.beat(self._job_id, self._store.settings.queue_seconds)
        return is_wanted and self._ledger.keep_hold(self._name)
