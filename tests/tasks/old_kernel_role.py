"""The unruly role on a kernel that has never heard of Landlock's system calls."""

from tasks.sandbox import landlock
from tests.tasks.unruly_role import HANDLERS, USES_DEVICES, warm_up

__all__ = ["HANDLERS", "USES_DEVICES", "warm_up"]

landlock._CREATE_RULESET = 9999
