"""The real running role, with the probes added."""

from tasks.roles import running
from tests.tasks.probing.probes import PROBES, use_stand_in_root

USES_DEVICES = running.USES_DEVICES
HANDLERS = running.HANDLERS | PROBES

use_stand_in_root()
