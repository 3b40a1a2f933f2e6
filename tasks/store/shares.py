"""Who may keep how much in Redis. Nothing of one client's ever makes way for another's.

A client may hold half of the store, and at most three quarters of the room that the others leave, so a newcomer finds
some. At that limit its own finished jobs make way for its new ones. What an unfinished job needs never does, and then
the client is refused. A key that several clients hold counts for each, and stays until the last has let it go.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from redis import Redis

from compiler.common.diagnostic import DiagnosticError
from tasks import faults
from tasks.settings import Settings
from tasks.store.events import UNFINISHED
from tasks.store.shares_script import SCRIPT

# Submissions may fill only half of a share, which leaves room for their results. A fault's report is never refused.
Purpose = Literal["submission", "result", "fault"]

SIZES = "lowerlab:shares:sizes"  # the bytes of each key that has room
_AS_STORED = -1


class Holder(NamedTuple):
    client: str = ""
    job: str = ""  # while this is unfinished, what is held for it stays


class StoreFull(DiagnosticError):
    """There is no room now, but there will be."""

    def __init__(self, is_own_doing: bool, capacity: int) -> None:
        super().__init__(faults.share_full(capacity) if is_own_doing else faults.store_full(capacity))
        self.is_own_doing = is_own_doing


class Shares:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis = redis
        self._settings = settings
        self._script = redis.register_script(SCRIPT)

    @cached_property
    def capacity(self) -> int:
        """In bytes. It stays well under Redis's own limit, at which Redis would drop anybody's keys or refuse all."""
        limit = int(self._redis.info("memory").get("maxmemory", 0))
        return min(self._settings.store_mb << 20, limit * 2 // 3) if limit else self._settings.store_mb << 20

    def reserve(self, holder: Holder, sizes: Mapping[str, int], purpose: Purpose) -> None:
        """Makes room for these keys, or raises DiagnosticError and removes nothing."""
        most = self.capacity // (4 if purpose == "submission" else 2)
        if purpose != "fault" and (size := sum(sizes.values())) > most:
            raise DiagnosticError(faults.too_large_to_store(size, most))
        self._run(holder, sizes, purpose)

    def renew(self, holder: Holder, keys: Iterable[str], purpose: Purpose = "result") -> bool:
        """Gives keys a whole new lifetime, if all are still there. Raises StoreFull if they are new to the holder."""
        return self._run(holder, dict.fromkeys(keys, _AS_STORED), purpose)

    def discard(self, holder: Holder, keys: Iterable[str]) -> None:
        """For keys that nobody else holds."""
        self._run(holder, dict.fromkeys(keys, _AS_STORED), "discard")

    @contextlib.contextmanager
    def arriving(self, holder: Holder) -> Iterator[None]:
        """A job counts as unfinished while it is being submitted, too."""
        with self._redis.pipeline() as pipeline:
            pipeline.sadd(_arriving(holder), holder.job)
            pipeline.expire(_arriving(holder), self._settings.keep_seconds)
            pipeline.execute()
        try:
            yield
        finally:
            self._redis.srem(_arriving(holder), holder.job)

    def _run(self, holder: Holder, sizes: Mapping[str, int], purpose: str) -> bool:
        arguments = [*holder, purpose, str(self._settings.keep_seconds), str(self.capacity), json.dumps(sizes)]
        answer = self._script([UNFINISHED, _arriving(holder)], arguments)
        if answer not in (b"done", b"gone"):
            raise StoreFull(answer == b"share", self.capacity)
        return bool(answer == b"done")


def _arriving(holder: Holder) -> str:
    return f"lowerlab:shares:arriving:{holder.client}"
