"""Scripts, styles and fonts. A class asks for thousands at once, so they are served before Flask is reached."""

from __future__ import annotations

from wsgiref.headers import Headers

from flask import Flask
from whitenoise import WhiteNoise


def serve_static_files(app: Flask) -> None:
    """They are public, and the same on every server. The list is made at start, so restart after editing one."""
    app.wsgi_app = WhiteNoise(  # type: ignore[method-assign]
        app.wsgi_app, app.static_folder, app.static_url_path, max_age=None, add_headers_function=_add_headers
    )


def _add_headers(headers: Headers, path: str, url: str) -> None:
    headers["Cache-Control"] = "no-cache"  # kept, but checked at each use: an upgrade must not mix old and new scripts
    headers["Content-Security-Policy"] = "default-src 'none'; frame-ancestors 'none'"
    headers["Referrer-Policy"] = "same-origin"
    headers["X-Content-Type-Options"] = "nosniff"
