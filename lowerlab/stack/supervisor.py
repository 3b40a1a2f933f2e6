"""Keeps a set of processes running, and leaves none behind."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn, Self

import psutil

from lowerlab.notices import MissingService, say
from tasks.sandbox import linux
from tasks.sandbox.paths import import_path

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_START_SECONDS = 120
_STOP_SECONDS = 5
_RESTARTS_A_MINUTE = 5


class _StopAsked(BaseException):
    pass


@dataclass(frozen=True)
class Service:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)  # added to ours
    descriptors: Sequence[int] = ()


def python_module(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


class Supervisor:
    """Inside its `with` block, Ctrl-C and SIGTERM leave the block quietly. Leaving it stops every process."""

    def __init__(self) -> None:
        self._running: list[tuple[Service, subprocess.Popen[bytes]]] = []
        self._restarts: list[float] = []

    def __enter__(self) -> Self:
        for number in _STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # `nohup` keeps its meaning
                signal.signal(number, _ask_to_stop)
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> bool:
        _ignore_stop_signals()
        family = psutil.Process().children(recursive=True)
        # They hold nothing that must be saved. Fork servers notice, end their children and remove their folders.
        for _, process in reversed(self._running):
            _kill_group(process)
        deadline = time.monotonic() + _STOP_SECONDS
        while (family := [member for member in family if _is_alive(member)]) and time.monotonic() < deadline:
            time.sleep(0.02)
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        return kind is _StopAsked

    def start(self, service: Service) -> None:
        self._running.append((service, _spawn(service)))

    def wait_for(self, condition: Callable[[], object], subject: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not condition():
            for service, process in self._running:
                if process.poll() is not None:
                    raise MissingService(f"{service.name} ended with status {process.returncode} as it started.")
            if time.monotonic() > deadline:
                raise MissingService(f"{subject} did not start within {_START_SECONDS} s.")
            time.sleep(0.05)

    def keep_running(self, meanwhile: Callable[[], None] = lambda: None) -> NoReturn:
        while True:
            time.sleep(0.5)
            meanwhile()
            for index, (service, process) in enumerate(self._running):
                if process.poll() is not None:
                    _kill_group(process)
                    self._count_restart(service)
                    say(f"{service.name} ended with status {process.returncode}; starting it again.", logging.WARNING)
                    self._running[index] = (service, _spawn(service))

    def _count_restart(self, service: Service) -> None:
        now = time.monotonic()
        self._restarts = [*(moment for moment in self._restarts if moment > now - 60), now]
        if len(self._restarts) > _RESTARTS_A_MINUTE:
            raise MissingService(f"{service.name} keeps ending. Its own messages, above, may say why.")


def _spawn(service: Service) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        service.command,
        env={**os.environ, "PYTHONPATH": import_path(), **service.environment},
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        pass_fds=service.descriptors,
        start_new_session=True,
        preexec_fn=lambda: linux.signal_when_orphaned(signal.SIGKILL),  # in case we are killed outright
    )


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _ask_to_stop(*_: object) -> NoReturn:
    _ignore_stop_signals()  # a second Ctrl-C must not cut the tidying short
    raise _StopAsked


def _ignore_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
