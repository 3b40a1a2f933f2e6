"""Finished jobs by what decided their result, so that a repeat needs no worker."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterable

from redis import Redis

from tasks.settings import Settings
from tasks.store.blobs import Blobs
from tasks.store.events import Event, Order
from tasks.store.shares import Holder, StoreFull

_RESULT = "lowerlab:result:"
_UNDER_WAY = "lowerlab:under-way:"


def cache_key(order: Order, compiler_digests: Iterable[str]) -> str:
    """The order holds the device's driver and the engine's exact version, so how each was named is left out."""
    decisive = order.model_dump(exclude={"cache_key", "client", "fresh", "name"})
    del decisive["options"]["device"], decisive["options"]["engine"]
    return hashlib.sha256(json.dumps([decisive, sorted(set(compiler_digests))], sort_keys=True).encode()).hexdigest()


class ResultCache:
    def __init__(self, redis: Redis, blobs: Blobs, settings: Settings) -> None:
        self._redis = redis
        self._blobs = blobs
        self._settings = settings

    def put(self, key: str, last_event: Event) -> None:
        self._redis.set(_RESULT + key, last_event.model_dump_json(), ex=self._settings.keep_seconds)

    def leader(self, order: Order, job_id: str) -> str:
        """The job that is working out this order's result for its client. If there was none, it is now `job_id`."""
        key = f"{_UNDER_WAY}{order.cache_key}:{order.client}"
        with self._redis.pipeline() as pipeline:
            pipeline.set(key, job_id, nx=True, ex=self._settings.queue_seconds)
            pipeline.get(key)
            return str(pipeline.execute()[1].decode())

    def forget_leader(self, order: Order, job_id: str) -> None:
        """Makes way for another leader. Should two jobs race here, both run, which does no harm."""
        key = f"{_UNDER_WAY}{order.cache_key}:{order.client}"
        if self._redis.get(key) == job_id.encode():
            self._redis.delete(key)

    def get(self, key: str, holder: Holder) -> Event | None:
        """The last event of an equal job, whose blobs `holder` now holds too. None if one is lost, or does not fit."""
        data = self._redis.getex(_RESULT + key, ex=self._settings.keep_seconds)
        if not data:
            return None
        event = Event.model_validate_json(data)
        names = (event.report, event.trace, event.outputs, event.project, event.constants)
        with contextlib.suppress(StoreFull):
            if self._blobs.renew(names, holder):
                return event.replace(cached=True)
        return None
