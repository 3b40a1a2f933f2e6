"""Programs, arrays, traces and reports, stored under their digests, with a lifetime and a cap on their total size."""

from __future__ import annotations

import hashlib

from redis import Redis

from compiler.job.diagnostic import DiagnosticError
from tasks import faults
from tasks.settings import Settings

_BLOB = "lowerlab:blob:"
_DEADLINES, _SIZES, _TOTAL = "lowerlab:blobs:deadlines", "lowerlab:blobs:sizes", "lowerlab:blobs:total"
_REDIS_STRING_MB = 511

# Renews one blob, then drops the oldest until the rest are unexpired and fit. A script is atomic, so the total is true.
_RENEW = """
local deadlines, sizes, total = unpack(KEYS)
local prefix, name, lifetime, cap = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
if redis.call("EXPIRE", prefix .. name, lifetime) == 0 then
    return 0
end
local clock = redis.call("TIME")
local now = clock[1] + clock[2] / 1e6
if redis.call("ZADD", deadlines, string.format("%.6f", now + lifetime), name) == 1 then
    local size = redis.call("STRLEN", prefix .. name)
    redis.call("HSET", sizes, name, size)
    redis.call("INCRBY", total, size)
end
while true do
    local oldest, deadline = unpack(redis.call("ZRANGE", deadlines, 0, 0, "WITHSCORES"))
    if oldest == name or (tonumber(deadline) > now and tonumber(redis.call("GET", total)) <= cap) then
        return 1
    end
    redis.call("DECRBY", total, redis.call("HGET", sizes, oldest))
    redis.call("HDEL", sizes, oldest)
    redis.call("ZREM", deadlines, oldest)
    redis.call("UNLINK", prefix .. oldest)
end
"""


class BlobGone(Exception):
    """It expired, or made room for newer ones."""


class Blobs:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis = redis
        self._settings = settings
        self._renew = redis.register_script(_RENEW)

    def put(self, data: bytes, *, owner: str = "") -> str:
        """Store `data` and give its name. An owner's one blob is shared with nobody, so it needs no digest."""
        self._check_size(len(data))
        name = f"of:{owner}" if owner else hashlib.sha256(data).hexdigest()
        if not self.renew(name):
            self._redis.set(_BLOB + name, data, ex=self._settings.keep_seconds)
            self.renew(name)
        return name

    def get(self, name: str) -> bytes:
        data = self._redis.get(_BLOB + name)
        if not isinstance(data, bytes):
            raise BlobGone(name)
        return data

    def renew(self, name: str) -> bool:
        """Give a blob a whole new lifetime, if it is still there."""
        arguments = [_BLOB, name, str(self._settings.keep_seconds), str(self._settings.store_mb << 20)]
        return bool(self._renew([_DEADLINES, _SIZES, _TOTAL], arguments))

    def discard(self, name: str) -> None:
        self._redis.unlink(_BLOB + name)
        self._redis.zadd(_DEADLINES, {name: 0}, xx=True)  # the next renewal takes it off the total

    def _check_size(self, size: int) -> None:
        limit_mb = min(self._settings.store_mb / 2, _REDIS_STRING_MB)
        if size > limit_mb * 2**20:
            message = (
                f"The job needs to store {size / 2**20:,.1f} MB in one piece, over the limit of {limit_mb:g} MB "
                f"(half of the service's store, and at most {_REDIS_STRING_MB} MB)."
            )
            raise DiagnosticError(faults.over_limit(message, "Use smaller shapes, use `lowerlab run`", "store_mb"))
