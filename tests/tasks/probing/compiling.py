"""The real compiling role, with the probes added."""

from tasks.roles import compiling
from tests.tasks.probing.probes import PROBES, use_stand_in_root

USES_DEVICES = compiling.USES_DEVICES
HANDLERS = compiling.HANDLERS | PROBES

use_stand_in_root()
