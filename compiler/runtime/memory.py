"""Memory for a running program: the host's own, and a pool in front of the host's or a device's."""

from __future__ import annotations

import time
from collections import defaultdict
from typing import Protocol

import numpy as np

from compiler.common import limits
from compiler.common.arrays import Array, as_bytes
from compiler.common.diagnostic import DiagnosticError
from compiler.targets.host_abi import HOST_ALIGNMENT

MAX_IDLE_BLOCKS = 4096


class Memory(Protocol):
    """A block is known by its handle: an address on the host, and any number but 0 on a device."""

    def allocate(self, size: int) -> int: ...

    def release(self, handle: int) -> None: ...

    def write(self, handle: int, source: Array) -> float:
        """Copies a contiguous array in, and returns the milliseconds that it took."""

    def read(self, handle: int, destination: Array) -> float:
        """Copies out into a contiguous array, and returns the milliseconds that it took."""


class HostMemory:
    def __init__(self) -> None:
        self._blocks: dict[int, Array] = {}

    def allocate(self, size: int) -> int:
        try:
            padded = np.empty(size + HOST_ALIGNMENT, np.uint8)
        except MemoryError:
            raise out_of_memory("The host", size) from None
        skipped = -padded.ctypes.data % HOST_ALIGNMENT
        address: int = padded.ctypes.data + skipped
        self._blocks[address] = padded[skipped : skipped + size]
        return address

    def release(self, handle: int) -> None:
        del self._blocks[handle]

    def write(self, handle: int, source: Array) -> float:
        return _timed_copy(self._blocks[handle], source)

    def read(self, handle: int, destination: Array) -> float:
        return _timed_copy(destination, self._blocks[handle])


def _timed_copy(destination: Array, source: Array) -> float:
    start = time.perf_counter()
    np.copyto(as_bytes(destination), as_bytes(source))
    return (time.perf_counter() - start) * 1000


def out_of_memory(subject: str, size: int) -> DiagnosticError:
    message = f"{subject} has no room for a buffer of {size / 2**20:,.0f} MB."
    return DiagnosticError.saying("limit-exceeded", message, "Use smaller shapes.")


class Pool:
    """Keeps freed blocks for the next request of the same size, so that repeated calls do not time the allocator."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._sizes: dict[int, int] = {}  # of the blocks in use, by handle
        self._idle: defaultdict[int, list[int]] = defaultdict(list)  # handles, by size
        self._held_bytes = 0  # in use or idle
        self._held_blocks = 0

    def allocate(self, size: int) -> int:
        idle = self._idle.get(size)
        handle = idle.pop() if idle else self._new_block(size)
        self._sizes[handle] = size
        return handle

    def free(self, handle: int) -> None:
        self._idle[self._sizes.pop(handle)].append(handle)

    def _new_block(self, size: int) -> int:
        is_full = self._held_bytes + size > limits.allowed("tensor_mb")
        if is_full or self._held_blocks - len(self._sizes) > MAX_IDLE_BLOCKS:
            self._release_idle_blocks()
        subject = "With this one, the program's temporary buffers take"
        limits.require("tensor_mb", subject, self._held_bytes + size, "Use smaller shapes")
        handle = self._memory.allocate(size)
        self._held_bytes += size
        self._held_blocks += 1
        return handle

    def _release_idle_blocks(self) -> None:
        for handles in self._idle.values():
            for handle in handles:
                self._memory.release(handle)
        self._idle.clear()
        self._held_bytes, self._held_blocks = sum(self._sizes.values()), len(self._sizes)
