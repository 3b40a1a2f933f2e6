"""Whether the store has room for one more link. Processes share no counter: each counts the files for itself."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable

from tasks.client import Settings
from web.link_store.files import StoreUnavailable

_BLOCK_BYTES = 4096  # the least that a file is taken to cost
_REST = 50  # a count is trusted for this many times as long as it took, so counting costs little at any size
_BLIND_SHARE = 0.01  # of the limit: the most that one process adds between two counts


class LinkTooLarge(Exception):
    """The message is fit to show."""


class StoreCapacity:
    def __init__(self, settings: Settings, file_sizes: Callable[[], Iterable[int]]) -> None:
        self._settings, self._file_sizes = settings, file_sizes
        self._lock = threading.Lock()
        self._counted = self._added = 0  # bytes: at the last count, and by this process since
        self._trusted_until = 0.0

    def claim(self, link_bytes: int, new_file_sizes: Iterable[int]) -> None:
        """Parts that the store has already count towards the link's size, but take no room."""
        if link_bytes > self._settings.link_mb << 20:
            raise LinkTooLarge(
                f"This link would take {link_bytes / 2**20:,.1f} MB, over the limit of {self._settings.link_mb:,} MB "
                "for one link (LOWERLAB_LINK_MB). Use smaller shapes, or leave out the inputs."
            )
        wanted, limit = _cost(new_file_sizes), self._settings.link_store_mb << 20
        with self._lock:
            if time.monotonic() > self._trusted_until or self._added + wanted > limit * _BLIND_SHARE:
                self._count()
            if self._counted + self._added + wanted > limit:
                raise StoreUnavailable(
                    f"This link does not fit in the link storage limit of {self._settings.link_store_mb:,} MB "
                    "(LOWERLAB_LINK_STORE_MB). Links made earlier still open. Tell whoever runs this server."
                )
            self._added += wanted

    def _count(self) -> None:
        start = time.monotonic()
        self._counted, self._added = _cost(self._file_sizes()), 0
        self._trusted_until = start + (time.monotonic() - start) * _REST


def _cost(sizes: Iterable[int]) -> int:
    return sum(max(size, _BLOCK_BYTES) for size in sizes)
