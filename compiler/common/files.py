"""What the standard library leaves to do about files."""

import io
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

UNFINISHED = ".unfinished-"  # begins the name of a file that is still being written


def write_whole(path: Path, data: bytes) -> None:
    """A reader, or whoever comes after a crash, finds the old contents or the new."""
    new_folders = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, unfinished = tempfile.mkstemp(dir=path.parent, prefix=UNFINISHED)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if path.exists():
            shutil.copymode(path, unfinished)
        os.replace(unfinished, path)
    finally:
        Path(unfinished).unlink(missing_ok=True)
    for entry in (path, *new_folders):  # a name is durable only when its folder is
        folder = os.open(entry.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def is_uncompressed(data: bytes) -> bool:
    """Whether it is an archive that is no larger unpacked, as those of `pack_arrays` are."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return sum(member.file_size for member in archive.infolist()) <= len(data)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False
