"""Landlock: the files that a process may still reach. See landlock(7)."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from pathlib import Path

from tasks.sandbox import linux

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICE, _MAKE_LINK = 1 << 6 | 1 << 11, 1 << 12
_TRUNCATE, _CONTROL_DEVICE = 1 << 14, 1 << 15  # the second is ioctl(2), which is how a driver talks to its GPU
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_RIGHTS_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _CONTROL_DEVICE
_TCP = 0b11  # bind and connect
_OUTSIDERS = 0b11  # their abstract sockets, and signals to them


def restrict(readable: Iterable[Path], devices: Iterable[Path], scratch: Path) -> None:
    """Deny all other files, and as much else as this kernel can. Raises OSError where there is no Landlock.

    Devices can be read, written and controlled. Only in the scratch folder can files be made or removed.
    """
    version = linux.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    number_of_rights = {1: 13, 2: 14, 3: 15, 4: 15}.get(version, 16)
    everything = (1 << number_of_rights) - 1
    denied = struct.pack("3Q", everything, _TCP if version >= 4 else 0, _OUTSIDERS if version >= 6 else 0)
    ruleset = linux.call("syscall", _CREATE_RULESET, denied, len(denied), 0)
    try:
        for path in readable:
            _allow(ruleset, path, _READ)
        for path in devices:
            _allow(ruleset, path, everything & (_RIGHTS_OF_A_FILE | _READ_FOLDER))
        _allow(ruleset, scratch, everything & ~(_MAKE_DEVICE | _MAKE_LINK))  # whoever clears up might follow a link
        linux.call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return  # the lists cover many systems, and no system has all of them
    try:
        rule = struct.pack("=Qi", rights if path.is_dir() else rights & _RIGHTS_OF_A_FILE, descriptor)
        linux.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    finally:
        if not path.is_relative_to("/proc"):  # a rule is tied to an inode, and /proc renews those that are not in use
            os.close(descriptor)
