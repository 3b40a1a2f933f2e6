"""A link as one file, which `lowerlab run` and any playground can open."""

from __future__ import annotations

import io
import zipfile
import zlib

from compiler.job.link import Link, UnreadableLink

MANIFEST = "lowerlab-link.json"
MAX_UNPACKED_BYTES = 512 * 2**20  # the largest model, its weights again, and the inputs and outputs

_PARTS = "parts/"
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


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
    """Every part is read and checked now, so a link that is returned is whole."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise UnreadableLink(f"This repro file unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MB.")
            if any(
                entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in archive.infolist()
            ):
                raise zipfile.BadZipFile("only these two can be unpacked a bounded piece at a time")
            entries = {entry.filename: archive.open(entry).read(entry.file_size) for entry in archive.infolist()}
        manifest_json = entries[MANIFEST]
    except _ZIP_FAULTS as error:
        raise UnreadableLink("This is not a whole repro file. Download it again from its link.") from error
    link = Link(manifest_json, lambda digest: entries.get(_PARTS + digest))
    _ = link.parts(), link.submission(), link.trace
    return link
