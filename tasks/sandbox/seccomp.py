"""Seccomp: the system calls that would get around Landlock. See seccomp(2).

Landlock alone lets a process connect to a Unix socket, such as Redis's, and change the mode of any file.
"""

from __future__ import annotations

import ctypes
import errno
import platform
import struct

from tasks.sandbox import linux

# For each processor: its name in the kernel's audit records, and its column in the table below.
_PROCESSORS = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}

_DENIED = {
    # Reaching other processes.
    "socket": (41, 198),
    "socketpair": (53, 199),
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
    # Leaving the process group that the launcher kills.
    "setsid": (112, 157),
    "setpgid": (109, 154),
    # Large parts of the kernel that no job needs.
    "unshare": (272, 97),
    "setns": (308, 268),
    "io_uring_setup": (425, 425),
    "bpf": (321, 280),
    "keyctl": (250, 219),
}

_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER_OFFSET, _PROCESSOR_OFFSET = 0, 4
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_X32_CALLS = 0x40000000  # a second numbering of the same calls on x86-64


def restrict() -> None:
    """Make the denied calls fail with EPERM. Raises OSError where that cannot be done."""
    if platform.machine() not in _PROCESSORS:
        raise OSError(errno.ENOSYS, f"no table of system calls for {platform.machine()}")
    instructions = _filter(*_PROCESSORS[platform.machine()])
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    linux.call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, program, 0, 0)


def _filter(processor: int, column: int) -> list[bytes]:
    refuse = _instruction(_RETURN, _REFUSE)
    instructions = [
        _instruction(_LOAD, _PROCESSOR_OFFSET),
        _instruction(_JUMP_IF_EQUAL, processor, skip_if_true=1),
        refuse,
        _instruction(_LOAD, _NUMBER_OFFSET),
        _instruction(_JUMP_IF_AT_LEAST, _X32_CALLS, skip_if_false=1),
        refuse,
    ]
    for numbers in _DENIED.values():
        if (number := numbers[column]) is not None:
            instructions += [_instruction(_JUMP_IF_EQUAL, number, skip_if_false=1), refuse]
    return [*instructions, _instruction(_RETURN, _ALLOW)]


def _instruction(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)
