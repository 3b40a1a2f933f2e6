from flask import Blueprint

blueprint = Blueprint("viewer", __name__)


@blueprint.get("/jobs/<job_id>/present")
def present(job_id: str) -> str:
    return ""
