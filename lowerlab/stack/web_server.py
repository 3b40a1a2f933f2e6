"""The Flask app under gunicorn: `python -m lowerlab.stack.web_server DESCRIPTOR [ALLOWED_HOST]...`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from gunicorn.app.base import BaseApplication

from lowerlab.home import lesson_folder
from lowerlab.links import link_store
from web.app import create_app

_SETTINGS = {
    "worker_class": "gthread",  # pages poll, so no request holds a thread for long
    "workers": 1,
    "threads": 16,
    "preload_app": True,
    "loglevel": "warning",
    "control_socket_disable": True,
}


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, descriptor: int, redis_url: str, allowed_hosts: Sequence[str]) -> None:
        self._descriptor = descriptor
        self._app = create_app(redis_url, link_store(), allowed_hosts)
        self._app.config["LESSON_FOLDER"] = lesson_folder()
        super().__init__()

    def load_config(self) -> None:
        for name, value in (_SETTINGS | {"bind": f"fd://{self._descriptor}"}).items():
            if name in self.cfg.settings:  # older gunicorns have no control socket to turn off
                self.cfg.set(name, value)

    def load(self) -> object:
        return self._app


if __name__ == "__main__":
    WebServer(int(sys.argv[1]), os.environ["LOWERLAB_REDIS_URL"], sys.argv[2:]).run()
