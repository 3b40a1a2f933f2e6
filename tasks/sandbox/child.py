"""The parent's side of one confined child: it asks, and watches the clock and the memory while it waits."""

from __future__ import annotations

import contextlib
import json
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Self

import psutil

from tasks.sandbox.channel import Channel, ChannelClosed, Message, Send
from tasks.settings import Settings

START_SECONDS = 90  # for starting and warming up, which no job's limit pays for
_WATCH_SECONDS = 0.025


class ChildStopped(Exception):
    """The child gave no reply, and is of no more use."""


class OutOfTime(ChildStopped):
    """It went past its deadline."""


class OutOfMemory(ChildStopped):
    """Its resident memory went past the limit."""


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
        self, connection: socket.socket, settings: Settings, environment: Mapping[str, str], end: Callable[[], Died]
    ) -> None:
        self.settings = settings
        self.missing_protections: list[str] = []  # known once it is ready
        connection.settimeout(_WATCH_SECONDS)
        self._channel = Channel(connection, self._watch, max_bytes=settings.memory_mb << 20)
        self._end = end
        self._death: Died | None = None
        self._process: psutil.Process | None = None
        self._unread_replies = 0
        self._next_measurement = 0.0
        self._allow(START_SECONDS, lambda: False)
        start = {"settings": asdict(settings), "environment": dict(environment)}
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
            if self._process is None:  # the first reply comes before any job, so it can be believed
                self.missing_protections = json.loads(reply["missing"])
                try:
                    self._process = psutil.Process(int(reply["pid"]))
                except psutil.NoSuchProcess:
                    raise self.close() from None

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
        return self._exchange(request, on_progress)

    def close(self) -> Died:
        """Kill it if it still lives, and say how it ended."""
        if self._death is None:
            self._death = self._end()
            self._channel.close()
        return self._death

    def _exchange(self, request: Message | None, on_progress: Send) -> dict[str, bytes]:
        if self._death:
            raise self._death
        try:
            if request:
                self._channel.send(request)
            while (message := self._channel.receive()).kind != "reply":
                on_progress(message)
        except ChannelClosed:
            raise self.close() from None
        except ChildStopped:
            self.close()
            raise
        return message.parts

    def _allow(self, seconds: float, abandoned: Callable[[], bool]) -> None:
        self._deadline = time.monotonic() + seconds
        self._abandoned = abandoned

    def _watch(self) -> None:
        now = time.monotonic()
        if now > self._deadline:
            raise OutOfTime("it ran out of time")
        if self._abandoned():
            raise Abandoned
        if self._process and now >= self._next_measurement:
            self._next_measurement = now + _WATCH_SECONDS
            with contextlib.suppress(psutil.Error):  # if it has died, the channel is about to say so
                if self._process.memory_info().rss > self.settings.memory_mb << 20:
                    raise OutOfMemory("it ran out of memory")
