"""One browser, as the server sees it: the requests that the page makes, over a connection that is kept open."""

from __future__ import annotations

import html
import http.client
import json
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlencode, urljoin, urlsplit

from benchmarks.contenders.process import Failed
from examples import EXAMPLES

_ASSET = re.compile(r"""(?:src=|href=|url\(|from ?|import )"([^"]+\.(?:js|css|svg|woff2))\"""")
_POLLER = re.compile(r'hx-get="([^"]+)"\s+hx-trigger="every (\d+)ms"')
_PASS = re.compile(r'data-url="([^"]+/passes/\d+)"')
_PATIENCE_SECONDS = 300


class Result(NamedTuple):
    job_id: str
    places: list[int]  # in a line, as the page showed them
    passes: list[str]  # the addresses of their diffs


class Visitor:
    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)

    def close(self) -> None:
        self._connection.close()

    def get(self, path: str) -> bytes:
        return self._request("GET", path)

    def assets(self, path: str = "/") -> list[str]:
        """The scripts, styles and fonts that a page loads at once, with all that those import."""
        found: dict[str, None] = {}
        waiting = list(self._named_in(path))
        while waiting:
            if (asset := waiting.pop()) not in found:
                found[asset] = None
                waiting += self._named_in(asset) if asset.endswith((".js", ".css")) else []
        return list(found)

    def run(self, source: str, options: dict[str, Any]) -> Result:
        """Submits as the Run button does, and polls at the pace that the server asks for."""
        form = urlencode({"source": source, "options": json.dumps(options)})
        fragment, places = self._request("POST", "/jobs", form).decode(), []
        passes = _PASS.findall(fragment)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while poller := _POLLER.search(fragment):
            places += map(int, re.findall(r'data-place="(\d+)"', fragment))
            if time.monotonic() > deadline:
                raise Failed(f"A job did not end within {_PATIENCE_SECONDS} s.")
            time.sleep(int(poller[2]) / 1000)
            fragment = self.get(html.unescape(poller[1])).decode() or fragment
            passes = _PASS.findall(fragment) or passes
        job = re.search(r'id="job" data-id="(\w+)"', fragment)
        if not job or "Matches the reference" not in fragment:
            raise Failed(f"A job did not end well: {' '.join(re.sub('<[^>]*>', ' ', fragment).split())[:300]}")
        return Result(job[1], places, passes)

    def _named_in(self, path: str) -> Iterator[str]:
        return (urljoin(path, name) for name in _ASSET.findall(self.get(path).decode()))

    def _request(self, method: str, path: str, form: str | None = None) -> bytes:
        headers = {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
        try:
            self._connection.request(method, path, form, headers)
            response = self._connection.getresponse()
        except (http.client.RemoteDisconnected, ConnectionResetError, BrokenPipeError):
            self._connection.close()  # the server closed an idle connection, and a browser would open another too
            self._connection.request(method, path, form, headers)
            response = self._connection.getresponse()
        body = response.read()
        if response.status >= 400:
            raise Failed(f"{method} {path} answered {response.status}: {body[:200]!r}")
        return body


def run_edits(url: str, numbers: range, at_once: int) -> list[Result]:
    """Each number makes another edit of the first example, which a visitor of its own runs."""
    example = EXAMPLES[0]

    def run(number: int) -> Result:
        with closing(Visitor(url)) as visitor:
            return visitor.run(example.source.replace("+ B[vi]", f"+ B[vi] * {number + 2}.0"), example.options)

    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(run, numbers))
