"""The source of confined children for one role, one child at a time."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Self

from compiler.job.engines import InstalledEngine
from compiler.job.machine import LIBRARY_PATH
from tasks.sandbox import linux, usage
from tasks.sandbox.child import Child, Died
from tasks.sandbox.drivers import LEFT_OUT, driver_variables
from tasks.sandbox.paths import import_path
from tasks.settings import Settings

# A child gets these and the drivers', and no other variable, since the environment is where passwords live.
_INHERITED_NAMES = {"PATH", "HOME", "TMPDIR", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX"}
# -P: a `tasks.py` or `compiler.py` in the user's folder must not stand in for ours.
_FORK_SERVER = (sys.executable, "-P", "-m", "tasks.sandbox.fork_server")
_LOG_TAIL_BYTES = 3000
_STOP_SECONDS = 10


class Launcher:
    """Making one returns at once. The role's imports go on in the background."""

    def __init__(
        self, role: str, settings: Settings, *, warm: bool = False, later: bool = False, within: Sequence[str] = ()
    ) -> None:
        """`within` is a command that runs the rest of its arguments in a sandbox, with process ids of its own.

        One that may never be needed is started `later`, by `start` or for its first child.
        """
        self._within = within
        self._arguments = [role, "warm" if warm else "cold"]
        self.settings = settings
        self._log = tempfile.TemporaryFile("ab+", buffering=0)  # noqa: SIM115 (it lives as long as the launcher)
        self._is_started = False
        if not later:
            self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> None:
        """Unless it is running."""
        if self._is_started:
            if self._server.poll() is None:
                return
            self._control.close()
        self._start_server()
        self._is_started = True

    def start_child(
        self,
        environment: Mapping[str, str] | None = None,
        settings: Settings | None = None,
        engines: Sequence[InstalledEngine] = (),
    ) -> Child:
        """A new child, perhaps with more variables, other limits, or engines. The last one must have been closed."""
        self.start()
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(ConnectionError):  # the child is then found dead, with the reason in the log
            socket.send_fds(self._control, [b"s"], [theirs.fileno()])
            if not linux.AVAILABLE:  # macOS may shut a socket whose sender closes it before it has arrived
                select.select([self._control], [], [])
                self._control.recv(1)
        return Child(ours, settings or self.settings, environment or {}, engines, self._end_child, self._outer_pid)

    def close(self) -> None:
        if self._is_started:
            self._stop_server()
            self._control.close()
        self._log.close()

    def _start_server(self) -> None:
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_STOP_SECONDS)
        with theirs:
            self._server = subprocess.Popen(
                [*self._within, *_FORK_SERVER, str(theirs.fileno()), *self._arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=_environment(),
                start_new_session=True,  # Ctrl-C is for the parent, whose end then ends the rest in good order
            )

    def _outer_pid(self, own: int) -> int:
        return usage.outer_pid(self._server.pid, own) if self._within else own

    def _stop_server(self) -> int:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        try:
            return self._server.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._server.kill()
            return self._server.wait()

    def _end_child(self) -> Died:
        answer = b""
        with contextlib.suppress(OSError):
            self._control.sendall(b"e")
            answer = self._control.recv(2)
        status = int.from_bytes(answer, signed=True) if answer else self._stop_server()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        log = self._log.read().decode(errors="replace").strip()
        self._log.truncate(0)
        return Died(status, log)


def _environment() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in (*_INHERITED_NAMES, LIBRARY_PATH, LEFT_OUT) if name in os.environ}
    inherited |= driver_variables()
    # One BLAS thread keeps the fork server single-threaded, which is what makes forking it safe.
    return inherited | {"PYTHONPATH": import_path(), "PYOPENCL_NO_CACHE": "1", "OPENBLAS_NUM_THREADS": "1"}
