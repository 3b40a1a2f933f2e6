"""The control: the same probes in a child that is not confined."""

from tasks.sandbox import landlock, linux, seccomp
from tests.tasks.probing.probes import PROBES

USES_DEVICES = True
HANDLERS = PROBES

landlock.restrict = seccomp.restrict = linux.give_up_privileges = lambda *arguments: None
