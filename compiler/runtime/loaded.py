"""A bundle's program, built and given its arguments, ready to be called again and again."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import numpy as np

from compiler.common.arrays import Array
from compiler.common.contents import release_mapped_pages
from compiler.results.bundle import Bundle
from compiler.results.open_shapes import filled_part, more_room
from compiler.results.report import CopyTiming
from compiler.runtime.jit import JitEntry, PackedArgument, pack
from compiler.runtime.memory import HostMemory, Memory
from compiler.runtime.recorder import TimelineRecorder
from compiler.runtime.services import Runtime
from compiler.runtime.team import Team
from compiler.runtime.timing import TimedCall
from compiler.targets.host_abi import MemoryKind

if TYPE_CHECKING:
    from compiler.runtime.opencl import DeviceQueue


class LoadedProgram:
    """The program works on copies, so the bundle's own arrays stay as they are."""

    def __init__(self, bundle: Bundle, entry: JitEntry, device: DeviceQueue | None) -> None:
        self._entry = entry
        self._device = device
        host, team = HostMemory(), Team() if bundle.program.has_parallel_loops else None
        self._runtime = Runtime(bundle.program.launch_sites, device, team)
        arguments = bundle.program.arguments
        self._values = {argument.name: _as_in_c(bundle.values[argument.name]) for argument in arguments}
        self._output_keys = {argument.name: argument.output for argument in arguments if argument.output is not None}
        self._updated = [each.name for each in arguments if each.output is not None and not each.is_result]
        self._inputs = [each.name for each in arguments if not each.scalar and not each.is_result]
        self._memories: dict[str, Memory] = {
            argument.name: device.memory if device and not argument.on_host else host for argument in arguments
        }
        self._handles: dict[str, int] = {}
        self.copies: list[CopyTiming] = []
        self._shape_holders = {each.name: each.shape_holder for each in arguments if each.shape_holder}
        self._placed = {argument.name: self._place(argument.name, scalar=argument.scalar) for argument in arguments}
        self._packed = pack(list(self._placed.values()))

    def call(self) -> TimedCall:
        timed = self._call_once()
        return self._call_once() if self._make_room() else timed

    def _call_once(self) -> TimedCall:
        start = time.perf_counter()
        self._runtime.call(self._entry, self._packed)
        elapsed_ms = (time.perf_counter() - start) * 1000
        return TimedCall(elapsed_ms, self._device.take_site_uses() if self._device else {})

    def call_afresh(self) -> TimedCall:
        """Undoes what the last call wrote, so that this one does the same work."""
        for name in self._updated:
            self._write(name)
        return self.call()

    def set_arguments(self, values: Mapping[str, Array]) -> None:
        """For the calls that follow. The other arguments, such as the weights, stay where they are."""
        for name, value in values.items():
            old, self._values[name] = self._values[name], _as_in_c(value)
            if name not in self._handles:
                self._placed[name] = self._place(name, scalar=True)
                continue
            if old.nbytes != value.nbytes:  # otherwise the kernels keep the arguments that they have
                self._memories[name].release(self._handles[name])
                self._handles[name] = self._memories[name].allocate(value.nbytes)
            self._write(name)
            self._placed[name] = self._describe(name)
        self._packed = pack(list(self._placed.values()))

    def record(self, recorder: TimelineRecorder, entry: JitEntry | None) -> None:
        """Copies the inputs in, calls `entry` or else the program's own, and copies the outputs out."""
        on_device = {name for name in self._handles if not isinstance(self._memories[name], HostMemory)}
        outputs = {name: self._values[name].copy() for name in self._output_keys if name in on_device}
        write = recorder.watched("copy", self._write)
        read = recorder.watched("copy", lambda name: self._memories[name].read(self._handles[name], outputs[name]))
        for name in self._inputs:
            if name in on_device:
                write(name)
            elif name in self._updated:
                self._write(name)
        recorder.phase = "call"
        self._runtime.call(entry or self._entry, self._packed, recorder.watched)
        recorder.phase = "outputs"
        for name in outputs:
            read(name)
        if self._device:
            self._device.take_site_uses()  # raises if a kernel failed

    def read_outputs(self) -> dict[str, Array]:
        outputs = {}
        self.copies += self._runtime.copies
        for name, key in self._output_keys.items():
            outputs[key] = np.empty_like(self._values[name])
            self._record_copy(name, "to-host", self._memories[name].read(self._handles[name], outputs[key]))
            if name in self._shape_holders:
                outputs[key] = filled_part(outputs[key], self._found_shape(name))
        return outputs

    def close(self) -> None:
        self._runtime.close()

    def _found_shape(self, output: str) -> list[int]:
        holder = self._shape_holders[output]
        shape = np.empty_like(self._values[holder])
        self._memories[holder].read(self._handles[holder], shape)
        return list(map(int, shape))

    def _make_room(self) -> bool:
        """Whether an output did not fit, and now would."""
        rooms = {name: more_room(self._values[name], self._found_shape(name)) for name in self._shape_holders}
        larger = {name: room for name, room in rooms.items() if room is not None}
        if larger:
            self.set_arguments(larger)
        return bool(larger)

    def _write(self, name: str) -> None:
        self._memories[name].write(self._handles[name], self._values[name])
        release_mapped_pages()

    def _place(self, name: str, *, scalar: bool) -> PackedArgument:
        """Scalars stay on the host. Tensors go to the memory where the entry function expects them."""
        value = self._values[name]
        if scalar:
            return PackedArgument.describe(value, value.ctypes.data, MemoryKind.HOST, scalar=True)
        handle = self._handles[name] = self._memories[name].allocate(value.nbytes)
        self._record_copy(name, "to-device", self._memories[name].write(handle, value))
        release_mapped_pages()
        return self._describe(name)

    def _describe(self, name: str) -> PackedArgument:
        kind = MemoryKind.HOST if isinstance(self._memories[name], HostMemory) else MemoryKind.DEVICE
        return PackedArgument.describe(self._values[name], self._handles[name], kind)

    def _record_copy(self, name: str, direction: Literal["to-device", "to-host"], ms: float) -> None:
        if not isinstance(self._memories[name], HostMemory):
            self.copies.append(CopyTiming(name=name, direction=direction, bytes=self._values[name].nbytes, ms=ms))


def _as_in_c(value: Array) -> Array:
    """Row-major, aligned, and in this machine's byte order."""
    return np.require(value, value.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])
