"""`/docs`: the manual, which MkDocs builds when somebody first asks for it.

Its reference is generated from the code, so a build is kept under a fingerprint of the pages and the code together.
A checkout, a wheel and an image thus all show the manual of just what they run.
"""

from __future__ import annotations

import fcntl
import hashlib
import logging
import os
import shutil
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

from flask import Blueprint, abort, redirect, send_from_directory, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import ServiceUnavailable

from tasks.data_folder import data_folder

ROOT = Path(__file__).parents[1]
_SOURCES = ("compiler", "docs", "lowerlab", "tasks", "web")
_BUILD_SECONDS = 300
_KEPT_BUILDS = 3  # several installations may share one data folder
_waiting = threading.Semaphore(4)  # a class that asks during a build must leave threads for the playground

blueprint = Blueprint("manual", __name__)
logger = logging.getLogger(__name__)


@blueprint.get("/docs/", defaults={"path": ""})
@blueprint.get("/docs/<path:path>")
def show_page(path: str) -> ResponseReturnValue:
    if not path or path.endswith("/"):
        _fingerprint.cache_clear()  # looking for changes is worth it for a page, but not for each of its files
        path += "index.html"
    elif "." not in path:
        return redirect(url_for(".show_page", path=f"{path}/"))
    site = data_folder() / "manual" / _fingerprint()
    if not site.is_dir():
        _wait_for(site)
    return send_from_directory(site, path)


@cache
def _fingerprint() -> str:
    facts = []
    for source in _SOURCES:
        for folder, inner, names in os.walk(ROOT / source):
            inner[:] = sorted(set(inner) - {"__pycache__", "node_modules"})
            for name in sorted(names):
                status = os.lstat(path := f"{folder}/{name}")
                facts.append((path, status.st_size, status.st_mtime_ns))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _wait_for(site: Path) -> None:
    if not _waiting.acquire(blocking=False):
        raise ServiceUnavailable("The manual is being built. Reload this page in a few seconds.", retry_after=5)
    try:
        site.parent.mkdir(parents=True, exist_ok=True)
        with (site.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not site.is_dir():
                _build(site)
    except (OSError, subprocess.SubprocessError) as error:
        logger.error("the manual could not be built: %s %s", error, getattr(error, "stderr", ""))
        abort(503, "The manual could not be built. The server's log says why.")
    finally:
        _waiting.release()


def _build(site: Path) -> None:
    """In a process of its own, since it imports the compiler. The folder appears whole or not at all."""
    for old in sorted(site.parent.glob("*/"), key=lambda folder: folder.stat().st_mtime)[: 1 - _KEPT_BUILDS]:
        shutil.rmtree(old)
    draft = site.with_name("draft")
    command = [sys.executable, "-m", "mkdocs", "build", "--no-strict", "--config-file", "-", "--site-dir", str(draft)]
    settings = (ROOT / "docs/tooling/site.yml").read_text()
    subprocess.run(
        command, input=settings, cwd=ROOT, capture_output=True, text=True, timeout=_BUILD_SECONDS, check=True
    )
    draft.rename(site)
