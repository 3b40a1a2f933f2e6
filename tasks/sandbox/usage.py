"""What a child and the processes that it started are using, as its parent sees it."""

from __future__ import annotations

import contextlib
import math
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

_BLOCK_BYTES = 512
_ENTRY_BYTES = 4096  # the least that a file counts for, so that empty ones are not free


def process_group(leader: int) -> list[int]:
    """Seccomp lets no process leave it."""
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if pid and os.getpgid(pid) == leader:
                members.append(pid)
    return members


def outer_pid(ancestor: int, own: int) -> int:
    """The id here of the descendant that, in its own namespace, has the id `own`."""
    for process in psutil.Process(ancestor).children(recursive=True):
        if re.search(rf"(?m)^NSpid:.*\d\s+{own}$", Path(f"/proc/{process.pid}/status").read_text()):
            return process.pid
    raise ProcessLookupError(own)


def resident_bytes(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


def joint_bytes(pids: Iterable[int]) -> int:
    """Resident memory with a shared page counted once, as a fork's are. This is slow, since it visits every page."""
    total = 0
    for pid in pids:
        try:
            total += psutil.Process(pid).memory_full_info().pss
        except (psutil.Error, AttributeError):  # only Linux tells, and a process can forbid it
            total += resident_bytes(pid)
    return total


def thread_count(pid: int) -> int:
    try:
        return psutil.Process(pid).num_threads()
    except psutil.Error:
        return 0


def scratch_bytes(folder: str, pids: Iterable[int], enough: int, lent: Iterable[int] = ()) -> float:
    """Counts until it is past `enough`. A folder that cannot be measured is taken to be full.

    `lent` are our descriptors of the files that it was given to read.
    """
    unnamed = {(file.st_dev, file.st_ino): file.st_blocks * _BLOCK_BYTES for file in _unnamed_files(pids)}
    ours = {(file.st_dev, file.st_ino) for file in map(os.fstat, lent)}
    total = sum(size for file, size in unnamed.items() if file not in ours)
    folders = [folder]
    while folders and total <= enough:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    with contextlib.suppress(FileNotFoundError):
                        total += max(entry.stat(follow_symlinks=False).st_blocks * _BLOCK_BYTES, _ENTRY_BYTES)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return math.inf
    return total


def _unnamed_files(pids: Iterable[int]) -> Iterator[os.stat_result]:
    """A deleted file takes up room for as long as it is open."""
    for pid in pids:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
            for descriptor in descriptors:
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((file := descriptor.stat()).st_mode) and not file.st_nlink:
                        yield file
