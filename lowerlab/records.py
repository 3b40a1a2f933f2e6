"""The file of records that a search resumes from and appends to."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from compiler.job.search import Tuning
from compiler.job.tuning import read_records
from tasks.steps import Observer

_OPENING = '{"format":'


class NotRecords(ValueError):
    """The file holds something else, which appending would spoil."""


class RecordsFile(Observer):
    """Follows a search, and has each record on disk before the next trial begins."""

    def __init__(self, path: Path, onlooker: Observer | None = None) -> None:
        self.path, self.onlooker = path, onlooker or Observer()
        self.last: Tuning | None = None
        self.text = self._mended()  # what to resume from
        self._written = len(self.text)

    def step(self, phrase: str) -> None:
        self.onlooker.step(phrase)

    def tuned(self, summary: Callable[[], Tuning | None]) -> None:
        if tuning := summary():
            if new := tuning.records[self._written :]:
                with self.path.open("ab") as file:
                    file.write(new.encode())
                    file.flush()
                    os.fsync(file.fileno())
                self._written += len(new)
            self.last = tuning
            self.onlooker.tuned(lambda: tuning)

    def _mended(self) -> str:
        """A search that was killed in a write leaves half a line, which the next record must not be joined to."""
        is_new = not self.path.exists()
        with self.path.open("ab+") as file:  # also finds out, before any trial, that it cannot be written
            file.seek(0)
            data = file.read()
            lines = data.decode("utf-8-sig", errors="replace").split("\n")  # what is appended will be UTF-8
            if "".join(lines).strip() and not any(map(_opens_a_record, lines)):
                raise NotRecords(f"'{self.path}' holds something other than tuning records. Name another file.")
            if _opens_a_record(lines[-1]) and not read_records(lines[-1])[0]:
                file.truncate(data.rfind(b"\n") + 1)
                lines[-1] = ""
            elif lines[-1]:
                file.write(b"\n")
                lines.append("")
        if is_new:
            self.path.unlink()  # a search that is refused leaves nothing behind
        return "\n".join(lines)


def _opens_a_record(line: str) -> bool:
    return bool(line) and (line.startswith(_OPENING) or _OPENING.startswith(line) or bool(read_records(line)[0]))
