"""The playground's page, and the fragments that htmx fetches into it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from flask import Blueprint, abort, render_template, request
from flask.typing import ResponseReturnValue

from compiler.job.options import Options
from examples import EXAMPLES
from tasks.client import DeviceStatus, ServiceUnavailable, UnknownJob
from web import highlight, outline
from web.diff.module import compare_stages, compare_step
from web.errors import EXPIRED
from web.polling import Poller
from web.service import jobs, trace_with_stage
from web.submissions import read_submission

blueprint = Blueprint("pages", __name__)
blueprint.add_app_template_global(outline.phases)
blueprint.add_app_template_global(highlight.render_lines, "highlighted")


@blueprint.get("/")
def playground() -> str:
    devices: list[DeviceStatus] = []
    with suppress(ServiceUnavailable):  # the page still opens, with the user's text; its first run says what is wrong
        devices = jobs.devices()
    examples = [example.as_json() for example in EXAMPLES]
    return render_template("playground.html", examples=examples, devices=devices, defaults=Options().model_dump())


@blueprint.get("/healthz")
def health() -> ResponseReturnValue:
    return ({"status": "ok"}, 200) if jobs.healthy() else ({"status": "unavailable"}, 503)


@blueprint.post("/jobs")
def submit_job() -> str:
    submission = read_submission(request)
    if superseded := request.args.get("supersedes"):
        with suppress(UnknownJob):
            jobs.cancel(superseded)  # a device runs one job at a time, and nobody is waiting for that one now
    job = jobs.view(jobs.submit(submission, fresh="fresh" in request.args))
    return render_template("jobs/_update.html", job=job, poller=Poller().after(job), passes_shown=False)


@blueprint.get("/jobs/<job_id>")
def poll_job(job_id: str) -> ResponseReturnValue:
    asking = Poller.from_query(request.args)
    try:
        job = jobs.view(job_id)
    except UnknownJob:
        return render_template("jobs/_lost.html", message=EXPIRED)
    if (poller := asking.after(job)) == asking and job.state != "done":
        return "", 204
    return render_template("jobs/_update.html", job=job, poller=poller, passes_shown=asking.passes_shown)


@blueprint.delete("/jobs/<job_id>")
def cancel_job(job_id: str) -> ResponseReturnValue:
    jobs.cancel(job_id)
    return "", 204  # the poller brings the news


@blueprint.get("/jobs/<job_id>/passes/<int:number>")
def show_pass(job_id: str, number: int) -> str:
    trace = trace_with_stage(job_id, number)
    report = jobs.view(job_id).report or abort(409, "The passes are not ready yet.")
    step = request.args.get("step", 0, type=int)  # counted from 1; 0 is the whole pass
    if not 0 <= step <= len(trace.stages[number].steps):
        step = 0
    return render_template(
        "passes/_stage.html",
        job_id=job_id,
        trace=trace,
        entry=outline.entries(report)[number],
        step=step,
        layout=request.args.get("layout", "unified"),
        functions=compare_step(trace, number, step - 1) if step else compare_stages(trace, number),
    )


@blueprint.get("/jobs/<job_id>/listings/<int:index>")
def show_listing(job_id: str, index: int) -> str:
    listings = trace_with_stage(job_id, 0).listings
    if index >= len(listings):
        abort(404)
    return render_template("passes/_listing.html", text=listings[index].text)


@blueprint.get("/jobs/<job_id>/sources/<any(opencl, llvm, assembly):language>")
def show_source(job_id: str, language: str) -> str:
    report = jobs.view(job_id).report or abort(409, "The sources are not ready yet.")
    return render_template("jobs/_source.html", job_id=job_id, report=report, language=language)


@blueprint.post("/jobs/<job_id>/export")
def start_export(job_id: str) -> str:
    submission = jobs.submission(job_id)
    return poll_export(jobs.submit(replace(submission, options=submission.options.replace(export=True))))


@blueprint.get("/exports/<job_id>")
def poll_export(job_id: str) -> str:
    return render_template("jobs/_export.html", export=jobs.view(job_id))
