"""Keeps other sites from using a visitor's browser against the playground.

Any page on the web can make a browser post to 127.0.0.1. The browser names that page in `Origin`, so we refuse
it. A site can also point its own name at 127.0.0.1 (DNS rebinding), and then it is the origin; but its name is in
`Host`, so we refuse that too. Scripts send no `Origin` and are let in: they can open a socket anyway.
"""

from __future__ import annotations

import ipaddress
import secrets
from collections.abc import Sequence
from urllib.parse import urlsplit

from flask import Flask, Response, abort, g, request

READING_METHODS = {"GET", "HEAD", "OPTIONS"}

# CodeMirror writes its layout into a <style> element, which the nonce admits. Its underlines are data: images.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; font-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def protect(app: Flask, allowed_hosts: Sequence[str]) -> None:
    allowed = {host_name(host) for host in allowed_hosts} - {""}

    @app.before_request
    def refuse_other_sites() -> None:
        name = host_name(request.host)
        if name not in allowed and not is_loopback(name):
            abort(403, f"This playground does not answer to the host name `{name}`. Use the address it was started on.")
        if request.method not in READING_METHODS and _sent_by_another_site():
            abort(403, "Another site's page may not start or cancel jobs here.")

    app.after_request(_add_headers)
    app.add_template_global(style_nonce)


def host_name(host: str) -> str:
    """The name in `example.org:8000`, `[::1]:8000` or `::1`; empty if there is none."""
    is_bare_ipv6 = host.count(":") > 1 and "[" not in host
    try:
        return urlsplit(f"//[{host}]" if is_bare_ipv6 else f"//{host}").hostname or ""
    except ValueError:
        return ""


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def style_nonce() -> str:
    nonce: str = g.setdefault("style_nonce", secrets.token_urlsafe(16))
    return nonce


def _sent_by_another_site() -> bool:
    if request.origin is None:
        return request.headers.get("Sec-Fetch-Site") in {"cross-site", "same-site"}
    # Either scheme will do, since a proxy may have ended TLS before the request reached us.
    return request.origin.lower() not in {f"{scheme}://{request.host.lower()}" for scheme in ("http", "https")}


def _add_headers(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY.format(nonce=style_nonce())
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers.setdefault("Cache-Control", "no-store")  # static files bring their own
    return response
