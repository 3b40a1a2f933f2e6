"""The Timeline tab: the recorded call, and the lifetimes of its temporaries."""

from flask import Blueprint, abort, render_template

from web.results.timeline import lanes
from web.server.service import jobs

blueprint = Blueprint("timeline", __name__)
blueprint.add_app_template_global(lanes, "lanes")  # type: ignore[arg-type]


@blueprint.get("/jobs/<job_id>/timeline")
def show_timeline(job_id: str) -> str:
    report = jobs.view(job_id).report or abort(409, "The timeline is not ready yet.")
    return render_template("results/timeline/_charts.html", job_id=job_id, report=report)
