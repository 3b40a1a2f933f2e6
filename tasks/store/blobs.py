"""Programs, arrays, traces and reports, stored under their digests for as long as some client holds them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from typing import cast

from redis import Redis

from compiler.common.diagnostic import DiagnosticError
from compiler.stored.borrowed import HEAD_BYTES, lender_of, restored
from tasks import faults
from tasks.settings import Settings
from tasks.store import pieces
from tasks.store.shares import SIZES, Holder, Purpose, Shares

_BLOB = "lowerlab:blob:"


class BlobGone(Exception):
    """It expired, or made room for its client's newer ones."""


def name_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Blobs:
    def __init__(self, redis: Redis, shares: Shares, settings: Settings) -> None:
        self._redis = redis
        self._shares = shares
        self._lifetime = settings.keep_seconds

    def put(self, data: bytes, holder: Holder, purpose: Purpose = "result", *, private: str = "") -> str:
        """Store `data` and give its name. A blob with a `private` name is shared with nobody, and needs no digest."""
        name = f"of:{holder.job}:{private}" if private else name_of(data)
        self.put_all({name: data}, holder, purpose)
        if private:
            self._redis.sadd(_private(holder), name)
            self._redis.expire(_private(holder), self._lifetime)
        return name

    def put_all(self, blobs: Mapping[str, bytes], holder: Holder, purpose: Purpose) -> None:
        """By their names. Raises DiagnosticError unless there is room for all."""
        if (largest := max(map(len, blobs.values()))) > pieces.LARGEST_MB << 20:
            raise DiagnosticError(faults.too_large_for_redis(largest, pieces.LARGEST_MB))
        self._shares.reserve(holder, {_BLOB + name: len(data) for name, data in blobs.items()}, purpose)
        for name, data in blobs.items():
            if not pieces.write(self._redis, _BLOB + name, data, self._lifetime, SIZES):
                raise BlobGone(name)

    def get(self, name: str) -> bytes:
        if (data := pieces.read(self._redis, _BLOB + name)) is None:
            raise BlobGone(name)
        return data

    def get_weights(self, name: str) -> bytes:
        """An .npz archive, which may be stored without the arrays that its model's blob has."""
        return restored(self.get(name), self.get)

    def with_lender(self, name: str | None) -> list[str]:
        """The blobs that `get_weights` reads."""
        head = cast(bytes, self._redis.getrange(_BLOB + name, 0, HEAD_BYTES - 1)) if name else b""
        return [each for each in (name, lender_of(head)) if each]

    def exists(self, name: str) -> bool:
        return bool(self._redis.exists(_BLOB + name))

    def renew(self, names: Iterable[str | None], holder: Holder, purpose: Purpose = "result") -> bool:
        """Give blobs a whole new lifetime, if all are still there. Raises StoreFull."""
        return self._shares.renew(holder, (_BLOB + name for name in names if name), purpose)

    def renew_private(self, holder: Holder) -> None:
        self._redis.expire(_private(holder), self._lifetime)
        self.renew(self._private_names(holder), holder)

    def discard(self, name: str, holder: Holder) -> None:
        """For a private one."""
        self._redis.srem(_private(holder), name)
        self._shares.discard(holder, [_BLOB + name])

    def discard_private(self, holder: Holder) -> None:
        for name in self._private_names(holder):
            self.discard(name, holder)

    def _private_names(self, holder: Holder) -> list[str]:
        return [name.decode() for name in cast(set[bytes], self._redis.smembers(_private(holder)))]


def _private(holder: Holder) -> str:
    return f"lowerlab:job:{holder.job}:blobs"
