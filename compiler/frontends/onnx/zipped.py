"""A model and the files beside it travel as one zip. These are the rules for the paths in it."""

from __future__ import annotations

import posixpath
import unicodedata
import zipfile
from pathlib import PureWindowsPath

from compiler.common.contents import Contents, as_stream
from compiler.stored.unzip import ZIP_FAULTS, open_zip

SUFFIX = ".onnx"

_NAMES_ARE_UTF8 = 0x800


def path_inside(location: str) -> str | None:
    """One spelling for a path, whichever system wrote it. None if it does not stay inside the folder it starts in."""
    path = posixpath.normpath(location.replace("\\", "/"))
    leaves = PureWindowsPath(path).anchor or path.split("/")[0] == ".." or "\0" in path
    return None if leaves else path


def comparable(path: str) -> str:
    """macOS stores an accented letter as two characters."""
    return unicodedata.normalize("NFC", path.replace("\\", "/"))


def entries_by_path(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """A name that is not marked as UTF-8 is in DOS's code page if Windows wrote it, and in UTF-8 if macOS did."""
    entries = {}
    for entry in archive.infolist():
        if not entry.flag_bits & _NAMES_ARE_UTF8:
            entries[comparable(entry.filename.encode("cp437").decode(errors="replace"))] = entry
        entries[comparable(entry.filename)] = entry
    return entries


def is_model_name(path: str) -> bool:
    """macOS keeps a file's attributes in another, whose name starts with `._`."""
    return path.lower().endswith(SUFFIX) and not posixpath.basename(comparable(path)).startswith("._")


def is_zipped_onnx(data: Contents) -> bool:
    """One that was cut short has lost its list of entries, but may still start with the model."""
    if not data.startswith(b"PK\x03\x04"):
        return False
    try:
        return any(map(is_model_name, open_zip(as_stream(data)).namelist()))
    except ZIP_FAULTS:
        return SUFFIX.encode() in data[30 : 30 + int.from_bytes(data[26:28], "little")]
