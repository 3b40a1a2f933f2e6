"""One OpenCL device at work: its memory, its built kernels, and the queue that runs and times them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import pyopencl as cl

from compiler.common.arrays import Array, as_bytes
from compiler.common.diagnostic import DiagnosticError
from compiler.job.machine import Device
from compiler.results.line_origin import LineOrigin
from compiler.runtime.build_log import too_much_local_memory
from compiler.runtime.events import Commands, Enqueued
from compiler.runtime.launch import LaunchGrid, Scalars, SiteUse, group_too_large
from compiler.runtime.memory import out_of_memory
from compiler.runtime.programs import build_program

MAX_PENDING_LAUNCHES = 4096  # a host loop may launch without end, and every event takes memory

_GROUP_SIZE_STATUSES = (cl.status_code.INVALID_WORK_GROUP_SIZE, cl.status_code.INVALID_WORK_ITEM_SIZE)
_KERNEL_MEMORIES = (cl.kernel_work_group_info.LOCAL_MEM_SIZE, cl.kernel_work_group_info.PRIVATE_MEM_SIZE)
_MEMORY_STATUSES = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)


class DeviceMemory:
    def __init__(self, commands: Commands, name: str) -> None:
        self._commands = commands
        self._name = name
        self._handles = itertools.count(1)
        self.buffers: dict[int, cl.Buffer] = {}

    def allocate(self, size: int) -> int:
        context = self._commands.queue.context
        try:
            buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, max(size, 1))  # OpenCL has no empty ones
        except cl.Error as error:
            raise out_of_memory(self._name, size) from error
        handle = next(self._handles)
        self.buffers[handle] = buffer
        return handle

    def release(self, handle: int) -> None:
        del self.buffers[handle]  # the driver keeps the memory until the kernels that use it have run

    def write(self, handle: int, source: Array) -> float:
        return self._copy(self.buffers[handle], as_bytes(source)) if source.size else 0.0

    def read(self, handle: int, destination: Array) -> float:
        return self._copy(as_bytes(destination), self.buffers[handle]) if destination.size else 0.0

    def duplicate(self, destination: int, source: int, size: int) -> None:
        self._copy(self.buffers[destination], self.buffers[source], byte_count=size)

    def _copy(self, destination: cl.Buffer | Array, source: cl.Buffer | Array, **extent: Any) -> float:
        try:
            copy = self._commands.enqueue(cl.enqueue_copy, destination, source, **extent)
        except cl.Error as error:
            raise _driver_failure(self._name, "copy a tensor", error.code) from error
        self._commands.latest = (copy,)
        return _duration_ms(copy, self._name, "copy a tensor")


class DeviceQueue:
    """Commands run in the order given, so a freed buffer can be handed out again at once."""

    def __init__(self, description: Device, device: cl.Device) -> None:
        self.description = description
        self.device = device
        properties = cl.command_queue_properties.PROFILING_ENABLE
        try:
            self._queue = cl.CommandQueue(_context(device), device, properties)
        except cl.Error as error:
            raise _driver_failure(description.name, "start", error.code) from error
        self.commands = Commands(self._queue)
        self.memory = DeviceMemory(self.commands, description.name)
        self._program: cl.Program | None = None
        self._kernels: dict[int, cl.Kernel] = {}
        self._arguments: dict[cl.Kernel, Sequence[int | bytes]] = {}  # as they were last set
        self._pending: list[tuple[SiteUse, str, Enqueued, Enqueued | None]] = []
        self._uses: dict[int, SiteUse] = {}

    def build(self, source: str, origins: Sequence[LineOrigin] = (), *, optimises: bool = True) -> None:
        self._program = build_program(self._queue.context, self.description.name, source, origins, optimises=optimises)
        self._kernels, self._arguments = {}, {}

    def prepare(self, site: int, name: str, arguments: Sequence[int | bytes], grid: LaunchGrid) -> Callable[[], None]:
        """A function that queues the kernel. An argument is a buffer's handle or a scalar's bytes.

        Each site has a kernel object of its own, so that its arguments stay set from one call to the next.
        """
        kernel = self._kernels.get(site) or self._kernels.setdefault(site, self._load_kernel(name))
        earlier = self._arguments.pop(kernel, ())
        for position, (argument, old) in enumerate(itertools.zip_longest(arguments, earlier)):
            if argument != old:  # no handle is used twice, so an equal one is the same buffer
                kernel.set_arg(position, self.memory.buffers[argument] if isinstance(argument, int) else argument)
        self._arguments[kernel] = arguments
        scalars = tuple(b"%d" % arguments.index(each) if isinstance(each, int) else each for each in arguments)
        return partial(self._launch, site, name, kernel, grid, grid.global_size, scalars)

    def _launch(
        self, site: int, name: str, kernel: cl.Kernel, grid: LaunchGrid, global_size: tuple[int, ...], scalars: Scalars
    ) -> None:
        try:
            event = self.commands.enqueue(cl.enqueue_nd_range_kernel, kernel, global_size, grid.group_size)
        except cl.Error as error:
            raise self._refusal(name, kernel, grid, error.code) from error
        self._queued(site, name, grid, scalars, event)

    def _refusal(self, name: str, kernel: cl.Kernel, grid: LaunchGrid, status: int) -> DiagnosticError:
        if status not in (*_GROUP_SIZE_STATUSES, cl.status_code.OUT_OF_RESOURCES):
            return _driver_failure(self.description.name, f"launch `{name}`", status)
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device)
        if status in _GROUP_SIZE_STATUSES:
            return group_too_large(
                name, grid, f"the driver refuses that shape for this kernel, which may have up to {limit}"
            )
        if math.prod(grid.group_size) > limit:
            reason = f"this kernel takes so many registers that {self.description.name} has room for only {limit}"
            return group_too_large(name, grid, reason)
        local, private = (kernel.get_work_group_info(each, self.device) for each in _KERNEL_MEMORIES)
        return DiagnosticError.saying(
            "device-failed",
            f"{self.description.name} has no room to launch `{name}`: the driver answers `CL_OUT_OF_RESOURCES`. "
            f"A group takes {local:,} bytes of local memory, and each work-item {private:,} of private memory.",
            "Use smaller local arrays, tiles or work-groups, or stop other programs that use the device's memory.",
        )

    @property
    def handle(self) -> int:
        """The `cl_command_queue`."""
        return self._queue.int_ptr

    @contextmanager
    def timed(self, site: int, name: str, scalars: Scalars) -> Iterator[None]:
        """Times whatever a library queues, between two markers. Its own event would cover only its last kernel."""
        before = self.commands.enqueue(cl.enqueue_marker)
        yield
        self._queued(site, name, LaunchGrid((), ()), scalars, self.commands.enqueue(cl.enqueue_marker), before)

    def _queued(
        self, site: int, name: str, grid: LaunchGrid, scalars: Scalars, event: Enqueued, since: Enqueued | None = None
    ) -> None:
        use = self._uses.get(site) or self._uses.setdefault(site, SiteUse(grid))
        use.note(scalars)
        self.commands.latest = (since, event) if since else (event,)
        self._pending.append((use, name, event, since))
        if len(self._pending) >= MAX_PENDING_LAUNCHES:
            self._read_events()

    def finish(self) -> None:
        try:
            self._queue.finish()
        except cl.Error as error:
            self._read_events()  # an event can say which kernel it was
            raise _driver_failure(self.description.name, "run the kernels", error.code) from error

    def take_site_uses(self) -> dict[int, SiteUse]:
        """What each launch site has done since this was last asked. Raises if any of its kernels failed."""
        self._read_events()
        uses, self._uses = self._uses, {}
        return uses

    def _read_events(self) -> None:
        pending, self._pending = self._pending, []
        for use, name, event, since in pending:
            use.ms += _duration_ms(event, self.description.name, f"run `{name}`")
            use.ms += (event.stamps().start - since.stamps().end) / 1e6 if since else 0.0
            use.launches += 1

    def _load_kernel(self, name: str) -> cl.Kernel:
        assert self._program is not None, "a kernel was launched before any was built"
        kernel = cl.Kernel(self._program, name)
        needed = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self.device)
        needed //= 2 if self.description.driver.startswith("rusticl 22.") else 1  # which counts each array twice
        if needed > (available := self.device.local_mem_size):  # PoCL would abort the process
            raise DiagnosticError(too_much_local_memory(name, needed, available, self.description.name))
        return kernel


@cache
def _context(device: cl.Device) -> cl.Context:
    """Kept for good, since a driver may unload its compiler with the last context, and loading it is slow."""
    return cl.Context([device])


def _duration_ms(command: Enqueued, device_name: str, action: str) -> float:
    """Waits for a command. Some drivers admit to a failure nowhere but in the event's status."""
    try:
        command.event.wait()
        status: int = command.event.command_execution_status
    except cl.Error as error:
        status = error.code
    if status != cl.command_execution_status.COMPLETE:
        raise _driver_failure(device_name, action, status)
    _, start, end = command.stamps()
    return (end - start) / 1e6


def _driver_failure(device_name: str, action: str, status: int) -> DiagnosticError:
    name = next((f"CL_{name}" for name, value in vars(cl.status_code).items() if value == status), f"status {status}")
    message = f"{device_name} could not {action}: the driver answers `{name}`."
    if status in _MEMORY_STATUSES:
        return DiagnosticError.saying("limit-exceeded", message, "Use smaller shapes.")
    if status == cl.status_code.OUT_OF_RESOURCES:  # not at a launch, where it means what it says
        message += " That is how a GPU tells of an access outside a buffer, or of a kernel that its watchdog stopped."
        fix = "Seek the access with `--check`. On a GPU that drives a screen, keep each kernel to a second or two."
        return DiagnosticError.saying("device-failed", message, fix, fix_options={"check": True})
    fix = "Try smaller work-groups and tiles, and test the driver with `lowerlab devices`."
    return DiagnosticError.saying("device-failed", message, fix)
