"""External libraries at work, each with a context of its own for the queue that it is given."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Mapping
from typing import TYPE_CHECKING

from compiler.common.diagnostic import DiagnosticError
from compiler.libraries.library import DeviceContext
from compiler.libraries.table import LIBRARIES, ROUTINES
from compiler.results.work import Work
from compiler.runtime.launch import Scalars

if TYPE_CHECKING:
    from compiler.runtime.opencl import DeviceQueue

_INTEGER = struct.Struct("q")


def installed_libraries() -> list[str]:
    return [name for name, library in LIBRARIES.items() if library.shared_object]


def library_work(name: str, calls: Mapping[Scalars, int]) -> Work:
    """What the routine declares, summed over its calls."""
    flops = size = 0
    for scalars, times in calls.items():
        call_flops, call_bytes = ROUTINES[name].work(*(_INTEGER.unpack(each)[0] for each in scalars))
        flops, size = flops + times * call_flops, size + times * call_bytes
    return Work(flops, size)


class Libraries:
    def __init__(self) -> None:
        self._contexts: dict[tuple[str, DeviceQueue], DeviceContext] = {}

    def call(self, queue: DeviceQueue, site: int, name: str, slots: int) -> None:
        """Sizes may be symbolic, so only now can they be checked against the buffers."""
        routine = ROUTINES[name]
        count = len(routine.buffers)
        layout = struct.Struct("P" * count + "q" * len(routine.integers))
        arguments = layout.unpack(ctypes.string_at(slots, layout.size))
        buffers, integers = [queue.memory.buffers[handle] for handle in arguments[:count]], arguments[count:]
        pairs = zip(buffers, routine.buffers, strict=True)
        routine.shapes(integers, [buffer.size // parameter.dtype.bytes for buffer, parameter in pairs])
        context = self._context(routine.library, queue)
        with queue.timed(site, name, tuple(_INTEGER.pack(each) for each in integers)):
            status = context.enqueue(routine.name, [buffer.int_ptr for buffer in buffers], integers)
        if status:
            message = f"`{name}` failed on {queue.description.name}, with status {status}."
            fix = "Leave out `--offload` to use lowerlab's own kernels, or choose another `--device`."
            raise DiagnosticError.saying("device-failed", message, fix)

    def _context(self, name: str, queue: DeviceQueue) -> DeviceContext:
        if (name, queue) not in self._contexts:
            if (library := LIBRARIES[name].shared_object) is None:
                message = f"This line calls `{name}`, which is not installed where this job runs."
                fix = "Run `lowerlab setup` on that machine."
                raise DiagnosticError.saying("missing-library", message, fix)
            self._contexts[name, queue] = LIBRARIES[name].open(library, queue.handle)
        return self._contexts[name, queue]
