"""The contents of a file that may be too large to hold twice: bytes, or a temporary file that is mapped into memory.

An array that lies in a mapped file is no copy. Its pages are read when they are used, and can be let go afterwards.
"""

from __future__ import annotations

import io
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Self, cast

LARGE_BYTES = 16 * 2**20
PIECE_BYTES = 4 * 2**20

_mapped: weakref.WeakSet[MappedFile] = weakref.WeakSet()


class MappedFile(mmap.mmap):
    """It owns its descriptor, which is open only for reading and so can be lent to a confined child."""

    descriptor: int

    def __new__(cls, descriptor: int) -> Self:
        self = super().__new__(cls, descriptor, 0, access=mmap.ACCESS_READ)
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        _mapped.add(self)
        return self

    def startswith(self, prefix: bytes | tuple[bytes, ...], start: int = 0) -> bool:
        return self[start : start + mmap.PAGESIZE].startswith(prefix)

    def seekable(self) -> bool:
        return True


Contents = bytes | MappedFile


class Spool:
    """Gathers contents piece by piece, and moves them to a temporary file once they are large."""

    def __init__(self) -> None:
        self.size = 0
        self._file: IO[bytes] = io.BytesIO()

    def write(self, piece: bytes) -> int:
        self.size += len(piece)
        if self.size > LARGE_BYTES and isinstance(so_far := self._file, io.BytesIO):
            self._file, self._descriptor = _unnamed_file()
            self._close_descriptor = weakref.finalize(self, os.close, self._descriptor)
            weakref.finalize(self, self._file.close)
            self._file.write(so_far.getvalue())
        return self._file.write(piece)

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def finish(self) -> Contents:
        if isinstance(self._file, io.BytesIO):
            return self._file.getvalue()
        self.close()
        self._close_descriptor.detach()
        return MappedFile(self._descriptor)


def _unnamed_file() -> tuple[IO[bytes], int]:
    """Open for writing, and a descriptor for reading. With no name it is gone however the process ends."""
    writing, path = tempfile.mkstemp(prefix="lowerlab-")
    try:
        return open(writing, "wb"), os.open(path, os.O_RDONLY)
    finally:
        os.unlink(path)


def read_contents(file: IO[bytes]) -> Contents:
    """A copy, so that it does not matter what becomes of the file."""
    spool = Spool()
    while piece := file.read(PIECE_BYTES):
        spool.write(piece)
        release_mapped_pages()  # `file` may be an entry of a mapped zip
    return spool.finish()


def as_stream(contents: Contents) -> IO[bytes]:
    stream = io.BytesIO(contents) if isinstance(contents, bytes) else cast(IO[bytes], contents)
    stream.seek(0)
    return stream


def in_pieces(data: memoryview) -> Iterator[memoryview]:
    """For going through something large without having all of it in memory."""
    for start in range(0, len(data), PIECE_BYTES):
        yield data[start : start + PIECE_BYTES]
        release_mapped_pages()


def release_mapped_pages() -> None:
    """Call it when some weights have been used. Any that are used again are read again, from the system's cache."""
    for file in _mapped:
        file.madvise(mmap.MADV_DONTNEED)
