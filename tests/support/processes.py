"""Real lowerlab processes for tests."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil

LOWERLAB = [sys.executable, "-m", "lowerlab"]


def wait_for(condition, seconds=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.03)
    return value


def lowerlab(*arguments, environment=None, **options):
    """Run the command to its end."""
    command = [*LOWERLAB, *map(str, arguments)]
    environment = {**os.environ, **(environment or {})}
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment, **options)


class Server:
    """`lowerlab serve`, `web` or `worker`, for the length of a `with` block that begins once it says it is ready."""

    def __init__(self, folder: Path, *arguments, environment=None, command=LOWERLAB):
        folder.mkdir(parents=True, exist_ok=True)
        self._log = folder / "server.log"
        environment = {**os.environ, "LOWERLAB_HOME": str(folder / "home"), **(environment or {})}
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*command, *arguments], stdout=log, stderr=log, env=environment, cwd=folder)

    def __enter__(self):
        try:
            wait_for(lambda: "Ctrl-C stops it" in self.log or self.process.poll() is not None, seconds=180)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def url(self):
        return re.search(r"serving at (\S+)", self.log)[1]

    @property
    def redis_url(self):
        return re.search(r"Redis at (\S+)", self.log)[1]

    def stop(self):
        self.process.terminate()
        self.process.wait(60)


def is_gone(process):
    """Whether a process, given as psutil's or by id, has ended."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
