"""A search's ledger in Redis, with the batches that wait and the holds that show who is at work on what."""

from __future__ import annotations

import secrets
from typing import cast

from redis import Redis

from tasks.settings import Settings
from tasks.store.blobs import Blobs
from tasks.store.shares import Holder
from tasks.tuning.ledger import Batch, State

PLAN = "plan"  # the name of the one turn that is no batch
_ACTIVE = "lowerlab:searches"
_PARTS = ("state", "records", "batches", "tries", "blobs")

_RENEW_HOLD = 'return redis.call("GET", KEYS[1]) == ARGV[1] and redis.call("EXPIRE", KEYS[1], ARGV[2]) or 0'


def active_searches(redis: Redis) -> list[str]:
    return [job_id.decode() for job_id in cast(set[bytes], redis.smembers(_ACTIVE))]


class StoredSearch:
    def __init__(self, redis: Redis, blobs: Blobs, settings: Settings, holder: Holder) -> None:
        self._redis, self._blobs, self._settings = redis, blobs, settings
        self._holder, self._job_id = holder, holder.job
        self._token = secrets.token_hex(8)

    def open(self) -> None:
        self._redis.sadd(_ACTIVE, self._job_id)

    def close(self) -> None:
        """The state and the records stay for as long as the job does."""
        for name in self._own_blobs():
            self.discard(name)
        self._redis.delete(self._key("batches"), self._key("tries"))
        self._redis.srem(_ACTIVE, self._job_id)
        self.renew()

    def renew(self) -> None:
        for part in _PARTS:
            self._keep(part)
        self._blobs.renew(self._own_blobs(), self._holder)

    def state(self) -> State | None:
        data = self._redis.get(self._key("state"))
        return State.model_validate_json(data) if data else None

    def save(self, state: State) -> None:
        self._redis.set(self._key("state"), state.model_dump_json())
        self._keep("state")

    def records(self) -> str:
        return cast(bytes, self._redis.get(self._key("records")) or b"").decode()

    def append(self, line: str) -> None:
        self._redis.append(self._key("records"), line)
        self._keep("records")

    def put(self, data: bytes) -> str:
        name = self._blobs.put(data, self._holder, private=secrets.token_hex(8))
        self._redis.sadd(self._key("blobs"), name)
        self._keep("blobs")
        return name

    def get(self, name: str) -> bytes:
        return self._blobs.get(name)

    def discard(self, name: str) -> None:
        self._blobs.discard(name, self._holder)
        self._redis.srem(self._key("blobs"), name)

    def post(self, batches: list[Batch]) -> None:
        named = {f"{number:04}-{self._token}": batch.model_dump_json() for number, batch in enumerate(batches)}
        self._redis.hset(self._key("batches"), mapping=named)  # type: ignore[arg-type]
        self._keep("batches")

    def batch(self, turn: str) -> Batch:
        return Batch.model_validate_json(cast(bytes, self._redis.hget(self._key("batches"), turn)))

    def turns(self) -> list[str]:
        """What is to be done now: the batches, or with none left, the next plan."""
        return sorted(name.decode() for name in cast(list[bytes], self._redis.hkeys(self._key("batches")))) or [PLAN]

    def is_held(self, turn: str) -> bool:
        return bool(self._redis.exists(self._key(f"hold:{turn}")))

    def take(self, turn: str) -> int:
        """How often it has now been taken, or 0 if it is somebody else's or is over."""
        if not self._redis.set(self._key(f"hold:{turn}"), self._token, nx=True, ex=self._settings.heartbeat_seconds):
            return 0
        if turn not in self.turns():
            self.let_go(turn)
            return 0
        tries = self._redis.hincrby(self._key("tries"), turn)
        self._keep("tries")
        return tries

    def keep_hold(self, turn: str) -> bool:
        return self._set_hold(turn, self._settings.heartbeat_seconds)

    def let_go(self, turn: str) -> None:
        self._set_hold(turn, 0)

    def finish(self, turn: str) -> None:
        self._redis.hdel(self._key("batches"), turn)
        self._redis.hdel(self._key("tries"), turn)

    def _set_hold(self, turn: str, seconds: int) -> bool:
        return bool(self._redis.eval(_RENEW_HOLD, 1, self._key(f"hold:{turn}"), self._token, str(seconds)))

    def _own_blobs(self) -> list[str]:
        return [name.decode() for name in cast(set[bytes], self._redis.smembers(self._key("blobs")))]

    def _keep(self, part: str) -> None:
        self._redis.expire(self._key(part), self._settings.keep_seconds + self._settings.queue_seconds)

    def _key(self, part: str) -> str:
        return f"lowerlab:job:{self._job_id}:search:{part}"
