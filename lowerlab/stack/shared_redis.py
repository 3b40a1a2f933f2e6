"""The Redis that `web` and `worker` are given. Its URL may hold a password, so no part of it is ever shown."""

from __future__ import annotations

import logging
import os
import ssl
from urllib.parse import parse_qsl, urlsplit

from redis import AuthenticationError, RedisError, ResponseError

from lowerlab.notices import MissingService, say
from tasks.queues import broker_url
from tasks.settings import Settings, SettingsError
from tasks.store import RedisStore

_MALFORMED = (
    "LOWERLAB_REDIS_URL is malformed. Write redis://[:PASSWORD@]HOST:PORT/DB, or rediss:// for TLS, "
    "and percent-encode any / ? # or @ in the password."
)


def shared_redis(settings: Settings) -> tuple[str, str]:
    """The URL, and why it does not answer, if so. A fault that waiting cannot cure is raised."""
    url = os.environ.get("LOWERLAB_REDIS_URL", "").strip()
    if not url:
        raise SettingsError(
            "LOWERLAB_REDIS_URL is not set. Set it to a Redis, such as redis://127.0.0.1:6379/0, "
            "or use `lowerlab serve`, which brings its own."
        )
    try:
        _check_url(url)
        RedisStore(url, settings).redis.ping()
    except (ValueError, TypeError) as error:
        raise SettingsError(_MALFORMED) from error
    except RedisError as error:
        return url, _explain(error, uses_tls=url.startswith("rediss:"))
    return url, ""


def _check_url(url: str) -> None:
    broker_url(url)
    parts = urlsplit(url)
    if parts.scheme != "unix" and not (parts.hostname and (parts.path.strip("/") or "0").isdecimal()):
        raise SettingsError(_MALFORMED)
    if parts.fragment or "@" in parts.query.partition("=")[0]:
        raise SettingsError(_MALFORMED)
    query = dict(parse_qsl(parts.query))
    if parts.scheme != "rediss" and any(name.startswith("ssl_") for name in query):
        raise SettingsError("LOWERLAB_REDIS_URL has TLS options but would not use TLS. Start it with rediss://.")
    for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if name in query and not (os.path.isfile(query[name]) and os.access(query[name], os.R_OK)):
            raise SettingsError(f"{name} in LOWERLAB_REDIS_URL is not a file that this user can read.")
    if "none" in query.get("ssl_cert_reqs", "").lower():
        say("LOWERLAB_REDIS_URL accepts any certificate, so an impostor could learn the password.", logging.WARNING)


def _explain(error: RedisError, uses_tls: bool) -> str:
    subject, cause = "the Redis at LOWERLAB_REDIS_URL", error.__cause__ or error.__context__
    if isinstance(error, AuthenticationError):
        raise MissingService(f"{subject} refused the password. Give the right one, as in rediss://:PASSWORD@HOST:PORT.")
    if isinstance(cause, ssl.SSLCertVerificationError):
        raise MissingService(
            f"{subject} has a certificate that is not trusted ({cause.verify_message.rstrip('.')}). Use the host name "
            "that it was made for, and name a private authority by adding ?ssl_ca_certs=FILE to the URL."
        )
    if isinstance(cause, ssl.SSLError) and cause.library == "X509":
        raise SettingsError("ssl_ca_certs in LOWERLAB_REDIS_URL holds no certificate. It must be a PEM file.")
    if isinstance(error, ResponseError):
        raise MissingService(f"{subject} refused the connection: {error}. Check the URL's user and database number.")
    scheme = "a port without TLS needs redis://" if uses_tls else "a port with TLS needs rediss://"
    return f"{subject} does not answer. Check the address and any firewall; {scheme}."
