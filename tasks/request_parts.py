"""A request as the parts of a message to a child. Its files may be large, so they stay out of the JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, get_args

from compiler.common.contents import Contents
from compiler.job.options import Options
from compiler.job.requests import Request
from compiler.job.submission import Submission


def request_as_parts(request: Request) -> dict[str, Contents]:
    fields = dict(vars(request))
    files = dict(vars(fields.pop("submission")))
    del files["name"]  # no result may depend on it
    files["recording"] = fields.pop("recording", None)
    head = {"kind": type(request).__name__, "fields": fields, "options": files.pop("options").model_dump()}
    return {"request": json.dumps(head).encode()} | {name: data for name, data in files.items() if data is not None}


def request_from_parts(parts: Mapping[str, Any]) -> Request:
    head = json.loads(parts["request"])
    submission = Submission(parts["program"], Options(**head["options"]), parts.get("inputs"), parts.get("constants"))
    kinds: dict[str, type[Request]] = {each.__name__: each for each in get_args(Request)}
    fields = head["fields"] | {name: data for name, data in parts.items() if name == "recording"}
    return kinds[head["kind"]](submission, **fields)
