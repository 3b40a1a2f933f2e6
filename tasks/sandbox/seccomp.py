"""Seccomp: the system calls that would get around Landlock. See seccomp(2).

Landlock alone lets a process connect to a Unix socket, such as Redis's, and change the mode of any file.
"""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import socket
import struct
from typing import NamedTuple

from tasks.sandbox import linux

# For each processor: its name in the kernel's audit records, and its column in the tables below.
_PROCESSORS = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}

_DENIED = {
    # Reaching other processes.
    "socketpair": (53, 199),
    "accept": (43, 202),
    "accept4": (288, 242),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    # Changing a file without opening it.
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "truncate": (76, 45),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "setxattrat": (463, 463),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
    "file_setattr": (469, 469),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    # Memory and messages that other processes share, and that outlive the job.
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "semctl": (66, 191),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    # Learning the names in a folder that cannot be listed. A link's name is all that it takes to open it.
    "inotify_add_watch": (254, 27),
    "fanotify_init": (300, 262),
    # Leaving the process group that the launcher kills.
    "setsid": (112, 157),
    "setpgid": (109, 154),
    # Large parts of the kernel that no job needs.
    "unshare": (272, 97),
    "setns": (308, 268),
    "io_uring_setup": (425, 425),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "keyctl": (250, 219),
    "add_key": (248, 217),
    "request_key": (249, 218),
}

_EVERY_BIT = 0xFFFFFFFF
_SOCKET_TYPE_BITS = 0xF
_NAMESPACE_OR_SIBLING = 0x7E028000  # CLONE_NEW* and CLONE_PARENT


class _Test(NamedTuple):
    """Whether the masked bits of one argument have this value."""

    argument: int
    mask: int
    value: int


class _Rule(NamedTuple):
    numbers: tuple[int | None, int | None]
    error: int = errno.EPERM  # 0 allows the call
    tests: tuple[_Test, ...] = ()


# The first rule that fits a call decides.
_RULES = [
    *map(_Rule, _DENIED.values()),
    _Rule((41, 198)),  # socket
    _Rule((42, 203), errno.ENOENT),  # connect: as if nobody listened, which every driver is ready for
    _Rule((302, 261), 0, (_Test(0, _EVERY_BIT, 0),)),  # prlimit, on its own limits only
    _Rule((302, 261)),
    _Rule((56, 220), 0, (_Test(0, _NAMESPACE_OR_SIBLING, 0),)),  # clone
    _Rule((56, 220)),
    # Before Linux 6.2, Landlock lets whoever may read a file empty it, by opening it with these flags.
    _Rule((2, None), tests=(_Test(1, os.O_ACCMODE | os.O_TRUNC, os.O_TRUNC),)),  # open
    _Rule((257, 56), tests=(_Test(2, os.O_ACCMODE | os.O_TRUNC, os.O_TRUNC),)),  # openat
    # A filter cannot see these calls' flags. Told that there is no such call, the C library uses the older one.
    _Rule((435, 435), errno.ENOSYS),  # clone3
    _Rule((437, 437), errno.ENOSYS),  # openat2
]

# NVIDIA's driver does not start unless it can listen on a socket of this kind. It carries nothing until it is
# connected, and both `connect` and `accept` are denied.
_DRIVERS_SOCKET = _Rule(
    (41, 198), 0, (_Test(0, _EVERY_BIT, socket.AF_UNIX), _Test(1, _SOCKET_TYPE_BITS, socket.SOCK_SEQPACKET))
)

_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_OFFSET, _PROCESSOR_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32_CALLS = 0x40000000  # a second numbering of the same calls on x86-64


def restrict(devices: bool) -> None:
    """Make the denied calls fail. Raises OSError where that cannot be done."""
    if platform.machine() not in _PROCESSORS:
        raise OSError(errno.ENOSYS, f"no table of system calls for {platform.machine()}")
    instructions = _filter([_DRIVERS_SOCKET, *_RULES] if devices else _RULES, *_PROCESSORS[platform.machine()])
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    linux.call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, program, 0, 0)


def _filter(rules: list[_Rule], processor: int, column: int) -> list[bytes]:
    refuse = _instruction(_RETURN, _FAIL | errno.EPERM)
    instructions = [
        _instruction(_LOAD, _PROCESSOR_OFFSET),
        _instruction(_JUMP_IF_EQUAL, processor, skip_if_true=1),
        refuse,
        _instruction(_LOAD, _NUMBER_OFFSET),
        _instruction(_JUMP_IF_AT_LEAST, _X32_CALLS, skip_if_false=1),
        refuse,
    ]
    for rule in rules:
        if (number := rule.numbers[column]) is not None:
            instructions += _compiled(rule, number)
    return [*instructions, _instruction(_RETURN, _ALLOW)]


def _compiled(rule: _Rule, number: int) -> list[bytes]:
    """Written from the end, since a comparison that fails skips all that follows it."""
    rest = [_instruction(_RETURN, _FAIL | rule.error if rule.error else _ALLOW)]
    for test in rule.tests:
        load = _instruction(_LOAD, _ARGUMENTS_OFFSET + 8 * test.argument)
        compare = _instruction(_JUMP_IF_EQUAL, test.value, skip_if_false=len(rest))
        rest = [load, _instruction(_AND, test.mask), compare, *rest]
    return [_instruction(_LOAD, _NUMBER_OFFSET), _instruction(_JUMP_IF_EQUAL, number, skip_if_false=len(rest)), *rest]


def _instruction(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)
