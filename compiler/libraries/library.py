"""What we declare about a library. Declaring loads nothing: only a device worker opens the library itself."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from compiler.common.counts import counted
from compiler.common.diagnostic import DiagnosticError
from compiler.ir import build
from compiler.ir.dtype import INT64, DType
from compiler.ir.expr import Buffer, Expr
from compiler.ir.origin import Origin
from compiler.ir.stmt import CallLibrary
from compiler.libraries.patterns import Pattern


class BufferParameter(NamedTuple):
    name: str
    dtype: DType
    shape: tuple[str, ...]  # names of the routine's integers
    is_written: bool = False


@dataclass(frozen=True)
class Routine:
    """A function of the library. It takes device buffers, and then int64s."""

    library: str
    name: str
    buffers: tuple[BufferParameter, ...]
    integers: tuple[str, ...]
    meaning: Callable[..., None]  # does the same to NumPy arrays of the buffers' shapes
    work: Callable[..., tuple[int, int]]  # from the integers: floating-point operations, and bytes read and written
    first_calls: Sequence[Sequence[int]]  # the integers of small calls that make the library build its usual kernels
    c_body: str  # for exports: C that sees `queue` and each argument by name, and returns the library's status

    @property
    def full_name(self) -> str:
        return f"{self.library}.{self.name}"

    def call(self, buffers: Sequence[Buffer], integers: Sequence[Expr], origin: Origin) -> CallLibrary:
        args = (*(build.pointer(each, origin) for each in buffers), *(build.cast(each, INT64) for each in integers))
        written = frozenset(position for position, each in enumerate(self.buffers) if each.is_written)
        return CallLibrary(self.library, self.name, args, written, origin=origin)

    def shapes(self, integers: Sequence[int], capacities: Sequence[int]) -> list[tuple[int, ...]]:
        """The shape in which a call sees each buffer. Raises if a buffer has too few elements for it."""
        sizes = dict(zip(self.integers, integers, strict=True))
        shapes = [tuple(max(sizes[name], 0) for name in each.shape) for each in self.buffers]
        for parameter, shape, capacity in zip(self.buffers, shapes, capacities, strict=True):
            if (needed := math.prod(shape)) > capacity:
                message = (
                    f"`{self.full_name}` needs {' * '.join(parameter.shape)} = {counted(needed, 'element')} for "
                    f"`{parameter.name}`, but the buffer has {capacity:,}."
                )
                fix = "Pass the sizes that the buffers really have."
                raise DiagnosticError.saying("out-of-bounds", message, fix)
        return shapes


class DeviceContext(Protocol):
    """What the library keeps for one queue."""

    def enqueue(self, routine: str, buffers: Sequence[int], integers: Sequence[int]) -> int:
        """Queues a routine's work on `cl_mem` handles. Returns the library's status, which is 0 for success."""


@dataclass(frozen=True)
class Library:
    name: str
    patterns: Sequence[Pattern]  # where several match, the first wins
    routines: Mapping[str, Routine]
    open: Callable[[ctypes.CDLL, int], DeviceContext]  # from the library and a `cl_command_queue`
    c_header: str  # for exports, like the next
    link_flag: str
