"""Turns every refusal into one sentence, in the form that its reader expects."""

from __future__ import annotations

from flask import Flask, Response, jsonify, render_template
from htmx_flask import request
from werkzeug import exceptions

from compiler.stored.link import UnreadableLink
from tasks.client import QueueFull, ServiceUnavailable, UnknownJob
from web.link_store.store import LinkTooLarge, StoreUnavailable, UnknownLink
from web.server.sizes import TooLarge, explain_large_request

EXPIRED = "There is no such job. Results are kept only for a while: run the program again."
NO_LINK = "There is no such link. Check that all of it was copied. It may also have been deleted."


def explain_errors(app: Flask) -> None:
    app.register_error_handler(exceptions.HTTPException, _render)
    app.register_error_handler(exceptions.RequestEntityTooLarge, _too_large)
    app.register_error_handler(TooLarge, lambda error: _render(exceptions.RequestEntityTooLarge(str(error))))
    app.register_error_handler(UnknownJob, lambda _: _render(exceptions.NotFound(EXPIRED)))
    app.register_error_handler(ServiceUnavailable, _unavailable)
    app.register_error_handler(QueueFull, _queue_full)
    app.register_error_handler(UnknownLink, lambda _: _render(exceptions.NotFound(NO_LINK)))
    app.register_error_handler(UnreadableLink, lambda error: _render(exceptions.UnprocessableEntity(str(error))))
    app.register_error_handler(LinkTooLarge, lambda error: _render(exceptions.RequestEntityTooLarge(str(error))))
    app.register_error_handler(StoreUnavailable, _unavailable)


def _too_large(_: Exception) -> Response:
    return _render(exceptions.RequestEntityTooLarge(explain_large_request()))


def _unavailable(error: Exception) -> Response:
    return _render(exceptions.ServiceUnavailable(str(error), retry_after=5))


def _queue_full(error: QueueFull) -> Response:
    refusal = exceptions.TooManyRequests if error.is_own_doing else exceptions.ServiceUnavailable
    return _render(refusal(str(error), retry_after=5))


def _render(error: exceptions.HTTPException) -> Response:
    if request.path.startswith("/api"):
        response = jsonify(error=error.description)
    elif request.htmx:
        response = Response(error.description, mimetype="text/plain")  # the page shows it as a notice
    else:
        response = Response(render_template("error.html", error=error))
    response.status_code = error.code or 500
    response.headers.extend((name, value) for name, value in error.get_headers() if name != "Content-Type")
    return response
