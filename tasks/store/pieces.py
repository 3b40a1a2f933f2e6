"""Moves a large value to or from Redis a piece at a time, so that no request times out on a slow connection."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import cast

from redis import Redis

LARGEST_MB = 511  # of a string in Redis

_FIRST_BYTES, _LEAST_BYTES, _MOST_BYTES = 2**17, 2**14, 2**22
_PIECE_SECONDS = 0.5  # heartbeats share the network, and wait behind a piece

# A key has one possible value, so any number of writers can fill one draft, and a piece may be sent twice.
_WRITE = """
local key, draft, accounts = unpack(KEYS)
local start, size, lifetime, piece = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], ARGV[4]
if redis.call("EXISTS", key) == 1 then
    return "whole"
elseif redis.call("HEXISTS", accounts, key) == 0 or redis.call("STRLEN", draft) < start then
    return "gone"
end
redis.call("SET", draft, "", "NX")
redis.call("EXPIRE", draft, lifetime)
if redis.call("SETRANGE", draft, start, piece) < size then
    return "more"
end
redis.call("RENAME", draft, key)
return "whole"
"""


def write(redis: Redis, key: str, data: bytes, lifetime: int, accounts: str) -> bool:
    """The key appears whole or not at all. False if it was struck from the hash `accounts` meanwhile."""
    if redis.exists(key):
        return True
    script, keys = redis.register_script(_WRITE), [key, f"{key}:draft", accounts]
    spans = _spans(0, len(data)) if data else [(0, 0)]
    answers = (script(keys, [start, len(data), lifetime, data[start:stop]]) for start, stop in spans)
    return bool(next(answer for answer in answers if answer != b"more") == b"whole")


def read(redis: Redis, key: str) -> bytes | None:
    """None if the key is not there, or went while it was read."""
    first = cast(bytes, redis.getrange(key, 0, _FIRST_BYTES - 1))
    if len(first) < _FIRST_BYTES:  # as most values are. Only GET tells an empty one from none
        return first or cast(bytes | None, redis.get(key))
    size = redis.strlen(key)
    rest = (cast(bytes, redis.getrange(key, start, stop - 1)) for start, stop in _spans(len(first), size))
    data = b"".join([first, *rest])
    return data if len(data) == size else None


def _spans(start: int, size: int) -> Iterator[tuple[int, int]]:
    """They grow while the caller is quick with each, since every piece costs a round trip, and shrink if it is not."""
    length = _FIRST_BYTES
    while start < size:
        began, stop = time.monotonic(), min(start + length, size)
        yield start, stop
        is_quick = time.monotonic() - began < _PIECE_SECONDS
        start, length = stop, min(length * 2, _MOST_BYTES) if is_quick else max(length // 2, _LEAST_BYTES)
