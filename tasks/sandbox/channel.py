"""Messages between a parent and its child: a JSON header, then named runs of bytes.

A child runs users' kernels, so the parent believes nothing that it sends and never unpickles it.
A parent may also lend its child a mapped file, so that both see one copy. Only the descriptor is sent then.
"""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from compiler.common.contents import Contents, MappedFile

_LENGTH_BYTES = 4
_MAX_HEADER_BYTES = 4096
_CHUNK_BYTES = 1 << 20
_LENDING = "lending"

Answer = TypeVar("Answer")


class ChannelClosed(Exception):
    """The other side has gone, or sent something that is not a message."""


@dataclass(frozen=True)
class Message:
    kind: str
    parts: dict[str, bytes] = field(default_factory=dict)
    files: dict[str, MappedFile] = field(default_factory=dict)

    @classmethod
    def holding(cls, kind: str, contents: Mapping[str, Contents]) -> Message:
        parts = {name: each for name, each in contents.items() if isinstance(each, bytes)}
        return cls(kind, parts, {name: each for name, each in contents.items() if isinstance(each, MappedFile)})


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
        for name, file in message.files.items():
            self.send(Message(_LENDING, {"name": name.encode()}))
            self._patiently(partial(socket.send_fds, self._connection, [b"f"], [file.descriptor]))
        header = json.dumps([message.kind, {name: len(part) for name, part in message.parts.items()}]).encode()
        for data in (len(header).to_bytes(_LENGTH_BYTES) + header, *message.parts.values()):
            self._write(data)

    def receive(self) -> Message:
        kind, sizes = self._read_header()
        return Message(kind, {name: self._read(size) for name, size in sizes.items()})

    def receive_with_files(self) -> Message:
        """For a child. A parent takes no descriptors."""
        files = {}
        while (message := self.receive()).kind == _LENDING:
            _, (descriptor,), _, _ = socket.recv_fds(self._connection, 1, 1)
            os.set_inheritable(descriptor, False)
            files[message.parts["name"].decode()] = MappedFile(descriptor)
        return replace(message, files=files)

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
            rest = rest[self._patiently(partial(self._connection.send, rest[:_CHUNK_BYTES])) :]

    def _read(self, size: int) -> bytes:
        received = io.BytesIO()  # it grows in place, where joining chunks would hold everything twice
        while left := size - received.tell():
            if not received.write(self._patiently(partial(self._connection.recv, min(left, _CHUNK_BYTES)))):
                raise ChannelClosed
        return received.getvalue()

    def _patiently(self, attempt: Callable[[], Answer]) -> Answer:
        while True:
            self._watch()
            try:
                return attempt()
            except TimeoutError:
                continue
            except ConnectionError as error:
                raise ChannelClosed from error
