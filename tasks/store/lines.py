"""Who goes next. Each queue has a line of jobs, in which clients take turns however many jobs each has sent."""

from __future__ import annotations

from typing import cast

from redis import Redis

# A job's score is its round, with its place in the round as the fraction. A client has one job in each round, starting
# with the round being served. So a newcomer waits behind at most one job of each other client.
_JOIN = """
local line, rounds = unpack(KEYS)
local job, client = unpack(ARGV)
if redis.call("EXISTS", line) == 0 then
    redis.call("DEL", rounds)
end
local first = redis.call("ZRANGE", line, 0, 0, "WITHSCORES")[2]
local serving = math.floor(tonumber(first or 0))
redis.call("ZREMRANGEBYSCORE", rounds, "-inf", "(" .. serving)
local round = math.max(serving, tonumber(redis.call("ZSCORE", rounds, client) or -1) + 1)
local last = redis.call("ZREVRANGEBYSCORE", line, "(" .. round + 1, round, "WITHSCORES", "LIMIT", 0, 1)[2]
redis.call("ZADD", rounds, round, client)
redis.call("ZADD", line, string.format("%.17g", tonumber(last or round) + 2 ^ -24), job)
"""


class Lines:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._join = redis.register_script(_JOIN)

    def join(self, queue: str, job_id: str, client: str) -> None:
        self._join([line_key(queue), f"{line_key(queue)}:rounds"], [job_id, client])

    def take(self, queue: str) -> str | None:
        taken = cast(list[tuple[bytes, float]], self._redis.zpopmin(line_key(queue)))
        return taken[0][0].decode() if taken else None

    def place(self, queue: str, job_id: str) -> int | None:
        """From 1. None if it is not in that line."""
        rank = cast(int | None, self._redis.zrank(line_key(queue), job_id))
        return None if rank is None else rank + 1

    def length(self, queue: str) -> int:
        return int(self._redis.zcard(line_key(queue)))


def line_key(queue: str) -> str:
    return f"lowerlab:line:{queue.removeprefix('lowerlab.')}"
