"""How views reach jobs. A link stands wherever a finished job can, so every view of a job is also one of a link."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import cast

from flask import abort, current_app
from werkzeug.local import LocalProxy

from compiler.job.machine import Peaks
from compiler.job.submission import Submission
from compiler.results.trace import EarlierResult, Trace
from compiler.stored.borrowed import restored
from compiler.stored.link import Link, Note, PageView, freeze
from tasks.client import Jobs, JobView
from web.link_store.store import LinkStore, is_link_id
from web.server.clients import current_client, note_job
from web.server.result_ids import is_of_link, result_number, whole_id
from web.server.security import is_from_this_machine

_NO_SCRIPTS = (
    "This playground does not execute scripts that come from other machines. Run yours with `lowerlab capture`, and "
    "drop the file that it writes here. Whoever runs the playground can allow scripts with `LOWERLAB_SCRIPTS=1`."
)


class JobsAndLinks(Jobs):
    """A link's id is shorter than a job's. Nothing that is asked of a link touches Redis."""

    def __init__(self, redis_url: str, links: LinkStore) -> None:
        super().__init__(redis_url)
        self.links = links
        self._allows_scripts = bool(links.settings.scripts)  # of other machines too
        self._parsed_link = functools.lru_cache(4)(links.open)

    def link(self, link_id: str) -> Link:
        self.links.open(link_id)  # a link never changes, but another process may have deleted it
        return self._parsed_link(link_id)

    def was_uploaded(self, job_id: str) -> bool:
        """Whether its result came in a repro file, and so is only its author's word."""
        return is_of_link(job_id) and self.links.was_uploaded(whole_id(job_id))

    def share(self, job_id: str, view: PageView, notes: list[Note] | None = None) -> Link | None:
        """The job's link, safely stored. None if the job has not finished."""
        job = self.view(job_id := whole_id(job_id))
        if job.state != "done" or job.report is None:
            return None
        if is_link_id(job_id):
            link = self.link(job_id)
        else:
            link = freeze(
                self.submission(job_id),
                job.report,
                self.trace(job_id),
                outputs=self.outputs(job_id),
                weights=self.weights(job_id),
                peaks=self.peaks(job_id),
                view=view,
            )
        link = link.seen_as(view, notes)
        self.links.save(link, uploaded=self.was_uploaded(job_id))
        return link

    def submit(
        self, submission: Submission, *, fresh: bool = False, constants: str | None = None, client: str = ""
    ) -> str:
        """A link's weights outlive Redis, so an edit of a shared model can still name them by their digest."""
        if submission.options.script and not (self._allows_scripts or is_from_this_machine()):
            abort(403, _NO_SCRIPTS)
        if constants and not self.holds(constants) and (weights := self.links.whole_part(constants)):
            submission, constants = replace(submission, constants=restored(weights, self.links.whole_part)), None
        job_id = super().submit(submission, fresh=fresh, constants=constants, client=client or current_client())
        note_job(job_id)
        return job_id

    def view(self, job_id: str) -> JobView:
        if job_id != whole_id(job_id):
            whole, earlier = self.view(whole_id(job_id)), self._earlier(job_id)
            return whole.replace(id=job_id, report=earlier.report, constants=None) if earlier else whole
        if not is_link_id(job_id):
            return super().view(job_id)
        link = self.link(job_id)
        weights = link.weights_digest
        return JobView(id=job_id, state="done", step="Done", report=link.report, constants=weights, version=job_id)

    def submission(self, job_id: str) -> Submission:
        job_id = whole_id(job_id)
        return self.link(job_id).submission() if is_link_id(job_id) else super().submission(job_id)

    def trace(self, job_id: str) -> Trace | None:
        if earlier := self._earlier(job_id):
            return earlier.trace
        job_id = whole_id(job_id)
        return self.link(job_id).trace if is_link_id(job_id) else super().trace(job_id)

    def outputs(self, job_id: str) -> bytes | None:
        if self._earlier(job_id):
            return None
        job_id = whole_id(job_id)
        return self.link(job_id).part("outputs") if is_link_id(job_id) else super().outputs(job_id)

    def peaks(self, job_id: str) -> Peaks | None:
        job_id = whole_id(job_id)
        return self.link(job_id).manifest.peaks if is_link_id(job_id) else super().peaks(job_id)

    def _earlier(self, job_id: str) -> EarlierResult | None:
        """None if the id names a job's last result, or its only one."""
        number = result_number(job_id)
        earlier = trace.earlier if number and (trace := self.trace(whole_id(job_id))) else []
        if number > len(earlier) + 1:
            abort(404, f"This job has no result {number}.")
        return earlier[number - 1] if 0 < number <= len(earlier) else None


jobs = cast(JobsAndLinks, LocalProxy(lambda: current_app.extensions["jobs"]))


def trace_with_stage(job_id: str, number: int) -> Trace:
    """The job's trace, or an answer that says why it has no stage `number`."""
    trace = jobs.trace(job_id)
    if trace is None and jobs.view(job_id).state != "done":
        abort(409, "The passes are not ready yet. Ask again when the job has a report.")
    trace = trace or jobs.trace(job_id)  # the job may have finished just now
    if trace is None or not trace.stages:
        abort(404, "This job stopped before its first pass. Its report says why.")
    if number >= len(trace.stages):
        abort(404, f"This job has passes 0 to {len(trace.stages) - 1}, and no pass {number}.")
    return trace


def trace_as_far_as(job_id: str, number: int) -> Trace:
    """Like `trace_with_stage`, as soon as that pass has ended. What comes of later steps may be missing."""
    so_far = None if is_of_link(job_id) else jobs.trace_so_far(whole_id(job_id))
    return so_far if so_far and number < len(so_far.stages) else trace_with_stage(job_id, number)
