"""The Tune tab's fragments. A search is a job of its own, so the page's other jobs come and go without ending it."""

from __future__ import annotations

import io
from dataclasses import replace

from flask import Blueprint, abort, render_template, request, send_file
from flask.typing import ResponseReturnValue

from compiler.job.options import MAX_TRIALS
from compiler.results.search import Tuning
from tasks.client import JobView, UnknownJob
from web.playground.submissions import read_submission
from web.results.diff.module import FunctionDiff
from web.server.jobs import jobs
from web.tuning import search_plot

blueprint = Blueprint("searches", __name__, url_prefix="/searches")


@blueprint.post("")
def start_search() -> str:
    submission, constants = read_submission(request)
    if not submission.options.trials:
        abort(400, "A search needs a budget of at least one trial.")
    return _render(jobs.view(jobs.submit(submission, constants=constants)))


@blueprint.post("/<job_id>")
def continue_search(job_id: str) -> str:
    """The same program, from the records that it has so far. `trials` is the budget of both searches together."""
    trials = request.form.get("trials", 0, type=int)
    if not 1 <= trials <= MAX_TRIALS:
        abort(400, f"A search has 1 to {MAX_TRIALS:,} trials in all.")
    submission = jobs.submission(job_id)
    options = submission.options.replace(trials=trials, records=_tuning(job_id).records)
    return _render(jobs.view(jobs.submit(replace(submission, options=options))))


@blueprint.get("/<job_id>")
def show_search(job_id: str) -> ResponseReturnValue:
    try:
        job = jobs.view(job_id)
    except UnknownJob:
        return render_template("tuning/_lost.html")
    if job.version == request.args.get("version"):
        return "", 204
    return _render(job, request.args.get("kernel", type=int))


@blueprint.delete("/<job_id>")
def stop_search(job_id: str) -> ResponseReturnValue:
    jobs.cancel(job_id)
    return show_search(job_id)


@blueprint.get("/<job_id>/records")
def download_records(job_id: str) -> ResponseReturnValue:
    records = io.BytesIO(_tuning(job_id).records.encode())
    return send_file(records, "application/jsonl", as_attachment=True, download_name="records.jsonl")


@blueprint.get("/<job_id>/kernels/<int:index>")
def show_schedules(job_id: str, index: int) -> str:
    tasks = _tuning(job_id).tasks
    task = tasks[index] if index < len(tasks) else abort(404, "This search has no such kernel.")
    default, best = task.default_schedule, task.best_schedule
    diffs = {}
    if default and best:
        before, after = ("".join(f"{step}\n" for step in each.steps) for each in (default, best))
        diffs["The schedule"] = FunctionDiff(task.name, 0, before, after)
        diffs["The loops that it makes"] = FunctionDiff(task.name, 0, default.text, best.text)
    return render_template("tuning/_schedules.html", diffs=diffs)


def _tuning(job_id: str) -> Tuning:
    report = jobs.view(job_id).report
    return (report and report.tuning) or abort(409, "This search has not found its kernels.")


def _render(job: JobView, chosen: int | None = None) -> str:
    """`chosen` is the kernel on show. With none, it is all of them together, unless there is only one."""
    tuning = job.report.tuning if job.report else None
    kernels = range(len(tuning.tasks) if tuning else 0)
    if chosen not in kernels:
        chosen = 0 if len(kernels) == 1 else None
    progress = search_plot.progress_of(tuning, chosen) if tuning else None
    return render_template(
        "tuning/_search.html",
        job=job,
        report=job.report,
        tuning=tuning,
        chosen=chosen,
        progress=progress,
        frame=search_plot,
    )
