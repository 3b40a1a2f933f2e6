"""The parent's side of one confined child: it asks, and watches the clock and what the child uses while it waits."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import socket
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Self

from compiler.common.contents import MappedFile
from compiler.job.engines import InstalledEngine
from tasks.data_folder import data_folder
from tasks.sandbox import usage
from tasks.sandbox.channel import Channel, ChannelClosed, Message, Send
from tasks.sandbox.drivers import driver_threads
from tasks.sandbox.private import private_places
from tasks.settings import Settings

START_SECONDS = 90  # for starting and warming up, which no job's limit pays for
_WATCH_SECONDS = 0.025
_GROUP_CHECK_SECONDS = 0.1  # counting processes and files takes longer than a look at the memory


class ChildStopped(Exception):
    """The child gave no reply, and is of no more use."""


class ChildTimedOut(ChildStopped):
    """It went past its deadline."""


class OutOfMemory(ChildStopped):
    """Its resident memory went past the limit."""


class OverLimit(ChildStopped):
    """It has too many files, processes or threads."""

    def __init__(self, limit: str, setting: str) -> None:
        super().__init__(f"it reached the {limit}")
        self.setting = setting


class NoRoomOnDisk(ChildStopped):
    """What it sent could not be written to a temporary file."""


class Abandoned(ChildStopped):
    """Nobody wants the reply any more."""


class Died(ChildStopped):
    def __init__(self, status: int, log: str) -> None:
        super().__init__(f"status {status}: {log}")
        self.status = status  # an exit status, or minus the number of a signal
        self.log = log  # the end of what it printed


class Child:
    """Use it for one job only, then close it."""

    def __init__(
        self,
        connection: socket.socket,
        settings: Settings,
        environment: Mapping[str, str],
        engines: Sequence[InstalledEngine],
        end: Callable[[], Died],
        outer_pid: Callable[[int], int],
    ) -> None:
        self.settings, self.engines = settings, list(engines)
        self.missing_protections: list[str] = []  # known once it is ready
        connection.settimeout(_WATCH_SECONDS)
        self._channel = Channel(connection, self._watch, max_bytes=settings.memory_mb << 20)
        self._end, self._outer_pid = end, outer_pid
        self._most_threads = settings.job_threads + driver_threads({**os.environ, **environment})
        self._death: Died | None = None
        self._pid, self._scratch = 0, ""
        self._unread_replies = 0
        self._processes: set[int] = set()  # at the last check of its group
        self._lent: list[MappedFile] = []
        self._next_measurement = self._next_group_check = 0.0
        self._allow(START_SECONDS, lambda: False)
        start = {
            "settings": asdict(settings),
            "environment": {**environment, "LOWERLAB_HOME": str(data_folder())},  # it gets another HOME
            "private": private_places(),
            "engines": [engine.model_dump() for engine in engines],
        }
        self.tell(Message("start", {name: json.dumps(value).encode() for name, value in start.items()}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def tell(self, request: Message) -> None:
        """Set it to work without waiting. The reply is dropped."""
        self._unread_replies += 1
        with contextlib.suppress(ChannelClosed):  # whoever waits next will find out
            self._channel.send(request)

    def wait_until_ready(self, abandoned: Callable[[], bool] = lambda: False) -> None:
        """Wait until it is confined and has done all that it was told."""
        self._allow(START_SECONDS, abandoned)
        while self._unread_replies:
            reply = self._exchange(None, lambda progress: None)
            self._unread_replies -= 1
            if not self._pid:  # the first reply comes before any job, so it can be believed
                self.missing_protections = json.loads(reply["missing"])
                self._pid, self._scratch = self._outer_pid(int(reply["pid"])), os.fsdecode(reply["scratch"])

    def ask(
        self,
        request: Message,
        seconds: float = START_SECONDS,
        on_progress: Send = lambda progress: None,
        abandoned: Callable[[], bool] = lambda: False,
    ) -> dict[str, bytes]:
        """The parts of its reply. Raises ChildStopped."""
        self.wait_until_ready(abandoned)
        self._allow(seconds, abandoned)
        self._lent += request.files.values()
        return self._exchange(request, on_progress)

    def close(self) -> Died:
        """Kill it if it still lives, and say how it ended."""
        if self._death is None:
            self._death = self._end()
            self._channel.close()
            self._lent.clear()
            if self._scratch:  # the fork server has removed it, unless it was killed
                shutil.rmtree(self._scratch, ignore_errors=True)
        return self._death

    def _exchange(self, request: Message | None, on_progress: Send) -> dict[str, bytes]:
        if self._death:
            raise self._death
        try:
            if request:
                self._channel.send(request)
            while (message := self._channel.receive()).kind != "reply":
                began = time.monotonic()
                on_progress(message)
                self._deadline += time.monotonic() - began  # a slow connection to Redis is no fault of the job's
        except ChannelClosed:
            raise self.close() from None
        except ChildStopped:
            self.close()
            raise
        return message.parts

    def _allow(self, seconds: float, abandoned: Callable[[], bool]) -> None:
        self._deadline = time.monotonic() + seconds
        self._next_group_check = time.monotonic() + _WATCH_SECONDS  # so that none holds the request up
        self._abandoned = abandoned

    def _watch(self) -> None:
        now = time.monotonic()
        if now > self._deadline:
            raise ChildTimedOut("it ran out of time")
        if self._abandoned():
            raise Abandoned
        if self._pid and now >= self._next_measurement:
            self._next_measurement = now + _WATCH_SECONDS
            self._check_memory([self._pid])
            self._check_threads([self._pid])
        if self._pid and now >= self._next_group_check:
            self._check_group()
            self._next_group_check = time.monotonic() + _GROUP_CHECK_SECONDS

    def _check_memory(self, pids: Collection[int]) -> None:
        most = self.settings.memory_mb << 20
        if sum(map(usage.resident_bytes, pids)) > most and (len(pids) == 1 or usage.joint_bytes(pids) > most):
            raise OutOfMemory("it ran out of memory")

    def _check_threads(self, pids: Collection[int]) -> None:
        if sum(map(usage.thread_count, pids)) > self._most_threads:
            raise OverLimit(f"limit of {self._most_threads:,} threads", "job_threads")

    def _check_group(self) -> None:
        processes, room = usage.process_group(self._pid), self.settings.scratch_mb << 20
        if len(processes) > self.settings.job_processes:
            raise OverLimit(f"limit of {self.settings.job_processes:,} processes", "job_processes")
        if usage.scratch_bytes(self._scratch, processes, room, [each.descriptor for each in self._lent]) > room:
            raise OverLimit(f"scratch space limit of {self.settings.scratch_mb:,} MB", "scratch_mb")
        self._check_threads(processes)
        for pid in processes:
            self._check_memory([pid])
        # A process that is just being started still shows all of its parent's memory as its own.
        self._check_memory(self._processes.intersection(processes))
        self._processes = set(processes)
