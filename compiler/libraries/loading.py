"""Finding the libraries on this machine. It is apart from what we declare of them, which needs the whole IR."""

from __future__ import annotations

import contextlib
import ctypes
import os
from functools import cache
from pathlib import Path

from compiler.job.machine import LIBRARY_PATH

FILES = {"clblast": ("libclblast.so.1", "libclblast.1.dylib", "/opt/homebrew/lib/libclblast.1.dylib")}  # on each system


@cache
def shared_object(library: str) -> ctypes.CDLL | None:
    """Loads the copy that `lowerlab setup` installed, or else the system's. This loads OpenCL too."""
    folder = os.environ.get(LIBRARY_PATH)
    for file in (*(str(Path(folder, name)) for name in FILES[library] if folder), *FILES[library]):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(file)
    return None


def installed_libraries() -> list[str]:
    return list(filter(shared_object, FILES))
