"""How large a request may be, and how many large ones a web process takes at once."""

from __future__ import annotations

import threading
from collections import Counter

from flask import Flask, abort, current_app, g, request
from werkzeug.exceptions import ServiceUnavailable, TooManyRequests

from compiler.common.limits import source_size
from compiler.job.options import MAX_RECORDS_CHARACTERS
from compiler.stored.repro import largest_repro
from tasks.client import Settings
from web.server.clients import current_client
from web.server.rates import OFFLINE_FILES, is_upload

_KB, _MB = 2**10, 2**20
_INPUTS_MB = 32  # what a request may hold beside the largest model
_FORM_BYTES = 2**12  # around one file
_ESCAPING = 3  # a byte of text can take three on its way


class TooLarge(Exception):
    """The message is fit to show."""


class UploadCapacity:
    """Holds two of the largest requests, and no more than one's worth from any address."""

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._held: Counter[str] = Counter()
        self._lock = threading.Lock()

    def enter(self, client: str, size: int) -> None:
        with self._lock:
            if self._held[client] + size > self._largest:
                raise TooManyRequests(self._explain("Your address", self._largest), retry_after=2)
            if self._held.total() + size > 2 * self._largest:
                raise ServiceUnavailable(self._explain("The server", 2 * self._largest), retry_after=2)
            self._held[client] += size

    def leave(self, client: str, size: int) -> None:
        with self._lock:
            self._held -= Counter({client: size})

    def _explain(self, who: str, limit: int) -> str:
        return (
            f"{who} is at the limit of {limit // _MB:,} MB of uploads and offline files under way at once, "
            "which follows `LOWERLAB_MODEL_MB`. Try again in a moment."
        )


def limit_sizes(app: Flask, settings: Settings) -> None:
    largest = (settings.model_mb + _INPUTS_MB) * _MB
    text = min(largest, _ESCAPING * (3 * settings.source_kb * _KB + MAX_RECORDS_CHARACTERS))  # a schedule, kernels
    app.config.update(
        MAX_CONTENT_LENGTH=largest,
        MAX_FORM_MEMORY_SIZE=text,
        MAX_SOURCE_BYTES=settings.source_kb * _KB,
        MAX_MODEL_BYTES=settings.model_mb * _MB,
        MAX_LINK_BYTES=settings.link_mb * _MB,
    )
    room = UploadCapacity(largest)

    @app.before_request
    def make_room() -> None:
        most = largest if request.mimetype == "multipart/form-data" else text  # only files wait on disk
        if _is_repro_file():
            most = largest_repro(settings.link_mb) + _FORM_BYTES
        request.max_content_length = most
        if (request.content_length or 0) > most:
            abort(413)
        size = min(request.content_length or most, largest) if is_upload() else 0
        if request.endpoint in OFFLINE_FILES:
            size = max(size, largest // 2)  # one takes seconds, so an address gets two threads for them
        if size:
            room.enter(current_client(), size)
            g.room_taken, g.is_uploading = size, is_upload()

    @app.teardown_request
    def give_room_back(_: BaseException | None) -> None:
        if "room_taken" in g:
            room.leave(current_client(), g.pop("room_taken"))


def require_source(text: bytes, has_weights: bool) -> None:
    """Text that comes with weights is what lowerlab printed for a model, and the compiler judges that."""
    if not has_weights and (size := source_size(text)) > current_app.config["MAX_SOURCE_BYTES"]:
        raise TooLarge(f"The program is {-(-size // _KB):,} KB, over {_source_limit()}. Upload a model as a file.")


def require_file(size: int) -> None:
    """A file may be a model. If it is text, the compiler holds it to the limit on source."""
    if size > max(current_app.config["MAX_MODEL_BYTES"], current_app.config["MAX_SOURCE_BYTES"]):
        raise TooLarge(f"The file is {-(-size // _MB):,} MB, over {_model_limit()}.")


def explain_large_request() -> str:
    """For a request that was refused unread, or cut off."""
    if _is_repro_file():
        limit = f"{current_app.config['MAX_LINK_BYTES'] // _MB:,} MB"
        return f"The repro file is over the limit of {limit} for one link (LOWERLAB_LINK_MB)."
    largest, text = (current_app.config[name] for name in ("MAX_CONTENT_LENGTH", "MAX_FORM_MEMORY_SIZE"))
    if (request.content_length or 0) > largest:
        return (
            f"The request is over the size limit of {largest // _MB:,} MB: {_model_limit()} and {_INPUTS_MB} MB more. "
            "Inputs that you leave out are drawn from the seed."
        )
    return (
        f"The request is over the size limit of {text // _MB:,} MB for its text, or {largest // _MB:,} MB with its "
        f"files. Keep the program within {_source_limit()}, and a file within {_model_limit()}."
    )


def _is_repro_file() -> bool:
    """It holds the outputs too, and in format 1 the weights twice, so it may be far larger than a job's request."""
    return request.endpoint == "links.make_link" and request.mimetype == "multipart/form-data"


def _source_limit() -> str:
    return f"the source size limit of {current_app.config['MAX_SOURCE_BYTES'] // _KB:,} KB (`LOWERLAB_SOURCE_KB`)"


def _model_limit() -> str:
    return f"the model size limit of {current_app.config['MAX_MODEL_BYTES'] // _MB:,} MB (`LOWERLAB_MODEL_MB`)"
