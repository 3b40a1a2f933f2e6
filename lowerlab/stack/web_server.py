"""The Flask app under gunicorn: `python -m lowerlab.stack.web_server DESCRIPTOR [ALLOWED_HOST]...`."""

from __future__ import annotations

import logging
import os
import resource
import signal
import sys
from collections.abc import Sequence

from gunicorn.app.base import BaseApplication

from lowerlab.home import lesson_folder
from lowerlab.links import link_store
from tasks.logs import set_up_logging
from tasks.sandbox import linux
from tasks.settings import Settings
from web.app import create_app

_OPEN_FILES = 8192  # the usual 1024 is less than a class's browsers ask for, at six connections each


def _share_our_log(arbiter: object) -> None:
    logger = logging.getLogger("gunicorn.error")
    logger.handlers, logger.propagate = [], True


_SETTINGS = {
    "worker_class": "gthread",  # pages poll, so no request holds a thread for long
    "threads": 16,
    "keepalive": 75,  # longer than a proxy's, so that we never close a connection that it is about to use
    "on_starting": _share_our_log,
    "post_fork": lambda arbiter, worker: linux.signal_when_orphaned(signal.SIGKILL),
    "preload_app": True,
    "loglevel": "warning",
    "control_socket_disable": True,
}


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, descriptor: int, redis_url: str, allowed_hosts: Sequence[str]) -> None:
        self._descriptor = descriptor
        self._app = create_app(redis_url, link_store(), allowed_hosts)
        self._app.config["LESSON_FOLDER"] = lesson_folder()
        for name in self._app.jinja_env.list_templates(["html"]):  # once, and not by each thread that a class wakes
            self._app.jinja_env.get_template(name)
        super().__init__()

    def load_config(self) -> None:
        ours = {
            "bind": f"fd://{self._descriptor}",
            "workers": Settings.from_environment().web_processes,
            "worker_connections": _raise_open_files() // 2,
        }
        for name, value in (_SETTINGS | ours).items():
            if name in self.cfg.settings:  # older gunicorns have no control socket to turn off
                self.cfg.set(name, value)

    def load(self) -> object:
        return self._app


def _raise_open_files() -> int:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    return limit


if __name__ == "__main__":
    set_up_logging()
    WebServer(int(sys.argv[1]), os.environ["LOWERLAB_REDIS_URL"], sys.argv[2:]).run()
