"""The choices in the page's Device list, which it asks for again as workers come and go."""

from __future__ import annotations

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from tasks.client import ServiceUnavailable
from web.server.service import jobs

blueprint = Blueprint("devices", __name__)


@blueprint.get("/devices")
def list_choices() -> ResponseReturnValue:
    try:
        return render_template("playground/_devices.html", devices=jobs.devices())
    except ServiceUnavailable:
        return "", 204  # nothing is known, so the list stays as it is
