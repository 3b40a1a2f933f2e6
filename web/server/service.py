"""How views reach the job queue."""

from __future__ import annotations

from typing import cast

from flask import Flask, abort, current_app
from werkzeug.local import LocalProxy

from compiler.results.trace import Trace
from web.server.jobs import JobsAndLinks

jobs = cast(JobsAndLinks, LocalProxy(lambda: current_app.extensions["jobs"]))


def connect(app: Flask, client: JobsAndLinks) -> None:
    app.extensions["jobs"] = client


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
