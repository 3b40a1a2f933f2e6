"""The `lowerlab` command on a kernel that has no Landlock: its first system call fails in every process below."""

import ctypes
import errno
import struct

from lowerlab.cli import main
from tasks.sandbox import linux

LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL_WITH, ALLOW = 0x0005_0000, 0x7FFF_0000
LANDLOCK_CREATE_RULESET = 444
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, FILTER_MODE = 22, 38, 2

steps = [
    (LOAD, 0, 0, 0),
    (JUMP_IF_EQUAL, 0, 1, LANDLOCK_CREATE_RULESET),
    (RETURN, 0, 0, FAIL_WITH | errno.ENOSYS),
    (RETURN, 0, 0, ALLOW),
]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
linux.call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
linux.call("prctl", PR_SET_SECCOMP, FILTER_MODE, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0)
main()
