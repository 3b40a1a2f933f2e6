"""The steps that wait in each queue, in the order in which clients take turns.

Celery cannot say where a message stands, or how many of a queue's are still wanted. So a job's place and a queue's
length come from here (test_clients_take_turns_however_many_jobs_one_has_sent), and so does each step's turn.
"""

from __future__ import annotations

from typing import cast

from redis import Redis
from redis.client import Pipeline

# A step's score is its round, with its place in the round as the fraction. A client has one step in each round,
# starting with the current round. So a newcomer waits behind at most one step of each other client.
_ADD = """
local steps, rounds = unpack(KEYS)
local step, client = unpack(ARGV)
if redis.call("EXISTS", steps) == 0 then
    redis.call("DEL", rounds)
end
local first = redis.call("ZRANGE", steps, 0, 0, "WITHSCORES")[2]
local current = math.floor(tonumber(first or 0))
redis.call("ZREMRANGEBYSCORE", rounds, "-inf", "(" .. current)
local round = math.max(current, tonumber(redis.call("ZSCORE", rounds, client) or -1) + 1)
local last = redis.call("ZREVRANGEBYSCORE", steps, "(" .. round + 1, round, "WITHSCORES", "LIMIT", 0, 1)[2]
redis.call("ZADD", rounds, round, client)
redis.call("ZADD", steps, string.format("%.17g", tonumber(last or round) + 2 ^ -24), step)
"""

_NEWLY_DUE = """
local steps, due = unpack(KEYS)
local first, found = redis.call("ZRANGE", steps, 0, 0, "WITHSCORES")[2], {}
for _, step in ipairs(redis.call("ZRANGEBYSCORE", steps, "-inf", "(" .. math.floor(tonumber(first or 0)) + 1)) do
    if redis.call("SADD", due, step) == 1 then
        table.insert(found, step)
    end
end
return found
"""


class WaitingSteps:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def add(self, pipeline: Pipeline, queue: str, step_id: str, client: str) -> None:
        pipeline.eval(_ADD, 2, _key(queue), _key(queue, ":rounds"), step_id, client)

    def remove(self, pipeline: Pipeline, queue: str, step_id: str) -> None:
        pipeline.zrem(_key(queue), step_id)
        pipeline.srem(_key(queue, ":due"), step_id)

    def newly_due(self, queue: str) -> list[str]:
        """The steps of the current round, in order. Each is given to one caller only."""
        found = cast(list[bytes], self._redis.eval(_NEWLY_DUE, 2, _key(queue), _key(queue, ":due")))
        return [step_id.decode() for step_id in found]

    def first(self, queue: str) -> str | None:
        found = cast(list[bytes], self._redis.zrange(_key(queue), 0, 0))
        return found[0].decode() if found else None

    def place(self, queue: str, step_id: str) -> int | None:
        """From 1. None if it is not waiting there."""
        rank = cast(int | None, self._redis.zrank(_key(queue), step_id))
        return None if rank is None else rank + 1

    def length(self, queue: str) -> int:
        return int(self._redis.zcard(_key(queue)))


def _key(queue: str, part: str = "") -> str:
    return f"lowerlab:waiting:{queue.removeprefix('lowerlab.')}{part}"
