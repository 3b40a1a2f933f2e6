"""One request to a playground, and the patience to ask again."""

from __future__ import annotations

import contextlib
import http.client
import json
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Container
from typing import Any

from lowerlab.notices import MissingService
from tasks.settings import access_token

_TIMEOUT_SECONDS = 60
_PATIENCE_SECONDS = 70  # a rate limit's minute, or a restart
_FIRST_PATIENCE_SECONDS = 12  # with a service that is down before it has the job
_OUTAGES = {None, 502, 503, 504}


class Refused(Exception):
    """The playground answered that the request was at fault."""


class Unserved(MissingService):
    def __init__(self, message: str, status: int | None = None, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status = status  # None if nothing answered
        self.retry_after = retry_after


def request(
    method: str,
    url: str,
    body: bytes | None = None,
    content_type: str | None = None,
    refusals: Container[int] = (400, 413, 415, 422),
    *,
    is_own_server: bool = True,
) -> bytes:
    """The access token goes only to the user's own server, and never follows a redirect."""
    asked = urllib.request.Request(url, body, {"Content-Type": content_type} if content_type else {}, method=method)
    if is_own_server and (token := access_token()):
        asked.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        with _OPENER.open(asked, timeout=_TIMEOUT_SECONDS) as response:
            data: bytes = response.read()
            return data
    except urllib.error.HTTPError as error:
        message = f"{url} answered: {_explanation(error)}"
        if error.code == 401 and not is_own_server:
            message += " The token goes only to a server that `--server` or `LOWERLAB_SERVER` names."
        if error.code in refusals or error.code == 401:
            raise Refused(message) from error
        seconds = error.headers.get("Retry-After", "")
        raise Unserved(message, error.code, int(seconds[:9]) if seconds.isdecimal() else 0) from error
    except (OSError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise Unserved(f"could not reach {url} ({reason}). Is `lowerlab serve` running there?") from error


def patiently(ask: Callable[[], bytes], tell: Callable[[str], None], *, has_answered: bool = True) -> bytes:
    """Waits out a rate limit or a restart. Silence from a server that has never answered is more likely a typo."""
    started = time.monotonic()
    while True:
        try:
            return ask()
        except Unserved as error:
            is_passing = error.status == 429 or (error.status in _OUTAGES and (has_answered or error.retry_after))
            patience = _PATIENCE_SECONDS if has_answered or error.status == 429 else _FIRST_PATIENCE_SECONDS
            pause = error.retry_after or 1
            if not is_passing or time.monotonic() + pause > started + patience:
                raise
            tell(f"The server is {'busy' if error.status == 429 else 'unavailable'}; asking again in {pause} s")
            time.sleep(pause)


def _explanation(error: urllib.error.HTTPError) -> str:
    with contextlib.suppress(ValueError, OSError):
        match json.load(error):
            case {"error": {"message": str(message)}} | {"error": str(message)}:
                return message
    return f"{error.code} {error.reason}"


class _Connection(http.client.HTTPConnection):
    def request(self, *arguments: Any, **options: Any) -> None:
        """A server that refuses an upload hangs up before its end. Its reason is still there to be read."""
        self.connect()
        with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            super().request(*arguments, **options)


class _SecureConnection(_Connection, http.client.HTTPSConnection):
    pass


class _Http(urllib.request.HTTPHandler):
    def http_open(self, asked: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_Connection, asked)


class _Https(urllib.request.HTTPSHandler):
    def https_open(self, asked: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_SecureConnection, asked)


_OPENER = urllib.request.build_opener(_Http, _Https)
