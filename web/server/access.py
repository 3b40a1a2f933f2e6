"""A private playground asks for its one token: scripts in a header, and browsers once, in a form.

The form is shown at the address that was asked for and posts to the same, so there is no "next" for anyone to forge.
"""

from __future__ import annotations

import hashlib
import hmac
from urllib.parse import quote

from flask import Flask, after_this_request, redirect, render_template, request
from flask.typing import ResponseReturnValue
from itsdangerous import TimestampSigner
from werkzeug import Response
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from web.server.embed_keys import has_embed_key, issue_embed_keys
from web.server.rates import EXEMPT, rates

COOKIE = "lowerlab-access"
_COOKIE_SECONDS = 30 * 24 * 3600
_LARGEST_FORM_BYTES = 4096
_CHALLENGE = WWWAuthenticate("bearer", {"realm": "lowerlab"})
_FOR_SCRIPTS = "Send it as `Authorization: Bearer TOKEN`. The `lowerlab` command takes it from `LOWERLAB_TOKEN`."


def require_token(app: Flask, token: str) -> None:
    # The cookie is a date signed with the token. It does not hold the token, and a new token voids it.
    signer = TimestampSigner(token, salt=COOKIE, digest_method=hashlib.sha256)
    issue_embed_keys(app, token)
    app.config["IS_PRIVATE"] = True

    def is_token(guess: str) -> bool:
        given, own = (hashlib.sha256(text.encode(errors="replace")).digest() for text in (guess.strip(), token))
        return _counted(hmac.compare_digest(given, own))

    @app.before_request
    def ask_for_token() -> ResponseReturnValue | None:
        if request.endpoint in EXEMPT or has_embed_key():
            return None
        if (guess := _typed_token()) is not None:
            return _sign_in(signer.sign("in").decode()) if is_token(guess) else _ask(was_wrong=True)
        if request.authorization and request.authorization.type == "bearer":
            return None if is_token(request.headers["Authorization"].partition(" ")[2]) else _ask(was_wrong=True)
        if cookie := request.cookies.get(COOKIE):
            if _counted(signer.validate(cookie, max_age=_COOKIE_SECONDS)):
                return None
            after_this_request(_forget_cookie)  # or every poll of an open page would count as a guess
        return _ask(was_wrong=False)


def _counted(is_right: bool) -> bool:
    """An address that has guessed too often is refused even when it is right, or it could simply go on."""
    rates().check("guesses_per_minute")
    if not is_right:
        rates().take("guesses_per_minute")
    return is_right


def _typed_token() -> str | None:
    is_form = request.method == "POST" and request.mimetype == "application/x-www-form-urlencoded"
    return request.form.get("token") if is_form and 0 < (request.content_length or 0) < _LARGEST_FORM_BYTES else None


def _sign_in(cookie: str) -> Response:
    query = quote(request.query_string, safe="=&%+")
    response = redirect(f"/{quote(request.path.lstrip('/'))}{'?' if query else ''}{query}", 303)
    response.set_cookie(COOKIE, cookie, _COOKIE_SECONDS, secure=request.is_secure, httponly=True, samesite="Lax")
    return response


def _forget_cookie(response: Response) -> Response:
    response.delete_cookie(COOKIE)
    return response


def _ask(was_wrong: bool) -> ResponseReturnValue:
    if "HX-Request" in request.headers:
        raise Unauthorized("You are signed out. Your text is safe: reload the page to sign in.", None, _CHALLENGE)
    if request.path.startswith(("/api", "/metrics")):
        reason = "That is not this playground's access token." if was_wrong else "This playground needs its token."
        raise Unauthorized(f"{reason} {_FOR_SCRIPTS}", None, _CHALLENGE)
    return render_template("sign_in.html", was_wrong=was_wrong), 401, {"WWW-Authenticate": str(_CHALLENGE)}
