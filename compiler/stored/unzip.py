"""Reads a stranger's zip, and never unpacks more of an entry than the size that it states."""

from __future__ import annotations

import bz2
import copy
import lzma
import struct
import zipfile
import zlib
from typing import IO

from compiler.common.contents import Contents, in_pieces, read_contents, release_mapped_pages

ZIP_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, KeyError, OSError, OverflowError, RuntimeError, ValueError),
)

_HEADER_BYTES = 30  # before an entry's name. They end in the lengths of that and of its extra field
_MOST_ENTRIES = 100_000  # those of the archives inside it may show through
_LZMA_MEMORY = 300 * 2**20  # for the largest dictionary that archivers choose by themselves


class UnknownCompression(zipfile.BadZipFile):
    """The message is fit to show."""


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    count = 0
    while piece := file.read(2**20):
        count += piece.count(b"PK\x01\x02")
        release_mapped_pages()
    if count > _MOST_ENTRIES:  # zipfile would make an object of each
        raise zipfile.BadZipFile("a link has a few parts")
    return zipfile.ZipFile(file)


def read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """zipfile bounds only the first two methods. It would unpack the others whole, whatever is asked for."""
    match entry.compress_type:
        case zipfile.ZIP_STORED | zipfile.ZIP_DEFLATED:
            return archive.open(entry).read(entry.file_size)
        case zipfile.ZIP_BZIP2:
            data = bz2.BZ2Decompressor().decompress(_packed(archive, entry), entry.file_size)
        case zipfile.ZIP_LZMA:
            packed = _packed(archive, entry)  # four bytes of the zip format's, five of properties, and the stream
            alone = packed[4:9] + b"\xff" * 8 + packed[9:]  # as an .lzma file of unknown size
            data = lzma.LZMADecompressor(lzma.FORMAT_ALONE, _LZMA_MEMORY).decompress(alone, entry.file_size)
        case _:
            raise UnknownCompression(
                "This zip is compressed in a way that lowerlab cannot unpack. Zip it with Deflate."
            )
    if zlib.crc32(data) != entry.CRC:
        raise zipfile.BadZipFile("an entry is not what its checksum says")
    return data


def view_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, data: Contents) -> memoryview:
    """An entry that is not compressed is left where it lies in `data`, the archive's own bytes."""
    if entry.compress_type != zipfile.ZIP_STORED:
        is_deflated = entry.compress_type == zipfile.ZIP_DEFLATED
        return memoryview(read_contents(archive.open(entry)) if is_deflated else read_entry(archive, entry))
    archive.open(entry).close()  # which checks its header
    view, checksum = memoryview(data)[start_of(entry, data) :][: entry.file_size], 0
    for piece in in_pieces(view):
        checksum = zlib.crc32(piece, checksum)
    if checksum != entry.CRC:
        raise zipfile.BadZipFile("an entry is not what its checksum says")
    return view


def start_of(entry: zipfile.ZipInfo, data: Contents) -> int:
    """Where its bytes begin in the archive's."""
    lengths: tuple[int, int] = struct.unpack_from("<HH", data, entry.header_offset + _HEADER_BYTES - 4)
    return entry.header_offset + _HEADER_BYTES + sum(lengths)


def _packed(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    """The entry's bytes as they lie in the file."""
    stored = copy.copy(entry)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
    del stored.CRC  # it is that of the unpacked bytes
    return archive.open(stored).read()
