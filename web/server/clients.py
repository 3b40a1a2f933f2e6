"""Who is asking. Nobody has an account, so a client is an address, and a whole class may be one."""

from __future__ import annotations

import ipaddress

from flask import Flask, g, has_request_context, request
from werkzeug.middleware.proxy_fix import ProxyFix


def trust_proxies(app: Flask, count: int) -> None:
    """Each proxy appends to `X-Forwarded-For`. Whatever stands before the last `count` entries, the client wrote."""
    if count:
        app.wsgi_app = ProxyFix(app.wsgi_app, x_for=count, x_proto=1)  # type: ignore[method-assign]


def current_client() -> str:
    return client_at(request.remote_addr or "") if has_request_context() else ""


def note_job(job_id: str) -> None:
    """Names the job that this request started, for its record in the log."""
    if has_request_context():
        g.job_id = job_id


def client_at(address: str) -> str:
    """An IPv6 host can use any address of its /64, so all of those are one client."""
    host = address.partition(":")[0] if address.count(":") == 1 else address  # some proxies add the port
    try:
        parsed = ipaddress.ip_address(host.removeprefix("[").partition("]")[0])
    except ValueError:
        return "unknown"
    if parsed.version == 4:
        return str(parsed)
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
