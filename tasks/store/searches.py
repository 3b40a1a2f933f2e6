"""What a search remembers between its steps, in Redis, so that any worker can take the next."""

from __future__ import annotations

import secrets
from typing import cast

from redis import Redis

from tasks.settings import Settings
from tasks.store.blobs import Blobs
from tasks.store.shares import Holder


class RedisSearchStorage:
    """The state and the records stay for as long as the job does, and the blobs until it ends."""

    def __init__(self, redis: Redis, blobs: Blobs, settings: Settings, holder: Holder) -> None:
        self._redis, self._blobs, self._holder = redis, blobs, holder
        self._state, self._records = (f"lowerlab:job:{holder.job}:search:{part}" for part in ("state", "records"))
        self._lifetime = settings.keep_seconds + settings.queue_seconds

    def renew(self) -> None:
        self._redis.expire(self._state, self._lifetime)
        self._redis.expire(self._records, self._lifetime)
        self._blobs.renew_private(self._holder)

    def state(self) -> str:
        return cast(bytes, self._redis.get(self._state) or b"").decode()

    def save(self, state: str) -> None:
        self._redis.set(self._state, state, ex=self._lifetime)

    def records(self) -> str:
        return cast(bytes, self._redis.get(self._records) or b"").decode()

    def append(self, line: str) -> None:
        self._redis.append(self._records, line)
        self._redis.expire(self._records, self._lifetime)

    def put(self, data: bytes) -> str:
        return self._blobs.put(data, self._holder, private=secrets.token_hex(8))

    def get(self, name: str) -> bytes:
        return self._blobs.get(name)

    def discard(self, name: str) -> None:
        self._blobs.discard(name, self._holder)
