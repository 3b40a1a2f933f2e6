from flask import Blueprint

blueprint = Blueprint("lessons", __name__)


@blueprint.get("/lessons")
def list_lessons() -> str:
    return ""
