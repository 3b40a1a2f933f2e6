"""A child's side of reusing kernels: the files of PoCL's cache, which lies in its scratch folder, as a zip archive.

PoCL names each file after a digest of the source, the options and its own version, so it never uses a wrong one.
"""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

from tasks.sandbox.channel import Send

_OF_POCL = "[A-P][A-P]/**/*"


def unpack(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    """A file that is there stays, since PoCL may have loaded it."""
    with zipfile.ZipFile(io.BytesIO(request["files"])) as archive:
        archive.extractall(members=[name for name in archive.namelist() if not Path(name).exists()])
    return {}


def pack(request: dict[str, bytes], send: Send) -> dict[str, bytes]:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file in sorted(filter(Path.is_file, Path().glob(_OF_POCL))):
            archive.writestr(zipfile.ZipInfo(str(file)), file.read_bytes())
    return {"files": packed.getvalue()}


HANDLERS = {"unpack": unpack, "pack": pack}
