"""Reads a submission from a request. The page and the API send the same thing."""

from __future__ import annotations

from typing import TypeVar

from flask import Request, abort
from pydantic import ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from compiler.job.options import Options
from compiler.job.record import Record
from compiler.job.submission import Submission

MAX_REQUEST_BYTES = 64 * 2**20
FORM_TYPES = {"multipart/form-data", "application/x-www-form-urlencoded"}
FORM_FIELDS = {"file", "source", "inputs", "options"}
HOW_TO_SUBMIT = (
    'Send `application/json` such as {"source": "...", "options": {}}, '
    "or `multipart/form-data` with the program in `file`."
)

Model = TypeVar("Model", bound=Record)


class JsonSubmission(Record):
    model_config = ConfigDict(extra="forbid")

    source: str
    options: Options | None = None


def read_submission(request: Request) -> Submission:
    if request.is_json:
        body = _validate(JsonSubmission, _whole_body(request))
        return Submission(body.source.encode(), body.options or Options())
    if request.mimetype in FORM_TYPES:
        return _read_form(request)
    abort(415, HOW_TO_SUBMIT)


def _read_form(request: Request) -> Submission:
    program = _part(request, "file")
    if program is None:
        program = _part(request, "source")
    if program is None:
        abort(400, f"The request has no program. {HOW_TO_SUBMIT}")
    if unknown := sorted({*request.form, *request.files} - FORM_FIELDS):
        abort(400, f"There is no field `{unknown[0]}`. Options go in the field `options`, as one JSON object.")
    if "inputs" in request.form:
        abort(400, "`inputs` must be an uploaded .npz file, not text.")
    options = _validate(Options, _part(request, "options") or b"{}", within=("options",))
    return Submission(program, options, _part(request, "inputs"))


def _part(request: Request, name: str) -> bytes | None:
    """A form's field, whether it came as a file or as text."""
    if name in request.files:
        return request.files[name].stream.read()
    if name in request.form:
        return request.form[name].replace("\r\n", "\n").encode()  # browsers send every line break as CRLF
    return None


def _whole_body(request: Request) -> bytes:
    body = request.get_data()
    # Werkzeug cuts a chunked body off at the limit, where it refuses one that states its length.
    if request.content_length is None and len(body) == request.max_content_length:
        abort(413)
    return body


def _validate(model: type[Model], text: bytes, within: tuple[str, ...] = ()) -> Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        abort(400, " ".join(_explain(problem, within) for problem in error.errors()[:5]))


def _explain(problem: ErrorDetails, within: tuple[str, ...]) -> str:
    place = ".".join(map(str, within + problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = Options.model_fields if place.startswith("options.") else JsonSubmission.model_fields
        return f"There is no `{place}`; choose from {', '.join(known)}."
    reason = problem["msg"].removeprefix("Value error, ")
    return f"`{place}`: {reason}." if place else f"{reason}."
