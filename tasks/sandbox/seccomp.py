"""Seccomp: the system calls that would get around Landlock. See seccomp(2).

Landlock alone lets a process connect to a Unix socket, such as Redis's, and change the mode of any file.
"""

from __future__ import annotations

import contextlib
import errno
import os
import socket

import seccompy
from seccompy import ArgCmp, CmpOp

_DENIED = [
    # Reaching other processes.
    "socketpair accept accept4 ptrace process_vm_readv process_vm_writev pidfd_getfd",
    # Changing a file without opening it.
    "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat truncate utime utimes futimesat utimensat",
    "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat file_setattr",
    # Memory and messages that other processes share, and that outlive the job.
    "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink",
    # Learning the names in a folder that cannot be listed. A link's name is all that it takes to open it.
    "inotify_add_watch fanotify_init",
    # Leaving the process group that the launcher kills.
    "setsid setpgid",
    # Large parts of the kernel that no job needs.
    "unshare setns io_uring_setup bpf perf_event_open keyctl add_key request_key",
]
_NOT_ON_AARCH64 = {"chmod", "chown", "lchown", "utime", "utimes", "futimesat", "open"}

_INT_BITS = 0xFFFFFFFF
_SOCKET_TYPE_BITS = 0xF
_NAMESPACE_OR_SIBLING = 0x7E028000  # CLONE_NEW* and CLONE_PARENT

# x86-64 has a second numbering of its calls, which seccompy lets through: the same numbers with this bit set, and a
# range of its own for those whose arguments differ.
_X32_BIT, _X32_OWN_CALLS = 0x40000000, range(512, 548)

# seccompy starts `ldconfig` to find the C library. So it does that here, before any fork, and not in each child.
with contextlib.suppress(OSError):
    seccompy.supported()


def restrict(devices: bool) -> None:
    """Make the denied calls fail. Raises OSError where that cannot be done."""
    _filter(devices).load()


def _filter(devices: bool) -> seccompy.Filter:
    """The first rule that fits a call decides."""
    rules = seccompy.Filter(default=seccompy.Action.ALLOW)
    is_x86 = seccompy.arch() == "x86_64"

    def deny(call: str, error: int = errno.EPERM, *conditions: ArgCmp) -> None:
        if is_x86 or call not in _NOT_ON_AARCH64:
            rules.errno(call, error, args=conditions)
            rules.errno(seccompy.syscall_nr(call) | _X32_BIT, errno.EPERM)

    if devices:
        # NVIDIA's driver does not start unless it can listen on a socket of this kind. It carries nothing until it is
        # connected, and both `connect` and `accept` are denied.
        kind = _bits(1, _SOCKET_TYPE_BITS, socket.SOCK_SEQPACKET)
        rules.allow("socket", args=[_bits(0, _INT_BITS, socket.AF_UNIX), kind])
    rules.allow("prlimit64", args=[_bits(0, _INT_BITS, 0)])  # on its own limits only
    rules.allow("clone", args=[_bits(0, _NAMESPACE_OR_SIBLING, 0)])
    for call in ("socket", "prlimit64", "clone", *" ".join(_DENIED).split()):
        deny(call)
    deny("connect", errno.ENOENT)  # as if nobody listened, which every driver is ready for
    # Before Linux 6.2, Landlock lets whoever may read a file empty it, by opening it with these flags.
    deny("open", errno.EPERM, _bits(1, os.O_ACCMODE | os.O_TRUNC, os.O_TRUNC))
    deny("openat", errno.EPERM, _bits(2, os.O_ACCMODE | os.O_TRUNC, os.O_TRUNC))
    # A filter cannot see these calls' flags. Told that there is no such call, the C library uses the older one.
    deny("clone3", errno.ENOSYS)
    deny("openat2", errno.ENOSYS)
    for number in _X32_OWN_CALLS:
        rules.errno(number | _X32_BIT, errno.EPERM)
    return rules


def _bits(argument: int, mask: int, value: int) -> ArgCmp:
    return ArgCmp(argument, CmpOp.MASKED_EQ, value, mask)
