"""Keeps a model's weights once. Their archive is stored without the arrays that the model's file has already.

Only bytes are compared, so the archive comes back the same whatever a later importer would make of the model. What is
stored is a mark, the digest of the model's file, a line of JSON that lists the gaps, and the rest of the archive.
"""

from __future__ import annotations

import hashlib
import io
import json
import struct
import zipfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pydantic import NonNegativeInt, TypeAdapter

from compiler.stored.unzip import ZIP_FAULTS, open_zip, read_entry, start_of

_MARK = b"lowerlab borrows from "
HEAD_BYTES = len(_MARK) + 64

_SMALLEST_ARRAY, _SMALLEST_SAVING = 2**10, 2**16
_MOST_GROWTH = 2  # of a model's file as it is stored, by unpacking or by being borrowed from. It is part of the format
_MOST_SCANS = 48  # of the whole file, in search of arrays that are out of order or not in it


class Gap(NamedTuple):
    own: NonNegativeInt  # how many of the archive's own bytes come before it, since the last gap
    offset: NonNegativeInt  # in the model's file
    length: NonNegativeInt


def borrowing(archive: bytes, program: bytes) -> bytes:
    """The .npz archive itself, if the program has next to nothing of it."""
    gaps, own, position = [], [], 0
    for start, offset, length in sorted(_shared(archive, _unpacked(program), _MOST_GROWTH * len(program))):
        if start < position:  # entries of a stranger's archive may overlap
            continue
        gaps.append(Gap(start - position, offset, length))
        own.append(archive[position:start])
        position = start + length
    if sum(gap.length for gap in gaps) < _SMALLEST_SAVING:
        return archive
    head = f"{hashlib.sha256(program).hexdigest()}{json.dumps(gaps)}\n".encode()
    return b"".join([_MARK, head, *own, archive[position:]])


def lender_of(stored: bytes) -> str | None:
    """The digest of the file that it borrows from. Its first `HEAD_BYTES` are enough to tell."""
    digest = stored[len(_MARK) : HEAD_BYTES]
    return digest.decode() if stored.startswith(_MARK) and digest.isalnum() and len(digest) == 64 else None


def restored(stored: bytes, fetch: Callable[[str], bytes | None]) -> bytes:
    """The archive that `borrowing` was given. Anything that cannot be restored is returned as it is."""
    if not (lender := lender_of(stored)) or (program := fetch(lender)) is None:
        return stored
    line, _, own = stored[HEAD_BYTES:].partition(b"\n")
    source, rest, pieces = memoryview(_unpacked(program)), memoryview(own), []
    if line.count(b"[") > 1 + _MOST_GROWTH * len(program) // _SMALLEST_ARRAY:
        return stored
    try:
        gaps = TypeAdapter(list[Gap]).validate_json(line)
    except ValueError:
        return stored
    is_inside = all(gap.offset + gap.length <= len(source) for gap in gaps) and sum(gap.own for gap in gaps) <= len(own)
    if not is_inside or sum(gap.length for gap in gaps) > _MOST_GROWTH * len(program):
        return stored
    for before, offset, length in gaps:
        pieces += [rest[:before], source[offset : offset + length]]
        rest = rest[before:]
    return b"".join([*pieces, rest])


def _unpacked(program: bytes) -> bytes:
    """A compressed zip stands for its entries, one after another."""
    try:
        archive = open_zip(io.BytesIO(program))
        entries = archive.infolist()
        is_compressed = any(entry.compress_type != zipfile.ZIP_STORED for entry in entries)
        if is_compressed and sum(entry.file_size for entry in entries) <= _MOST_GROWTH * len(program):
            return b"".join(read_entry(archive, entry) for entry in entries)
    except ZIP_FAULTS:
        pass
    return program


def _shared(archive: bytes, source: bytes, room: int) -> Iterator[tuple[int, int, int]]:
    """Where each array's data starts in the archive and in the source, and its length."""
    position, scans_left = 0, _MOST_SCANS * len(source)
    for start, end in sorted(_arrays_in(archive), key=lambda span: span[0] - span[1]):  # the largest first
        if not _SMALLEST_ARRAY <= end - start <= room or scans_left <= 0:
            continue
        data = memoryview(archive)[start:end]
        if (offset := source.find(data, position)) < 0:  # those of one size are mostly in order
            offset = source.find(data, 0, position + len(data))
        scans_left -= len(source) if offset < 0 else (offset - position) % len(source)
        if offset >= 0:
            yield start, offset, len(data)
            position, room = offset + len(data), room - len(data)


def _arrays_in(archive: bytes) -> list[tuple[int, int]]:
    """Where their data lies, in an archive that `pack_arrays` made. The header of each ends with a line feed."""
    try:
        entries = open_zip(io.BytesIO(archive)).infolist()
        spans = [(start := start_of(entry, archive), start + entry.compress_size) for entry in entries]
        return [(archive.index(b"\n", start + 10, end) + 1, end) for start, end in spans]
    except (*ZIP_FAULTS, struct.error):
        return []
