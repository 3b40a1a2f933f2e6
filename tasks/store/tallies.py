"""Running totals that any number of processes add to. Adding waits for nothing: Redis is told a moment later."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping
from typing import cast

from redis import Redis, RedisError

_KEY = "lowerlab:tallies"
_DELAY_SECONDS = 1


class Tallies:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._unsent: Counter[str] = Counter()
        self._is_due = False
        self._lock = threading.Lock()

    def add(self, amounts: Mapping[str, int]) -> None:
        with self._lock:
            self._unsent.update(amounts)
            if not self._is_due:
                self._is_due = True
                timer = threading.Timer(_DELAY_SECONDS, self._send)
                timer.daemon = True
                timer.start()

    def totals(self) -> dict[str, int]:
        self._send()
        return {name.decode(): int(n) for name, n in cast(dict[bytes, bytes], self._redis.hgetall(_KEY)).items()}

    def _send(self) -> None:
        with self._lock:
            amounts, self._unsent, self._is_due = self._unsent, Counter(), False
        try:
            with self._redis.pipeline() as together:
                for name, amount in amounts.items():
                    together.hincrby(_KEY, name, amount)
                together.execute()
        except RedisError:
            with self._lock:
                self._unsent.update(amounts)  # they go with the next
