"""A `lowerlab serve` of the benchmark's own, and jobs timed through its HTTP API."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.contenders.base import peak_resident_bytes
from benchmarks.contenders.process import ROOT, Failed
from compiler.job.options import Options
from compiler.job.submission import Submission
from lowerlab.remote import do_remote_job
from tasks.steps import Observer

_POLL_SECONDS = 0.02  # asking more often would take the processor from the job
_EARLY_POLL_SECONDS = 0.005  # until there is a diff. A job has no report then, so an answer is short


class Answer(NamedTuple):
    first_diff_seconds: float
    whole_seconds: float
    cached: bool
    done_at_once: bool  # when it was first asked after


@dataclass(frozen=True)
class Playground:
    url: str
    process: psutil.Process
    device: str | None

    def time_job(
        self, source: str, options: Mapping[str, Any] = {}, *, fresh: bool = False, diagnostic: str | None = None
    ) -> Answer:
        """The job must match the reference, or else end with that diagnostic. If it has no diff, its end counts."""
        start = time.perf_counter()
        submission = {"source": source, "options": {"device": self.device, **options}}
        job = "jobs/" + self._request("jobs?fresh=1" if fresh else "jobs", submission)["id"]
        first = view = self._request(job)
        while not (number := _first_change(view)) and view["state"] != "done":
            view = self._request_later(job, _EARLY_POLL_SECONDS)
        if number and not self._request(f"{job}/passes/{number}")["diff"]:
            raise Failed(f"The playground gave no diff for pass {number}.")
        first_diff_seconds = time.perf_counter() - start
        while view["state"] != "done":
            view = self._request_later(job, _POLL_SECONDS)
        report = view["report"]
        if report["check"]["verdict"] != "matches" and diagnostic not in [
            each["code"] for each in report["diagnostics"]
        ]:
            raise Failed(f"The playground's result is not right: {report['diagnostics']}")
        return Answer(first_diff_seconds, time.perf_counter() - start, report["cached"], first["state"] == "done")

    def peaks_during(self, program: bytes) -> dict[str, int]:
        """Each process's peak of resident bytes. Children end with their step, so they are read while they live."""
        peaks, submission = {}, Submission(program, Options(device=self.device))
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(do_remote_job, self.url, submission, Observer(), with_outputs=False)
            while not job.done():
                for process in [self.process, *self.process.children(recursive=True)]:
                    with suppress(OSError, psutil.Error):
                        if peak := peak_resident_bytes(process.pid):
                            peaks[process.pid] = (_role(process), peak)
                time.sleep(_POLL_SECONDS)
        if (report := job.result().report).status != "ok":
            raise Failed(f"The playground's job ended as {report.status}: {report.diagnostics[0].message}")
        return dict(sorted(peaks.values(), key=lambda each: each[1]))  # the largest of each role stays

    def _request_later(self, path: str, seconds: float) -> Any:
        time.sleep(seconds)
        return self._request(path)

    def _request(self, path: str, body: object = None) -> Any:
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(f"{self.url}/api/v1/{path}", data, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)


@contextmanager
def serve(device: str | None, root: Path = ROOT, environment: Mapping[str, str] | None = None) -> Iterator[Playground]:
    command = [sys.executable, "-u", "-m", "lowerlab", "serve", "--bind", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            announced = next(filter(None, (re.search(r"serving at (\S+)", line) for line in process.stdout)), None)
            if not announced:
                raise Failed("`lowerlab serve` did not start.")
            yield Playground(announced[1].rstrip("/"), psutil.Process(process.pid), device)
        finally:
            process.terminate()


def _first_change(view: Any) -> int | None:
    passes = view["report"]["passes"] if view["report"] else view.get("passes_so_far", [])  # the release has none
    return next((number for number, each in enumerate(passes) if number and each["changed"]), None)


def _role(process: psutil.Process) -> str:
    """The modules that its command line names, or else its program."""
    words = process.cmdline()
    return " ".join(word for word in words[1:] if re.fullmatch(r"[a-z_.]+", word)) or process.name()
