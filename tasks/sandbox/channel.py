"""Messages between a parent and its child: a JSON header, then named runs of bytes.

A child runs users' kernels, so the parent believes nothing that it sends and never unpickles it.
"""

from __future__ import annotations

import contextlib
import json
import math
import socket
from collections.abc import Callable
from dataclasses import dataclass, field

_LENGTH_BYTES = 4
_MAX_HEADER_BYTES = 4096
_CHUNK_BYTES = 1 << 20


class ChannelClosed(Exception):
    """The other side has gone, or sent something that is not a message."""


@dataclass(frozen=True)
class Message:
    kind: str
    parts: dict[str, bytes] = field(default_factory=dict)


Send = Callable[[Message], None]


class Channel:
    """If the socket has a timeout, `watch` is called at least that often, and may raise to end the wait."""

    def __init__(
        self, connection: socket.socket, watch: Callable[[], None] = lambda: None, max_bytes: float = math.inf
    ) -> None:
        self._connection = connection
        self._watch = watch
        self._max_bytes = max_bytes

    def send(self, message: Message) -> None:
        header = json.dumps([message.kind, {name: len(part) for name, part in message.parts.items()}]).encode()
        for data in (len(header).to_bytes(_LENGTH_BYTES) + header, *message.parts.values()):
            self._write(data)

    def receive(self) -> Message:
        kind, sizes = self._read_header()
        return Message(kind, {name: self._read(size) for name, size in sizes.items()})

    def close(self) -> None:
        self._connection.close()

    def _read_header(self) -> tuple[str, dict[str, int]]:
        length = int.from_bytes(self._read(_LENGTH_BYTES))
        header = None
        if length <= _MAX_HEADER_BYTES:
            with contextlib.suppress(ValueError, RecursionError):
                header = json.loads(self._read(length))
        match header:
            case [str(kind), dict(sizes)] if all(isinstance(size, int) and size >= 0 for size in sizes.values()):
                if sum(sizes.values()) <= self._max_bytes:
                    return kind, sizes
        raise ChannelClosed

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            self._watch()
            try:
                rest = rest[self._connection.send(rest[:_CHUNK_BYTES]) :]
            except TimeoutError:
                continue
            except ConnectionError as error:
                raise ChannelClosed from error

    def _read(self, size: int) -> bytes:
        chunks = []
        while size:
            self._watch()
            try:
                chunk = self._connection.recv(min(size, _CHUNK_BYTES))
            except TimeoutError:
                continue
            except ConnectionError as error:
                raise ChannelClosed from error
            if not chunk:
                raise ChannelClosed
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)
