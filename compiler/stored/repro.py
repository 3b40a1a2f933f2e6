"""A link as one file, which `lowerlab run` and any playground can open."""

from __future__ import annotations

import io
import zipfile
from typing import IO

from compiler.common.contents import Contents, as_stream
from compiler.stored.link import Link, UnreadableLink
from compiler.stored.soundness import check_soundness
from compiler.stored.unzip import ZIP_FAULTS, UnknownCompression, open_zip, read_entry

MANIFEST = "lowerlab-link.json"
USUAL_LINK_MB = 512  # the largest model, with room for its inputs and outputs
MAX_MANIFEST_BYTES = 2 * 2**20  # it is read for each request
MAX_JSON_VALUES = 10_000_000  # in one part, or more if links may be larger. Parsed, each takes far more memory

_LONGEST_DIRECTORY = 2**20  # a zip ends in the list of its entries
_PARTS = "parts/"


def is_repro(data: Contents) -> bool:
    """We put the manifest first, so even a file that was cut short is known. Zipped again, it may be anywhere."""
    if not data.startswith(b"PK\x03\x04"):
        return False
    if data.startswith(MANIFEST.encode(), 30):
        return True
    try:
        return MANIFEST.encode() in data[-_LONGEST_DIRECTORY:] and bool(_folders_of_links(open_zip(as_stream(data))))
    except ZIP_FAULTS:
        return False


def pack_repro(link: Link) -> bytes:
    """The same link always gives the same entries, with no dates."""
    entries = {MANIFEST: link.manifest_json} | {_PARTS + digest: data for digest, data in link.parts().items()}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return file.getvalue()


def largest_repro(link_mb: int) -> int:
    """In bytes, for a link of that size. What does not compress grows a little in a zip."""
    return (link_mb << 20) * 1001 // 1000 + 2**16


def unpack_repro(data: Contents | IO[bytes], link_mb: int = USUAL_LINK_MB) -> Link:
    """The file is a stranger's. Every part is read and checked now, so a link that is returned is fit to show."""
    link_mb = max(link_mb, USUAL_LINK_MB)  # a lower limit is for a store to enforce
    try:
        entries = _unzip(as_stream(data) if isinstance(data, Contents) else data, link_mb)
        manifest_json = entries[MANIFEST]
    except UnknownCompression as error:
        raise UnreadableLink(str(error)) from error
    except ZIP_FAULTS as error:
        raise UnreadableLink("This is not a whole repro file. Download it again from its link.") from error
    if len(manifest_json) > MAX_MANIFEST_BYTES:
        raise UnreadableLink(f"This repro file's manifest unpacks to over the limit of {MAX_MANIFEST_BYTES >> 20} MB.")
    link = Link(manifest_json, lambda digest: entries.get(_PARTS + digest))
    check_repro(link, link_mb)
    return link


def check_repro(link: Link, link_mb: int) -> None:
    """Raises UnreadableLink unless this link's file can be opened."""
    _limit_size(sum(map(len, [link.manifest_json, *link.parts().values()])), link_mb)
    most = MAX_JSON_VALUES * max(link_mb, USUAL_LINK_MB) // USUAL_LINK_MB
    for name in ("options", "report", "trace"):
        if sum(map((link.part(name) or b"").count, b",[{")) > most:
            raise UnreadableLink(f"This repro file's `{name}` is over the limit of {most:,} values (LOWERLAB_LINK_MB).")
    link.submission()
    link.weights()
    check_soundness(link)


def _unzip(file: IO[bytes], link_mb: int) -> dict[str, bytes]:
    """By path within the manifest's folder. Whatever else an archiver or a person has added is not unpacked."""
    with open_zip(file) as archive:
        _limit_size(sum(entry.file_size for entry in archive.infolist()), link_mb)
        folders = _folders_of_links(archive)
        if len(folders) > 1:
            raise UnreadableLink(f"This zip holds {len(folders):,} links. Zip the folder of one of them.")
        if not folders:
            raise UnreadableLink(f"This zip is not a repro file, since it has no `{MANIFEST}`.")
        (folder,) = folders
        own = {
            path.removeprefix(folder): entry
            for entry in archive.infolist()
            if (path := _path_of(entry)).startswith((folder + MANIFEST, folder + _PARTS))
        }
        return {path: read_entry(archive, entry) for path, entry in own.items()}


def _folders_of_links(archive: zipfile.ZipFile) -> set[str]:
    paths = map(_path_of, archive.infolist())
    return {path.removesuffix(MANIFEST) for path in paths if path.rpartition("/")[2] == MANIFEST}


def _path_of(entry: zipfile.ZipInfo) -> str:
    return entry.filename.replace("\\", "/")  # as some archivers on Windows write it


def _limit_size(size: int, link_mb: int) -> None:
    if size > link_mb << 20:
        raise UnreadableLink(f"This repro file unpacks to over the limit of {link_mb:,} MB (LOWERLAB_LINK_MB).")
