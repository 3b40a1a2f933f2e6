"""External libraries at work, each with a context of its own for the queue that it is given."""

from __future__ import annotations

import ctypes
import math
import struct
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from compiler.common.diagnostic import DiagnosticError
from compiler.libraries.loading import shared_object
from compiler.results.work import Work
from compiler.runtime.launch import Scalars

if TYPE_CHECKING:
    from compiler.libraries.library import DeviceContext, Library, Routine
    from compiler.runtime.opencl import DeviceQueue

_INTEGER = struct.Struct("q")


def _library(name: str) -> Library:
    from compiler.libraries.table import LIBRARIES  # only now, since it needs the IR

    return LIBRARIES[name]


def _routine(name: str) -> Routine:
    library, _, own = name.partition(".")
    return _library(library).routines[own]


def library_work(name: str, calls: Mapping[Scalars, int]) -> Work:
    """What the routine declares, summed over its calls."""
    flops = size = 0
    for scalars, times in calls.items():
        call_flops, call_bytes = _routine(name).work(*(_INTEGER.unpack(each)[0] for each in scalars))
        flops, size = flops + times * call_flops, size + times * call_bytes
    return Work(flops, size)


def build_kernels(queue: DeviceQueue, library: str) -> None:
    """Has a library build its kernels, which it then keeps for this process."""
    context = Libraries().context(library, queue)
    for routine in _library(library).routines.values():
        for integers in routine.first_calls:
            shapes = routine.shapes(integers, [sys.maxsize] * len(routine.buffers))
            sizes = (math.prod(shape) * each.dtype.bytes for shape, each in zip(shapes, routine.buffers, strict=True))
            buffers = [queue.memory.buffers[queue.memory.allocate(size)].int_ptr for size in sizes]
            context.enqueue(routine.name, buffers, integers)
    queue.finish()


class Libraries:
    def __init__(self) -> None:
        self._contexts: dict[tuple[str, DeviceQueue], DeviceContext] = {}

    def call(self, queue: DeviceQueue, site: int, name: str, slots: int) -> None:
        """Sizes may be symbolic, so only now can they be checked against the buffers."""
        routine = _routine(name)
        count = len(routine.buffers)
        layout = struct.Struct("P" * count + "q" * len(routine.integers))
        arguments = layout.unpack(ctypes.string_at(slots, layout.size))
        buffers, integers = [queue.memory.buffers[handle] for handle in arguments[:count]], arguments[count:]
        pairs = zip(buffers, routine.buffers, strict=True)
        routine.shapes(integers, [buffer.size // parameter.dtype.bytes for buffer, parameter in pairs])
        context = self.context(routine.library, queue)
        with queue.timed(site, name, tuple(_INTEGER.pack(each) for each in integers)):
            status = context.enqueue(routine.name, [buffer.int_ptr for buffer in buffers], integers)
        if status:
            message = f"`{name}` failed on {queue.description.name}, with status {status}."
            fix = "Leave out `--offload` to use lowerlab's own kernels, or choose another `--device`."
            raise DiagnosticError.saying("device-failed", message, fix)

    def context(self, name: str, queue: DeviceQueue) -> DeviceContext:
        if (name, queue) not in self._contexts:
            if (library := shared_object(name)) is None:
                message = f"This line calls `{name}`, which is not installed where this job runs."
                fix = "Run `lowerlab setup` on that machine."
                raise DiagnosticError.saying("missing-library", message, fix)
            self._contexts[name, queue] = _library(name).open(library, queue.handle)
        return self._contexts[name, queue]
