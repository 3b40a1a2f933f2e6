"""Counts every request, and logs those that matter.

A link's id is the permission to read it for good, so a record has the route's pattern and never the path. A job's id
expires, and is what ties the record to the workers' own.
"""

from __future__ import annotations

import logging
import re
import time

from flask import Flask, Response, g, request

from web.server.clients import current_client
from web.server.metrics import count_request

_METHODS = {"GET", "HEAD", "POST", "DELETE", "OPTIONS"}
_ROUTINE = {"static", "playground.health", "metrics.show_metrics"}
_POLLS = {"api.show_job", "playground.poll_export", "playground.list_devices"}  # these have no answer for "nothing new"
_JOB_ID = re.compile("[0-9a-f]{24}")

logger = logging.getLogger(__name__)


def record_requests(app: Flask) -> None:
    app.before_request(_start)
    app.after_request(_finish)
    app.log_exception = lambda fault: logger.error("request failed", exc_info=fault[1], extra=_about())  # type: ignore[method-assign, assignment]


def _start() -> None:
    g.started = time.perf_counter()


def _finish(response: Response) -> Response:
    seconds, status = time.perf_counter() - g.get("started", time.perf_counter()), response.status_code
    about = _about()
    count_request(about["method"], about["route"], status, seconds)
    if _matters(status):
        logger.info("request", extra=about | {"status": status, "ms": round(1000 * seconds, 1)})
    return response


def _about() -> dict[str, str]:
    job_id = g.get("job_id") or (request.view_args or {}).get("job_id", "")
    return {
        "method": request.method if request.method in _METHODS else "other",
        "route": request.url_rule.rule if request.url_rule else "unknown",
        "client": current_client(),
    } | ({"job": job_id} if _JOB_ID.fullmatch(job_id) else {})


def _matters(status: int) -> bool:
    if request.endpoint in _ROUTINE or status == 429:  # a flood is logged once, when it reaches its limit
        return False
    return not (request.method == "GET" and (status == 204 or (status == 200 and request.endpoint in _POLLS)))
