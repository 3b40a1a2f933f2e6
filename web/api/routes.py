"""The JSON API, which docs/reference/http.md describes."""

from __future__ import annotations

import io
from typing import Any

from flask import Blueprint, abort, request, send_file, url_for
from flask.typing import ResponseReturnValue

from compiler.results.project import FOLDER
from web.playground.submissions import read_submission
from web.results.diff.module import unified_text
from web.server.jobs import jobs, trace_as_far_as, trace_with_stage

blueprint = Blueprint("api", __name__, url_prefix="/api/v1")


@blueprint.post("/jobs")
def submit_job() -> ResponseReturnValue:
    submission, constants = read_submission(request)
    job_id = jobs.submit(submission, fresh=request.args.get("fresh") in {"1", "true"}, constants=constants)
    return {"id": job_id}, 202, {"Location": url_for(".show_job", job_id=job_id)}


@blueprint.get("/jobs/<job_id>")
def show_job(job_id: str) -> dict[str, Any]:
    return jobs.view(job_id).model_dump(mode="json", exclude={"version"})


@blueprint.delete("/jobs/<job_id>")
def cancel_job(job_id: str) -> dict[str, Any]:
    jobs.cancel(job_id)
    return show_job(job_id)


@blueprint.get("/jobs/<job_id>/passes/<int:number>")
def show_pass(job_id: str, number: int) -> dict[str, Any]:
    trace = trace_as_far_as(job_id, number)
    return {"name": trace.stages[number].name, "text": trace.text(number), "diff": unified_text(trace, number)}


@blueprint.get("/jobs/<job_id>/graph")
def show_graph(job_id: str) -> dict[str, Any]:
    graph = trace_with_stage(job_id, 0).graph or abort(404, "This program has loops alone, and no graph.")
    return graph.model_dump(mode="json")


@blueprint.get("/jobs/<job_id>/outputs.npz")
def download_outputs(job_id: str) -> ResponseReturnValue:
    if jobs.view(job_id).state != "done":
        abort(409, "The job has not finished yet.")
    outputs = jobs.outputs(job_id)
    if outputs is None:
        abort(404, "This job has no outputs: it did not run to its end, or they have expired.")
    return send_file(io.BytesIO(outputs), "application/octet-stream", as_attachment=True, download_name="outputs.npz")


@blueprint.get("/jobs/<job_id>/export.zip")
def download_export(job_id: str) -> ResponseReturnValue:
    if jobs.view(job_id).state != "done":
        abort(409, "The job has not finished yet.")
    project = jobs.project(job_id)
    if project is None:
        abort(404, "This job has no export: it was refused, or was submitted without the option `export`.")
    return send_file(io.BytesIO(project), "application/zip", as_attachment=True, download_name=f"{FOLDER}.zip")


@blueprint.get("/engines")
def list_engines() -> dict[str, Any]:
    return {"engines": [engine.model_dump(mode="json") for engine in jobs.engines()]}


@blueprint.get("/devices")
def list_devices() -> dict[str, Any]:
    return {
        "devices": [{**status.device.model_dump(mode="json"), "queued": status.queued} for status in jobs.devices()]
    }
