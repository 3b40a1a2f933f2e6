"""Jobs and links on a playground, through its HTTP API."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from compiler.common.record import Record
from compiler.job.engines import OfferedEngine
from compiler.job.machine import Device
from compiler.job.submission import Submission
from compiler.results.report import Report
from compiler.results.search import Tuning
from lowerlab.notices import MissingService
from lowerlab.transport import Refused, RequestFailed, request, with_retries
from tasks.steps import Observer, Outcome

__all__ = [
    "Refused",
    "Shared",
    "do_remote_job",
    "download_repro",
    "remote_devices",
    "remote_engines",
    "share_remote_job",
    "upload_repro",
]

_POLL_SECONDS = 0.1
_SEARCH_POLL_SECONDS = 0.5


class Shared(Record):
    id: str
    url: str
    report: Report


def do_remote_job(server: str, submission: Submission, observer: Observer, *, with_outputs: bool) -> Outcome:
    job = _RemoteJob(server, submission, observer)
    report = job.finish()
    download = partial(request, "GET", f"{job.url}/outputs.npz")
    return Outcome(report, outputs=with_retries(download, observer.step) if with_outputs and report.outputs else None)


def share_remote_job(server: str, submission: Submission, observer: Observer) -> Shared:
    job = _RemoteJob(server, submission, observer)
    report = job.finish()
    share = partial(request, "POST", _api(server, "links"), json={"job": job.id})
    with _expecting_a_playground(server):
        return Shared(**json.loads(with_retries(share, observer.step, has_answered=False)), report=report)


def upload_repro(server: str, repro: bytes) -> str:
    """The URL of its link."""
    upload = partial(request, "POST", _api(server, "links"), files={"file": ("repro.zip", repro)})
    with _expecting_a_playground(server):
        return str(json.loads(with_retries(upload, Observer().step, has_answered=False))["url"])


def remote_engines(server: str) -> list[OfferedEngine]:
    answer = with_retries(partial(request, "GET", _api(server, "engines")), Observer().step, has_answered=False)
    with _expecting_a_playground(server):
        return [OfferedEngine(**fields) for fields in json.loads(answer)["engines"]]


def remote_devices(server: str) -> list[Device]:
    answer = with_retries(partial(request, "GET", _api(server, "devices")), Observer().step, has_answered=False)
    with _expecting_a_playground(server):
        return [Device(**fields) for fields in json.loads(answer)["devices"]]


def download_repro(server: str, link_id: str, own_servers: Iterable[str] = ()) -> bytes:
    """Anybody can send a link, so its server gets the access token only if it is one of the user's own."""
    is_own = _address(server) in map(_address, own_servers)
    url = _api(server, f"links/{link_id}/repro")
    download = partial(request, "GET", url, refusals=(404, 422), is_own_server=is_own)
    return with_retries(download, Observer().step, has_answered=False)


def _address(server: str) -> tuple[str, str, str]:
    """The same for every spelling of one server's URL."""
    scheme, _, rest = server.strip().partition("://")
    host, _, path = rest.partition("/")
    return scheme.lower(), host.lower().removesuffix(":443" if scheme.lower() == "https" else ":80"), path.rstrip("/")


class _RemoteJob:
    def __init__(self, server: str, submission: Submission, observer: Observer) -> None:
        self._server, self._submission, self._observer = server, submission, observer
        self.id = ""

    @property
    def url(self) -> str:
        return _api(self._server, f"jobs/{self.id}")

    def finish(self) -> Report:
        with _expecting_a_playground(self._server):
            self._submit()
            try:
                return self._wait()
            except RequestFailed as error:
                if error.status != 404:
                    raise
            self._observer.step("The service forgot the job; sending it again")
            self._submit()
            return self._wait()

    def _submit(self) -> None:
        post = partial(request, "POST", _api(self._server, "jobs"), **_as_form(self._submission))
        self.id = json.loads(with_retries(post, self._observer.step, has_answered=bool(self.id)))["id"]

    def _wait(self) -> Report:
        poll, tell = partial(request, "GET", self.url), self._observer.step
        try:
            while (answer := self._read(with_retries(poll, tell)))["state"] != "done":
                tell(_progress(answer))
                time.sleep(_SEARCH_POLL_SECONDS if self._submission.options.trials else _POLL_SECONDS)
        except KeyboardInterrupt:
            with contextlib.suppress(MissingService, Refused):
                self._read(request("DELETE", self.url))
            raise
        return Report.model_validate(answer["report"])

    def _read(self, data: bytes) -> Any:
        answer = json.loads(data)
        if tuning := (answer.get("report") or {}).get("tuning"):
            self._observer.tuned(lambda: Tuning.model_validate(tuning))
            resumed = self._submission.options.replace(records=tuning["records"])  # if it has to be sent again
            self._submission = replace(self._submission, options=resumed)
        return answer


def _progress(answer: Any) -> str:
    step, place = answer.get("step") or answer["state"], answer.get("place")
    return f"{step} ({'next' if place == 1 else f'no. {place}'} in line)" if place else str(step)


def _api(server: str, path: str) -> str:
    return f"{server.rstrip('/')}/api/v1/{path}"


@contextlib.contextmanager
def _expecting_a_playground(server: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        raise MissingService(f"{server} does not answer as a lowerlab playground of this version does.") from error


def _as_form(submission: Submission) -> dict[str, Any]:
    archives = {"inputs": submission.inputs, "constants": submission.constants}
    files = {name: (f"{name}.npz", archive) for name, archive in archives.items() if archive is not None}
    options = submission.options.model_dump_json(exclude_defaults=True)
    name = submission.name or "program"  # a part with no file name counts as text, which has a far smaller limit
    return {"data": {"options": options}, "files": {"file": (name, bytes(submission.program)), **files}}
