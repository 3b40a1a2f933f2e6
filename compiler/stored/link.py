"""A finished job, frozen: what was handed in, and everything that came back. docs/reference/links.md has the format."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib.metadata import version
from typing import Annotated, Literal, TypeVar

from pydantic import ConfigDict, Field, ValidationError

from compiler.common.record import Record
from compiler.common.text import text_unless_binary
from compiler.job.machine import Peaks
from compiler.job.options import Options
from compiler.job.submission import MAX_NAME_CHARACTERS, Submission
from compiler.results.report import Report
from compiler.results.trace import Trace
from compiler.stored.borrowed import borrowing, lender_of, restored
from compiler.stored.migration import migrated

FORMAT = 2
ID_PATTERN = "[a-z2-7]{16}"  # 80 bits, since knowing an id is the only permission to read its link
DIGEST_PATTERN = "[0-9a-f]{64}"
MAX_NOTES, MAX_TITLE_CHARACTERS, MAX_NOTE_CHARACTERS = 40, 120, 4000

PartName = Literal[
    "program", "options", "inputs", "constants", "weights", "borrowed_weights", "trace", "report", "outputs"
]
_Count = Annotated[int, Field(ge=0, lt=2**31)]
Parsed = TypeVar("Parsed")


class UnreadableLink(Exception):
    """It is damaged, or of a later format. The message is fit to show."""


class PageView(Record):
    """What the sender was looking at."""

    tab: str = Field(default="passes", max_length=40)
    stage: str | None = Field(default=None, max_length=100)  # a pass's key in the page's list
    step: _Count = 0  # of that pass's schedule, counted from 1
    lines: tuple[_Count, _Count] | None = None  # the first and last that were selected in the program
    follow: _Count | Annotated[str, Field(max_length=500)] | None = None  # a line of the program, or a model's node
    # Of the diff. The usual one is not written, so that a view from before this field keeps its link's id.
    layout: Literal["unified", "split", "whole"] = Field(default="unified", exclude_if=lambda name: name == "unified")
    result: _Count = Field(default=0, lt=100, exclude_if=lambda number: not number)  # of a script's; 0 is the last


class Note(Record):
    """One step of a guided link: what its sender has to say about one view."""

    model_config = ConfigDict(extra="forbid")

    title: str = Field(default="", max_length=MAX_TITLE_CHARACTERS)
    text: str = Field(default="", max_length=MAX_NOTE_CHARACTERS)  # Markdown
    view: PageView = PageView()


Notes = Annotated[list[Note], Field(max_length=MAX_NOTES)]


class Manifest(Record):
    format: Literal[1, 2] = 1  # 2 only if it has `borrowed_weights`, so that an earlier lowerlab opens all others
    version: str  # of the lowerlab that shared the job
    view: PageView
    notes: Notes = []
    name: str = Field(default="", max_length=MAX_NAME_CHARACTERS)  # of a model's file
    parts: dict[PartName, Annotated[str, Field(pattern=f"^{DIGEST_PATTERN}$")]]
    peaks: Peaks | None = None  # for the roofline. A worker goes on improving them, so they are no part of the id

    def as_json(self) -> bytes:
        """Empty notes and an empty name are left out, so that the id is the one that a lowerlab without them gives."""
        return self.model_dump_json(exclude={each for each in ("notes", "name") if not getattr(self, each)}).encode()


class Link:
    """A manifest, and a way to fetch the parts that it names by their digests."""

    def __init__(self, manifest_json: bytes, fetch: Callable[[str], bytes | None]) -> None:
        self.manifest_json, self._fetch = manifest_json, fetch
        fields = _read_fields(manifest_json)
        try:
            self.manifest = Manifest.model_validate_json(manifest_json)
        except ValidationError as error:
            raise _damaged("manifest") from error
        # The stored fields decide the id, so a field that a later lowerlab adds cannot change an old link's.
        identity = json.dumps({name: value for name, value in fields.items() if name != "peaks"}, sort_keys=True)
        self.id = base64.b32encode(hashlib.sha256(identity.encode()).digest()[:10]).decode().lower()

    def part(self, name: PartName) -> bytes | None:
        return self._required(name) if name in self.manifest.parts else None

    def parts(self) -> dict[str, bytes]:
        """All of them, by digest."""
        return {digest: self._required(name) for name, digest in self.manifest.parts.items()}

    @property
    def weights_digest(self) -> str | None:
        """By which a submission can ask for `weights`."""
        return self.manifest.parts.get("borrowed_weights") or self.manifest.parts.get("weights")

    def weights(self) -> bytes | None:
        """The .npz archive that the job's Relax text needs."""
        if (stored := self.part("borrowed_weights")) is None:
            return self.part("weights")
        archive = restored(stored, {self.manifest.parts.get("program"): self._required("program")}.get)
        if lender_of(archive):
            raise _damaged("borrowed_weights")
        return archive

    @cached_property
    def options(self) -> Options:
        return self._parsed("options", Options.model_validate_json)

    @cached_property
    def report(self) -> Report:
        return self._parsed("report", Report.model_validate_json)

    @cached_property
    def trace(self) -> Trace | None:
        if "trace" not in self.manifest.parts:
            return None
        return migrated(self._parsed("trace", Trace.model_validate_json), self.report.sources)

    @property
    def notes(self) -> list[Note]:
        return self.manifest.notes

    @property
    def options_to_repeat(self) -> Options:
        """Those of a plain run of the same kernels. A search is not made again, and a script is not executed."""
        records = self.report.tuning.records if self.report.tuning else self.options.records
        return self.options.replace(
            records=records, trials=0, shrink=0, export=False, keep_constants=None, script=False
        )

    def submission(self) -> Submission:
        """With `options_to_repeat`."""
        inputs, constants = self.part("inputs"), self.part("constants")
        return Submission(self._required("program"), self.options_to_repeat, inputs, constants, self.manifest.name)

    def seen_as(self, view: PageView, notes: list[Note] | None = None) -> Link:
        """With no `notes` it keeps its own."""
        manifest = self.manifest.replace(view=view, notes=self.notes if notes is None else notes)
        return Link(manifest.as_json(), self._fetch)

    def _required(self, name: PartName) -> bytes:
        digest = self.manifest.parts.get(name)
        data = self._fetch(digest) if digest else None
        if data is None or digest_of(data) != digest:
            raise _damaged(name)
        return data

    def _parsed(self, name: PartName, parse: Callable[[bytes], Parsed]) -> Parsed:
        try:
            return parse(self._required(name))
        except ValidationError as error:
            raise _damaged(name) from error


def freeze(
    submission: Submission,
    report: Report,
    trace: Trace | None,
    *,
    outputs: bytes | None,
    weights: bytes | None,
    peaks: Peaks | None,
    view: PageView,
) -> Link:
    """`weights` are those that the text of an imported model needs."""
    program = bytes(submission.program)
    weights = weights and borrowing(weights, program)
    is_borrowed = bool(weights and lender_of(weights))
    contents: Mapping[PartName, bytes | None] = {
        "program": program,
        "options": submission.options.model_dump_json().encode(),
        "inputs": submission.inputs,
        "constants": submission.constants,
        "borrowed_weights" if is_borrowed else "weights": weights,
        "trace": trace.model_dump_json().encode() if trace else None,
        "report": report.replace(cached=False).model_dump_json().encode(),
        "outputs": outputs,
    }
    digests = {name: digest_of(data) for name, data in contents.items() if data is not None}
    file_name = submission.name if text_unless_binary(submission.program) is None else ""  # a text speaks for itself
    manifest = Manifest(
        format=2 if is_borrowed else 1,
        version=version("lowerlab"),
        view=view,
        name=file_name,
        parts=digests,
        peaks=peaks,
    )
    return Link(manifest.as_json(), {digest: contents[name] for name, digest in digests.items()}.get)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _read_fields(manifest_json: bytes) -> dict[str, object]:
    try:
        fields = json.loads(manifest_json)
    except (ValueError, RecursionError) as error:
        raise _damaged("manifest") from error
    if not isinstance(fields, dict) or not isinstance(fields.get("format"), int):
        raise _damaged("manifest")
    if fields["format"] > FORMAT:
        raise UnreadableLink(
            f"This link has format {fields['format']}, and this lowerlab reads up to {FORMAT}. Use a newer one."
        )
    return fields


def _damaged(part: str) -> UnreadableLink:
    return UnreadableLink(
        f"This link is damaged: its `{part}` is missing or altered. Ask its sender to share it again."
    )
