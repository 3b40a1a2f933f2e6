"""`GET /api/v1/openapi.json`. The paths come from Flask's routes, and the schemas from the records."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, Literal

from flask import Blueprint, current_app, request
from pydantic import Field
from pydantic.json_schema import models_json_schema

from compiler.common.record import Record
from compiler.job.engines import OfferedEngine
from compiler.job.machine import Device
from compiler.job.options import Options
from compiler.results.diagram import Diagram
from compiler.results.differences import Difference
from compiler.results.report import Report
from compiler.stored.link import ID_PATTERN, Note, PageView
from tasks.client import JobView
from web.links.routes import ShareRequest
from web.playground.submissions import JsonSubmission

PREFIX = "/api/v1"

Json = dict[str, Any]

blueprint = Blueprint("openapi", __name__)


class Error(Record):
    error: str = Field(description="A sentence that is fit to show.")


class Accepted(Record):
    id: str


class PassText(Record):
    name: str
    text: str = Field(description="The whole module. Submit it, and compilation resumes after this pass.")
    diff: str = Field(description="A unified diff from the pass before.")


class QueuedDevice(Device):
    queued: int


class Devices(Record):
    devices: list[QueuedDevice]


class Engines(Record):
    engines: list[OfferedEngine] = Field(description="Oldest first. `lowerlab` is always there, and is not listed.")


class MadeLink(Record):
    id: str = Field(pattern=f"^{ID_PATTERN}$")
    url: str


class Submitted(Record):
    source: str | None = Field(description="Null for a binary model.")
    options: Options


class SharedJob(Record):
    id: str
    format: Literal[1]
    version: str
    view: PageView
    notes: list[Note]
    uploaded: bool = Field(description="The result came in a repro file, and is only its author's word.")
    embed: str = Field(description="The address for a frame. On a private instance, it opens without the token.")
    submission: Submitted
    report: Report


class ComparedText(Record):
    name: str
    differs: bool


class Compared(Record):
    differences: list[Difference]
    texts: list[ComparedText]
    diff: str


@dataclass(frozen=True)
class Endpoint:
    summary: str
    answer: type[Record] | str  # a record as JSON, or else a media type
    refusals: tuple[int, ...] = ()  # besides those that any route may give
    status: int = 200
    query: list[Json] = field(default_factory=list)
    body: type[Record] | None = None
    form: Json | None = None  # the schema of a multipart body that may stand in its place


_REFUSALS = {
    400: "The body or a parameter is malformed.",
    401: "The server has an access token, and the request lacks it.",
    403: "The server does not answer to this host name, or another site's page sent the request.",
    404: "There is no such job, link or part of one. Jobs expire.",
    409: "The job has not got that far yet.",
    413: "The request, or the link that it would make, is over a size limit.",
    415: "The body has the wrong content type.",
    422: "The link is damaged, or of a later format.",
    429: "Too many requests or unfinished jobs from this address.",
    503: "Redis, the workers or the store of links cannot be used, or the queue or the store is full.",
}
_OF_ANY_ROUTE = (400, 401, 403, 413, 429, 503)
_FOUND, _READY = (404, 422), (404, 409, 422)  # a link's id serves as a job's, so either may be damaged

_TEXT, _FILE = {"type": "string"}, {"type": "string", "format": "binary"}
_PATH_PARAMETERS = {
    "job_id": {"description": "A job's id. A link's reads as a finished job.", "schema": _TEXT | {"minLength": 1}},
    "link_id": {"description": "A link's id.", "schema": _TEXT | {"pattern": f"^{ID_PATTERN}$"}},
    "number": {"description": "An index into `report.passes`.", "schema": {"type": "integer", "minimum": 0}},
}


def _query(name: str, description: str, *, required: bool = False) -> Json:
    schema = _TEXT | {"minLength": 1} if required else _TEXT
    return {"name": name, "in": "query", "description": description, "required": required, "schema": schema}


def _form(**fields: Json) -> Json:
    return {"type": "object", "properties": fields, "additionalProperties": False}


_SUBMISSION_FORM = _form(
    file=_FILE | {"description": "A program or a model. An ONNX model with external data is a zip of its files."},
    source=_TEXT | {"description": "A program, in place of `file`."},
    inputs=_FILE | {"description": "An .npz file keyed by parameter name, or a lone .npy."},
    constants=_FILE | {"description": "An .npz file, or as text the digest in an earlier job's `constants`."},
    options=_TEXT | {"description": "`Options`, as JSON.", "contentMediaType": "application/json"},
) | {"anyOf": [{"required": ["file"]}, {"required": ["source"]}]}
_REPRO_FORM = _form(file=_FILE | {"description": "A repro file."}) | {"required": ["file"]}
_FRESH = [_query("fresh", "`1` runs the job even if its result is cached.")]
_SIDES = [
    *(_query(side, "A finished job's id, or a link.", required=True) for side in ("left", "right")),
    _query("left_text", "The pass or source to diff. By default, the first that differs."),
    _query("right_text", "By default, the same as `left_text`."),
]
_BYTES = "application/octet-stream"

OPERATIONS = {  # by Flask's endpoint
    "api.submit_job": Endpoint("Submit a job", Accepted, (404, 415), 202, _FRESH, JsonSubmission, _SUBMISSION_FORM),
    "api.show_job": Endpoint("A job's state and report. Ask until it is `done`", JobView, _FOUND),
    "api.cancel_job": Endpoint("Cancel a job. A finished one stays as it is", JobView, _FOUND),
    "api.show_pass": Endpoint("The module after one pass", PassText, _READY),
    "api.show_graph": Endpoint("The graph function as boxes and arrows", Diagram, _READY),
    "api.download_outputs": Endpoint("The outputs, as a NumPy archive", _BYTES, _READY),
    "api.download_export": Endpoint("The C project of a job with the option `export`", "application/zip", _READY),
    "viewer.download": Endpoint("A finished job as one HTML file", "text/html", _READY),
    "api.list_devices": Endpoint("The workers' devices, and their queues", Devices),
    "api.list_engines": Endpoint("The releases of TVM that the workers have", Engines),
    "comparison.show_json": Endpoint("How two jobs or links differ", Compared, _READY, query=_SIDES),
    "links.make_link": Endpoint(
        "Share a finished job, or upload a repro file", MadeLink, (*_READY, 415), 201, [], ShareRequest, _REPRO_FORM
    ),
    "links.show_link": Endpoint("What a link holds", SharedJob, _FOUND),
    "links.show_pass": Endpoint("A link's module after one pass", PassText, _FOUND),
    "links.download_outputs": Endpoint("A link's outputs, as a NumPy archive", _BYTES, _FOUND),
    "links.download_inputs": Endpoint("The inputs that were uploaded with a link's job", _BYTES, _FOUND),
    "links.download_repro": Endpoint("The whole link as a repro file", "application/zip", _FOUND),
    "links.show_markdown": Endpoint("A link as a report for a bug tracker", "text/markdown", _FOUND),
    "viewer.download_link": Endpoint("A link as one HTML file", "text/html", _FOUND),
    "openapi.show_document": Endpoint("This document", "application/json"),
}


@blueprint.get(f"{PREFIX}/openapi.json")
def show_document() -> Json:
    paths: dict[str, Json] = {}
    for rule in current_app.url_map.iter_rules():
        if rule.endpoint in OPERATIONS:
            (method,) = (rule.methods or set()) - {"HEAD", "OPTIONS"}
            path = re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule)
            paths.setdefault(path, {})[method.lower()] = _describe(rule.endpoint, re.findall(r"{(\w+)}", path))
    about = "A faulty program is not an HTTP error: its job ends with `report.diagnostics`."
    return {
        "openapi": "3.1.0",
        "info": {"title": "lowerlab", "version": version("lowerlab"), "description": about},
        "servers": [{"url": request.script_root or "/"}],
        "security": [{}, {"token": []}],  # only a private server asks for it
        "paths": paths,
        "components": {
            "schemas": _schemas(),
            "responses": {_name(status): _refusal(status) for status in _REFUSALS},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(endpoint: str, in_path: list[str]) -> Json:
    operation = OPERATIONS[endpoint]
    content = {operation.answer: {}} if isinstance(operation.answer, str) else _as_json(operation.answer)
    responses = {str(operation.status): {"description": HTTPStatus(operation.status).phrase, "content": content}}
    for status in sorted({*operation.refusals, *_OF_ANY_ROUTE}):
        responses[str(status)] = {"$ref": f"#/components/responses/{_name(status)}"}
    parameters = [{"name": name, "in": "path", "required": True, **_PATH_PARAMETERS[name]} for name in in_path]
    described: Json = {
        "operationId": endpoint.replace(".", "_"),
        "summary": operation.summary,
        "parameters": parameters + operation.query,
        "responses": responses,
    }
    if operation.body:
        bodies = _as_json(operation.body) | {"multipart/form-data": {"schema": operation.form}}
        described["requestBody"] = {"required": True, "content": bodies}
    return described


def _refusal(status: int) -> Json:
    wait = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
    headers = wait if status in (429, 503) else {}
    return {"description": _REFUSALS[status], "content": _as_json(Error), "headers": headers}


def _name(status: int) -> str:
    return f"Error{status}"


def _as_json(record: type[Record]) -> Json:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{record.__name__}"}}}


def _schemas() -> Json:
    used = {Error, *(each for operation in OPERATIONS.values() for each in (operation.answer, operation.body))}
    records = sorted((each for each in used if isinstance(each, type)), key=lambda record: record.__name__)
    _, found = models_json_schema(
        [(record, "validation") for record in records], ref_template="#/components/schemas/{model}"
    )
    schemas: Json = found["$defs"]
    del schemas["JobView"]["properties"]["version"]  # it is for the page's polling, and the API leaves it out
    schemas["JobView"]["required"].remove("version")
    return schemas
