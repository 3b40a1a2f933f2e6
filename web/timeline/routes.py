from flask import Blueprint

blueprint = Blueprint("timeline", __name__)


@blueprint.get("/jobs/<job_id>/timeline")
def show_timeline(job_id: str) -> str:
    return ""
