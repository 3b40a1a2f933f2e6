"""Loaded by the schemathesis that `test_openapi.py` starts, in the folder where that left `real.json`."""

import json
from collections import Counter
from pathlib import Path

import schemathesis

REAL = json.loads(Path("real.json").read_text())
BRIEF = {"trials": 0, "shrink": 0, "repeat": 1}

_requests = Counter()


@schemathesis.hook
def before_call(context, case, kwargs):
    """No request may start long work. Every second valid one names a real job, link or program."""
    body = case.body if isinstance(case.body, dict) else {}
    if case.meta is None or not case.meta.generation.mode.is_positive:
        return  # its `source` is noise, which is refused before any option counts
    if isinstance(options := body.get("options"), dict):
        options.update(BRIEF)
    _requests[case.operation.label] += 1
    if _requests[case.operation.label] % (8 if case.path.endswith(".html") else 2) != 1:  # those take long to make
        return
    job_id = REAL["export_id" if case.path.endswith("export.zip") else "job_id"]
    real = {"job_id": job_id, "link_id": REAL["link_id"], "number": 1}
    case.path_parameters = {name: real[name] for name in case.path_parameters or ()}
    if case.path.endswith("/compare"):
        case.query = {"left": job_id, "right": REAL["link_id"]}
    elif case.method.upper() == "POST":
        body = body if case.media_type == "application/json" else {}
        own = {"job": job_id} if case.path.endswith("/links") else {"source": REAL["source"], "constants": None}
        case.media_type, case.body = "application/json", body | own


@schemathesis.hook
def after_call(context, case, response):
    if response.status_code < 300 and case.method.upper() == case.operation.method.upper():
        with Path("succeeded.txt").open("a") as file:
            print(case.operation.label, file=file)
