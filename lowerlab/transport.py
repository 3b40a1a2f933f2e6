"""One request to a playground, and when to ask again."""

from __future__ import annotations

import contextlib
import functools
import ssl
import time
import urllib.request
from collections.abc import Callable, Container
from typing import Any

import httpx

from lowerlab.notices import MissingService
from tasks.settings import access_token

_TIMEOUT_SECONDS = 60
_RETRY_SECONDS = 70  # a rate limit's minute, or a restart
_FIRST_RETRY_SECONDS = 12  # with a service that is down before it has the job
_OUTAGES = {None, 502, 503, 504}


class Refused(Exception):
    """The playground answered that the request was at fault."""


class RequestFailed(MissingService):
    def __init__(self, message: str, status: int | None = None, retry_after: int = 0) -> None:
        super().__init__(message)
        self.status = status  # None if nothing answered
        self.retry_after = retry_after


def request(
    method: str, url: str, refusals: Container[int] = (400, 413, 415, 422), *, is_own_server: bool = True, **body: Any
) -> bytes:
    """`body` is httpx's `json`, `data` or `files`. The access token goes only to the user's own server."""
    headers = {"Authorization": f"Bearer {token}"} if is_own_server and (token := access_token()) else {}
    try:
        with _client(httpx.URL(url)) as client:
            response = client.request(method, url, headers=headers, **body)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise RequestFailed(f"could not reach {url} ({error}). Is `lowerlab serve` running there?") from error
    if response.is_success:
        return response.content
    message, status = f"{url} answered: {_explanation(response)}", response.status_code
    if status == 401 and not is_own_server:
        message += " The token goes only to a server that `--server` or `LOWERLAB_SERVER` names."
    if status in refusals or status == 401:
        raise Refused(message)
    seconds = response.headers.get("Retry-After", "")
    raise RequestFailed(message, status, int(seconds[:9]) if seconds.isdecimal() else 0)


def with_retries(ask: Callable[[], bytes], tell: Callable[[str], None], *, has_answered: bool = True) -> bytes:
    """Waits out a rate limit or a restart. Silence from a server that has never answered is more likely a typo."""
    started = time.monotonic()
    while True:
        try:
            return ask()
        except RequestFailed as error:
            is_passing = error.status == 429 or (error.status in _OUTAGES and (has_answered or error.retry_after))
            allowed = _RETRY_SECONDS if has_answered or error.status == 429 else _FIRST_RETRY_SECONDS
            pause = error.retry_after or 1
            if not is_passing or time.monotonic() + pause > started + allowed:
                raise
            tell(f"The server is {'busy' if error.status == 429 else 'unavailable'}; asking again in {pause} s")
            time.sleep(pause)


def _explanation(response: httpx.Response) -> str:
    with contextlib.suppress(ValueError):
        match response.json():
            case {"error": {"message": str(message)}} | {"error": str(message)}:
                return message
    return f"{response.status_code} {response.reason_phrase}"


def _proxy(url: httpx.URL) -> str | None:
    """By Python's own rules. httpx's would also obey `ALL_PROXY`, and fail if that names a SOCKS proxy."""
    proxy = None if urllib.request.proxy_bypass(url.netloc.decode()) else urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _client(url: httpx.URL) -> httpx.Client:
    """A redirect copies its request's headers, so the token is taken out of each request that has been answered."""
    return httpx.Client(
        proxy=_proxy(url),
        trust_env=False,
        verify=_system_authorities(),
        timeout=_TIMEOUT_SECONDS,
        follow_redirects=True,
        event_hooks={"response": [lambda response: response.request.headers.pop("Authorization", None)]},
    )


@functools.cache
def _system_authorities() -> ssl.SSLContext:
    """They may include a school's own, which httpx's built-in list would not."""
    return ssl.create_default_context()
