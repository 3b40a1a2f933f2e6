"""The runtime's side of the host ABI: the table that generated code calls (`docs/internals/host-abi.md`)."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, c_char_p, c_int32, c_int64, c_void_p
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.results.bundle import LaunchSite
from compiler.results.report import CopyTiming
from compiler.results.timeline import HostWork
from compiler.runtime.jit import JitEntry, PackedArgument
from compiler.runtime.launch import LaunchGrid, at_line, check_grid
from compiler.runtime.libraries import Libraries
from compiler.runtime.memory import HostMemory, Pool
from compiler.runtime.team import Team
from compiler.targets.host_abi import BUFFER_SLOT, FAILURE, SLOT_BYTES, SUCCESS, MemoryKind

if TYPE_CHECKING:
    from compiler.runtime.opencl import DeviceQueue

MAX_TIMED_COPIES = 1000  # a host loop may copy without end

_ALLOCATE = CFUNCTYPE(c_void_p, c_void_p, c_int32, c_int64, c_int32)
_FREE = CFUNCTYPE(None, c_void_p, c_int32, c_void_p)
_LAUNCH = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_int32, c_char_p, c_char_p, c_void_p, *[c_int64] * 6)
_FAIL = CFUNCTYPE(None, c_void_p, c_char_p, c_int32)
_COPY = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_int32, c_void_p, c_int32, c_void_p, c_int64, c_char_p, c_int32)
_CALL_LIBRARY = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_int32, c_char_p, c_void_p)

_HANDLE = struct.Struct("P")

Watch = Callable[[HostWork, Callable[..., Any]], Callable[..., Any]]  # wraps an action, to see it being done


class Table(ctypes.Structure):
    """`lowerlab_runtime` in `docs/internals/host-abi.md`."""

    _fields_ = (
        ("allocate", _ALLOCATE),
        ("free", _FREE),
        ("launch", _LAUNCH),
        ("fail", _FAIL),
        ("copy", _COPY),
        ("call_library", _CALL_LIBRARY),
        ("parallel_for", c_void_p),
        ("team", c_void_p),  # no part of the ABI: it is where our `parallel_for` finds its threads
    )


class Runtime:
    def __init__(self, sites: Sequence[LaunchSite], device: DeviceQueue | None, team: Team | None = None) -> None:
        self._sites = sites
        self._team = team
        self._device = device
        self._queues = {id(device): device} if device else {}  # by the handle that host code knows as its context
        self._pools: dict[int, Pool] = {MemoryKind.HOST: Pool(HostMemory())}
        if device:
            self._pools[MemoryKind.DEVICE] = Pool(device.memory)
        self._libraries = Libraries()
        self._launches: dict[int, tuple[object, Callable[[], None]]] = {}  # each site's last, for the next call
        self._errors: list[BaseException] = []
        self.copies: list[CopyTiming] = []  # between the host and the device, in the latest call
        self._table = self._new_table(_unwatched)

    def call(self, entry: JitEntry, arguments: ctypes.Array[PackedArgument], watch: Watch | None = None) -> None:
        """Runs the host program and waits for its kernels. Raises whatever made it stop.

        A watched call has a table of its own, so that the others pay nothing for it.
        """
        self.copies = []
        self._errors.clear()
        table, watch = (self._new_table(watch), watch) if watch else (self._table, _unwatched)
        status = watch("entry", entry)(table, arguments, next(iter(self._queues), None))
        if self._device:
            watch("wait", self._device.finish)()
        if self._errors:
            raise self._errors[0]
        assert status == SUCCESS, "the host program failed without saying why"

    def close(self) -> None:
        """The table's functions refer to this object, and until that circle is broken its memory stays allocated."""
        del self._table, self._team

    def queue(self, context: int | None) -> DeviceQueue:
        assert context in self._queues, "the host program used the device without its context"
        return self._queues[context]

    def _new_table(self, watch: Watch) -> Table:
        return Table(
            _ALLOCATE(self._guarded(watch("allocate", self._allocate), on_error=None)),
            _FREE(self._guarded(watch("free", self._free), on_error=None)),
            _LAUNCH(self._guarded(watch("enqueue", self._launch), on_error=FAILURE)),
            _FAIL(self._guarded(self._fail, on_error=None)),
            _COPY(self._guarded(watch("copy", self._copy), on_error=FAILURE)),
            _CALL_LIBRARY(self._guarded(watch("enqueue", self._call_library), on_error=FAILURE)),
            *((self._team.parallel_for, self._team.address) if self._team else ()),
        )

    def _guarded(self, service: Callable[..., int | None], on_error: int | None) -> Callable[..., int | None]:
        """An exception cannot pass through machine code: ctypes would print it and return garbage. So we keep it."""

        def callback(_table: int, *arguments: Any) -> int | None:
            try:
                return service(*arguments)
            except BaseException as error:
                self._errors.append(error)
                return on_error

        return callback

    def _allocate(self, memory: int, size: int, line: int) -> int:
        try:
            return self._pools[memory].allocate(max(size, 0))
        except DiagnosticError as error:
            raise at_line(error.diagnostic, [line]) from error

    def _free(self, memory: int, handle: int) -> None:
        self._pools[memory].free(handle)

    def _launch(self, context: int | None, site: int, kernel: bytes, layout: bytes, slots: int, *extents: int) -> int:
        queue = self.queue(context)
        if min(extents) <= 0:
            return SUCCESS
        request = ctypes.string_at(slots, len(layout) * SLOT_BYTES), extents
        try:
            if site not in self._launches or self._launches[site][0] != request:
                name, grid = kernel.decode(), LaunchGrid(extents[:3], extents[3:])
                check_grid(name, grid, queue.description)
                self._launches[site] = (
                    request,
                    queue.prepare(site, name, _read_slots(layout.decode(), request[0]), grid),
                )
            self._launches[site][1]()
        except DiagnosticError as error:
            raise at_line(error.diagnostic, self._sites[site].lines) from error
        return SUCCESS

    def _copy(
        self,
        context: int | None,
        to_memory: int,
        to: int,
        from_memory: int,
        source: int,
        size: int,
        name: bytes,
        line: int,
    ) -> int:
        if size <= 0:
            return SUCCESS
        if to_memory == from_memory == MemoryKind.HOST:
            ctypes.memmove(to, source, size)
            return SUCCESS
        memory, inward = self.queue(context).memory, to_memory == MemoryKind.DEVICE
        if to_memory == from_memory:
            memory.duplicate(to, source, size)
            return SUCCESS
        at_host = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(source if inward else to))
        ms = memory.write(to, at_host) if inward else memory.read(source, at_host)
        if len(self.copies) < MAX_TIMED_COPIES:
            way: Literal["to-device", "to-host"] = "to-device" if inward else "to-host"
            lines = [line] if line else []
            self.copies.append(
                CopyTiming(name=name.decode(), direction=way, bytes=size, ms=ms, lines=lines, in_run=True)
            )
        return SUCCESS

    def _call_library(self, context: int | None, site: int, routine: bytes, slots: int) -> int:
        try:
            self._libraries.call(self.queue(context), site, routine.decode(), slots)
        except DiagnosticError as error:
            raise at_line(error.diagnostic, self._sites[site].lines) from error
        return SUCCESS

    def _fail(self, message: bytes, line: int) -> None:
        diagnostic = Diagnostic(
            code="assertion-failed",
            message=f"The program stopped at a failed check: {message.decode(errors='replace').rstrip('.')}.",
            fix="Give inputs for which the check holds, or change the check.",
        )
        raise at_line(diagnostic, [line])


def _unwatched(kind: HostWork, action: Callable[..., Any]) -> Callable[..., Any]:
    return action


def _read_slots(layout: str, slots: bytes) -> list[int | bytes]:
    """A handle for each buffer, and the bytes of each scalar."""
    return [
        _HANDLE.unpack_from(slots, start)[0] if letter == BUFFER_SLOT else slots[start : start + int(letter)]
        for letter, start in zip(layout, range(0, len(slots), SLOT_BYTES), strict=True)
    ]
