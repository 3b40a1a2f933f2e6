"""A link as one file, which `lowerlab run` and any playground can open."""

from __future__ import annotations

import io
import zipfile
import zlib

from compiler.job.link import Link, UnreadableLink
from compiler.job.soundness import check_soundness

MANIFEST = "lowerlab-link.json"
MAX_UNPACKED_BYTES = 512 * 2**20  # the largest model, its weights again, and the inputs and outputs
MAX_MANIFEST_BYTES = 2 * 2**20  # it is read for each request
MAX_JSON_VALUES = 10_000_000  # in one part. Parsed, each takes far more memory than its few characters

_MOST_ENTRIES = 100_000  # those of the archives inside it may show through
_PARTS = "parts/"
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, OverflowError, RuntimeError, ValueError)


def is_repro(data: bytes) -> bool:
    """The manifest comes first, so even a file that was cut short is known for what it is."""
    return data.startswith(b"PK\x03\x04") and data.startswith(MANIFEST.encode(), 30)


def pack_repro(link: Link) -> bytes:
    """The same link always gives the same entries, with no dates."""
    entries = {MANIFEST: link.manifest_json} | {_PARTS + digest: data for digest, data in link.parts().items()}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return file.getvalue()


def unpack_repro(data: bytes) -> Link:
    """The file is a stranger's. Every part is read and checked now, so a link that is returned is fit to show."""
    try:
        entries = _unzip(data)
        manifest_json = entries[MANIFEST]
    except _ZIP_FAULTS as error:
        raise UnreadableLink("This is not a whole repro file. Download it again from its link.") from error
    _limit("manifest", len(manifest_json), MAX_MANIFEST_BYTES)
    link = Link(manifest_json, lambda digest: entries.get(_PARTS + digest))
    for name in ("options", "report", "trace"):
        if sum(map((link.part(name) or b"").count, b",[{")) > MAX_JSON_VALUES:
            raise UnreadableLink(f"This repro file's `{name}` is over the limit of {MAX_JSON_VALUES:,} values.")
    _ = link.parts(), link.submission()
    check_soundness(link)
    return link


def _unzip(data: bytes) -> dict[str, bytes]:
    if data.count(b"PK\x01\x02") > _MOST_ENTRIES:  # zipfile would make an object of each before we could count them
        raise zipfile.BadZipFile("a link has a few parts")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        _limit("content", sum(entry.file_size for entry in entries), MAX_UNPACKED_BYTES)
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise zipfile.BadZipFile("only these two can be unpacked a bounded piece at a time")
        return {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}


def _limit(subject: str, size: int, most: int) -> None:
    if size > most:
        raise UnreadableLink(f"This repro file's {subject} unpacks to over the limit of {most >> 20} MB.")
