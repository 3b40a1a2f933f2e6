"""Jobs and links on a playground, through its HTTP API."""

from __future__ import annotations

import contextlib
import json
import secrets
import time
import urllib.error
import urllib.request
from collections.abc import Container, Iterator
from http.client import HTTPException
from typing import Any

from compiler.job.record import Record
from compiler.job.report import Report
from compiler.job.search import Tuning
from compiler.job.submission import Submission
from lowerlab.notices import MissingService
from tasks.steps import Observer, Outcome

_POLL_SECONDS = 0.1
_SEARCH_POLL_SECONDS = 0.5
_TIMEOUT_SECONDS = 60


class Refused(Exception):
    """The playground answered that the request was at fault."""


class Shared(Record):
    id: str
    url: str
    report: Report


def do_remote_job(server: str, submission: Submission, observer: Observer, *, with_outputs: bool) -> Outcome:
    job_id, report = _finish(server, submission, observer)
    outputs = _request("GET", _api(server, f"jobs/{job_id}/outputs.npz")) if with_outputs and report.outputs else None
    return Outcome(report, outputs=outputs)


def share_remote_job(server: str, submission: Submission, observer: Observer) -> Shared:
    job_id, report = _finish(server, submission, observer)
    answer = _request("POST", _api(server, "links"), json.dumps({"job": job_id}).encode(), "application/json")
    with _expecting_a_playground(server):
        return Shared(**json.loads(answer), report=report)


def download_repro(server: str, link_id: str) -> bytes:
    return _request("GET", _api(server, f"links/{link_id}/repro"), refusals=(404, 422))


def _finish(server: str, submission: Submission, observer: Observer) -> tuple[str, Report]:
    pause = _SEARCH_POLL_SECONDS if submission.options.trials else _POLL_SECONDS
    with _expecting_a_playground(server):
        job_id = json.loads(_request("POST", _api(server, "jobs"), *_as_form(submission)))["id"]
        return job_id, Report.model_validate(_wait(_api(server, f"jobs/{job_id}"), observer, pause))


def _api(server: str, path: str) -> str:
    return f"{server.rstrip('/')}/api/v1/{path}"


@contextlib.contextmanager
def _expecting_a_playground(server: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        raise MissingService(f"{server} does not answer as a lowerlab playground of this version does.") from error


def _wait(job: str, observer: Observer, pause: float) -> Any:
    try:
        while (answer := _ask("GET", job, observer))["state"] != "done":
            observer.step(answer.get("step") or answer["state"])
            time.sleep(pause)
    except KeyboardInterrupt:
        with contextlib.suppress(MissingService, Refused):
            _ask("DELETE", job, observer)
        raise
    return answer["report"]


def _ask(method: str, job: str, observer: Observer) -> Any:
    answer = json.loads(_request(method, job))
    if tuning := (answer.get("report") or {}).get("tuning"):
        observer.tuned(lambda: Tuning.model_validate(tuning))
    return answer


def _as_form(submission: Submission) -> tuple[bytes, str]:
    """A multipart body and its content type."""
    boundary = secrets.token_hex(16)
    parts = {
        'name="options"': submission.options.model_dump_json(exclude_defaults=True).encode(),
        'name="file"; filename="program"': submission.program,
    }
    for name, archive in (("inputs", submission.inputs), ("constants", submission.constants)):
        if archive is not None:
            parts[f'name="{name}"; filename="{name}.npz"'] = archive
    pieces = []
    for field, data in parts.items():
        pieces += [f"--{boundary}\r\nContent-Disposition: form-data; {field}\r\n\r\n".encode(), data, b"\r\n"]
    return b"".join([*pieces, f"--{boundary}--\r\n".encode()]), f"multipart/form-data; boundary={boundary}"


def _request(
    method: str,
    url: str,
    body: bytes | None = None,
    content_type: str | None = None,
    refusals: Container[int] = (400, 413, 415, 422),
) -> bytes:
    request = urllib.request.Request(url, body, {"Content-Type": content_type} if content_type else {}, method=method)
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            data: bytes = response.read()
            return data
    except urllib.error.HTTPError as error:
        raise (Refused if error.code in refusals else MissingService)(
            f"{url} answered: {_explanation(error)}"
        ) from error
    except (OSError, HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise MissingService(f"could not reach {url} ({reason}). Is `lowerlab serve` running there?") from error


def _explanation(error: urllib.error.HTTPError) -> str:
    with contextlib.suppress(ValueError, OSError):
        match json.load(error):
            case {"error": {"message": str(message)}} | {"error": str(message)}:
                return message
    return f"{error.code} {error.reason}"
