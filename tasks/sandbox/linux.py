"""The few Linux calls that Python does not wrap."""

from __future__ import annotations

import ctypes
import os
import struct
import sys

AVAILABLE = sys.platform == "linux"

_PR_SET_PDEATHSIG = 1
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_FILE_CAPABILITIES = 0b110  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    """Call a function of the C library, raising OSError if it fails."""
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = getattr(_libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def signal_when_orphaned(signal_number: int) -> None:
    """Have the kernel signal this process when its parent dies, however that happens."""
    if AVAILABLE:
        call("prctl", _PR_SET_PDEATHSIG, signal_number, 0, 0, 0)


def give_up_privileges() -> None:
    """Leave root only its way past file permissions, which Landlock then governs, and no way to get more."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    held = ctypes.create_string_buffer(struct.calcsize("6I"))
    call("capget", header, held)
    kept = struct.unpack_from("I", held)[0] & _FILE_CAPABILITIES
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
