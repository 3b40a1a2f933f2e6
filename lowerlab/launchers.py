"""The two launchers of a job that runs here. Start them first: their imports then overlap each other's and ours."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from tasks import roles
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings


class Launchers(NamedTuple):
    compiling: Launcher
    running: Launcher


@contextlib.contextmanager
def start_launchers(*, may_reuse: bool = False) -> Iterator[Launchers]:
    """If the job `may_reuse` an earlier compilation, the compiler waits until that has been looked for."""
    settings = Settings.from_environment()
    with (
        Launcher(roles.COMPILING, settings, later=may_reuse) as compiling,
        Launcher(roles.RUNNING, settings) as running,
    ):
        yield Launchers(compiling, running)
