"""Each device's measured peaks, kept in a folder. A `Machine` has none, so they change no queue or cache key."""

from __future__ import annotations

import contextlib
import hashlib
import platform
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from compiler.common.files import write_whole
from compiler.job.machine import Device, Peaks
from tasks.sandbox.channel import Message
from tasks.sandbox.child import Child, ChildStopped
from tasks.settings import Settings


@dataclass(frozen=True)
class PeakFiles:
    folder: Path

    def known(self, devices: Iterable[Device]) -> dict[str, Peaks]:
        """By each device's id."""
        found = {}
        for device in devices:
            with contextlib.suppress(OSError, ValidationError):
                found[device.id] = Peaks.model_validate_json(self._file(device).read_bytes())
        return found

    def measure(self, child: Child, device: Device) -> Peaks | None:
        """The best so far, since other work on the machine can only make a measurement too low."""
        reply = {}
        if device.kind != "simulator":
            with contextlib.suppress(ChildStopped):
                request = Message("peaks", {"device": device.id.encode()})
                reply = child.ask(request, Settings.run_seconds)
        before = self.known([device]).get(device.id)
        if "peaks" not in reply:
            return before
        peaks = Peaks.model_validate_json(reply["peaks"])
        if before:
            peaks = peaks.replace(
                gflops=max(peaks.gflops, before.gflops),
                gigabytes_per_second=max(peaks.gigabytes_per_second, before.gigabytes_per_second),
            )
        with contextlib.suppress(OSError):
            write_whole(self._file(device), peaks.model_dump_json().encode())
        return peaks

    def _file(self, device: Device) -> Path:
        digest = hashlib.sha256(repr([platform.node(), device.id, device.driver]).encode()).hexdigest()
        return self.folder / f"{digest[:16]}.json"
