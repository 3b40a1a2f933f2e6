"""What a child made, kept in the data folder for a later job that would have another child make the same.

A child may be taken over by what it is told, and then says anything. So its parent makes the key, from all that the
child had been told when it answered. A forged answer then reaches only jobs that would have forged it themselves.
No child can read or write these files.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress

from compiler.common.contents import Contents, in_pieces
from compiler.common.files import write_whole
from tasks.data_folder import cache_folder
from tasks.settings import Settings

_LEAST_BYTES = 2**20  # that an entry counts for, so that there are never many


def key_of(*told: Contents | str) -> str:
    digest = hashlib.sha256()
    for each in told:
        data = memoryview(each.encode(errors="surrogateescape") if isinstance(each, str) else each)
        digest.update(len(data).to_bytes(8))
        for piece in in_pieces(data):
            digest.update(piece)
    return digest.hexdigest()


class DiskCache:
    """The entries that were used longest ago make room. A folder that cannot be written merely holds nothing."""

    def __init__(self, subject: str, settings: Settings) -> None:
        self._folder, self._room = cache_folder() / subject, settings.cache_mb << 20

    def get(self, key: str) -> bytes | None:
        """None also if the file has been damaged."""
        with suppress(OSError):
            checksum, _, data = (self._folder / key).read_bytes().partition(b"\n")
            if self._room and checksum == key_of(key, data).encode():
                os.utime(self._folder / key)
                return data
        return None

    def put(self, key: str, data: bytes) -> None:
        if len(data) > self._room / 4:
            return
        with suppress(OSError):
            write_whole(self._folder / key, key_of(key, data).encode() + b"\n" + data)
            left = self._room
            for entry in sorted(os.scandir(self._folder), key=lambda each: -each.stat().st_mtime):
                if (left := left - max(entry.stat().st_size, _LEAST_BYTES)) < 0:
                    os.unlink(entry)
