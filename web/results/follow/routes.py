"""The bar that says what became of the line being followed."""

from __future__ import annotations

from flask import Blueprint, abort, render_template, request

from web.results.follow import notes
from web.results.follow.line_history import line_history
from web.results.follow.origins import final_origins
from web.server.jobs import jobs, trace_with_stage

blueprint = Blueprint("follow", __name__)
blueprint.add_app_template_global(notes.origins_in)
blueprint.add_app_template_global(notes.sides_in)


@blueprint.app_template_global()
def timing_origins(job_id: str) -> list[list[int]]:
    """The source lines behind each of the report's kernel timings."""
    report, trace = jobs.view(job_id).report, jobs.trace(job_id)
    kernels = report.timings.kernels if report else []
    if not (kernels and trace and trace.stages):
        return [kernel.lines for kernel in kernels]
    final = final_origins(trace)
    return [list(final.of_launch(kernel.name, kernel.lines)) for kernel in kernels]


@blueprint.get("/jobs/<job_id>/follow")
def show_line_history(job_id: str) -> str:
    key = request.args.get("line", type=int) or request.args.get("node") or abort(400, "Give a `line` or a `node`.")
    trace = trace_with_stage(job_id, 0)
    report = jobs.view(job_id).report or abort(409, "The passes are not ready yet.")
    return render_template("results/_following.html", key=key, history=line_history(trace, report, key))
