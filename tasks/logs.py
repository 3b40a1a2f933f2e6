"""How every process of the service writes its log: a line to standard error for each record, as text or JSON."""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from urllib.parse import unquote

from tasks.settings import SettingsError

notices = logging.getLogger("lowerlab.notices")  # has a handler only where LOWERLAB_LOG asks for a log

_OUR_PACKAGES = ("lowerlab", "tasks", "web")  # libraries log only warnings: below that, some print credentials
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_SECRET_NAME = re.compile("TOKEN|SECRET|PASSWORD")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)([^\s/]+)@")
_SHORTEST_SECRET = 6  # hiding a shorter one wherever it occurs would garble the log, and so give it away


def set_up_logging(environment: Mapping[str, str] = os.environ) -> None:
    """Without LOWERLAB_LOG, only warnings and errors are written."""
    style = _choice(environment, "LOWERLAB_LOG", ("text", "json"))
    level = _choice(environment, "LOWERLAB_LOG_LEVEL", ("debug", "info", "warning", "error"))
    threshold = logging.getLevelNamesMapping()[(level or ("info" if style else "warning")).upper()]
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(as_json=style == "json", secrets=secrets_in(environment)))
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.captureWarnings(True)
    for package in _OUR_PACKAGES:
        logging.getLogger(package).setLevel(threshold)
    notices.handlers, notices.propagate = [handler] if style else [], False
    notices.setLevel(logging.INFO)


def secrets_in(environment: Mapping[str, str]) -> list[str]:
    """Longest first, since one may contain another."""
    found = {value for name, value in environment.items() if _SECRET_NAME.search(name)}
    for value in environment.values():
        if match := _URL_PASSWORD.search(value):
            found |= {match[2], unquote(match[2])}
    return sorted((secret for secret in found if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True)


class LineFormatter(logging.Formatter):
    """Writes a record's `extra` fields too. Users' text in a message or a field cannot start a line of its own."""

    def __init__(self, as_json: bool, secrets: Sequence[str]) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), self._hidden(record.getMessage())
        extras = {name: self._plain(value) for name, value in vars(record).items() if name not in _NOT_EXTRA}
        trace = self._hidden(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._as_json:
            fields = {"time": time, "level": level, "logger": record.name, "pid": record.process, "message": message}
            return json.dumps(extras | fields | ({"traceback": trace} if trace else {}))
        message = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in message)
        pairs = (f"{name}={json.dumps(value)}" for name, value in extras.items())
        return "\n    ".join([" ".join([time, level, f"{record.name}:", message, *pairs]), *trace.splitlines()])

    def _plain(self, value: object) -> object:
        return value if value is None or isinstance(value, int | float) else self._hidden(str(value))

    def _hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return _URL_PASSWORD.sub(r"\1***@", text)


def _choice(environment: Mapping[str, str], name: str, choices: Sequence[str]) -> str:
    given = environment.get(name, "").strip()
    if given and given.lower() not in choices:
        raise SettingsError(f"{name} is {given!r}, but must be {', '.join(choices[:-1])} or {choices[-1]}.")
    return given.lower()
