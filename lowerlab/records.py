"""The file of records that a search resumes from and appends to."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from compiler.common.files import write_whole
from compiler.common.text import text_of
from compiler.job.tuning import read_records
from compiler.results.search import Tuning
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
        """Leaves the file as whole lines of UTF-8, so that more can be added. A killed search leaves half a line."""
        is_new = not self.path.exists()
        with self.path.open("ab+") as file:  # also finds out, before any trial, that it cannot be written
            file.seek(0)
            data = file.read()
        if is_new:
            self.path.unlink()  # a search that is refused leaves nothing behind
        *lines, last = text_of(data).split("\n")
        if "".join([*lines, last]).strip() and not any(map(_opens_a_record, [*lines, last])):
            raise NotRecords(f"'{self.path}' holds something other than tuning records. Name another file.")
        if last and (read_records(last)[0] or not _opens_a_record(last)):
            lines.append(last)
        text = "".join(f"{line}\n" for line in lines)
        if text.encode() != data:
            write_whole(self.path.resolve(), text.encode())
        return text


def _opens_a_record(line: str) -> bool:
    return bool(line) and (line.startswith(_OPENING) or _OPENING.startswith(line) or bool(read_records(line)[0]))
