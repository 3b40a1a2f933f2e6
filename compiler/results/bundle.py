"""All that a device worker needs to run a compiled program and judge its outputs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from compiler.common.arrays import Array, as_bytes
from compiler.common.contents import PIECE_BYTES, Contents, in_pieces
from compiler.common.record import Record
from compiler.common.side import Side
from compiler.job.machine import Host
from compiler.results.line_origin import LineOrigin
from compiler.results.suspect import Suspect
from compiler.results.work import KernelOutline


class Argument(Record):
    """One argument of the host program's entry function."""

    name: str
    scalar: bool = False
    on_host: bool = False  # a tensor in the host's memory, though the program's others are on the device
    is_result: bool = False  # of a graph: each call overwrites all of it, and reads none of what it held
    output: str | None = None  # its key among the outputs, if the program writes it
    shape_holder: str | None = None  # the argument that is given this output's shape, if that depends on data
    origin: LineOrigin = []


class LaunchSite(Record):
    """A place in the host program that launches a kernel. The host code passes its index."""

    kernel: str
    lines: list[int]
    is_library: bool = False  # then `kernel` names a routine, such as "clblast.gemm"


class CallSite(Record):
    """A place where the entry function calls another host function."""

    line: int  # of the LLVM source, from 0
    symbol: str
    origin: LineOrigin


class Original(Record):
    """The program as parsed, for `compiler/disputes.py` to evaluate again."""

    text: str
    inputs: list[str]  # the names of its parameters' values, in order
    shapes: dict[str, tuple[int, ...]]  # of those values and of its constants, by name
    owed: int


class EngineJob(Record):
    """For a program that runs on its engine's own runtime."""

    engine: str
    job: str  # as that engine takes it
    is_graph: bool
    returns: str | None = None  # the type of a loop function's scalar result


class BuiltProgram(Record):
    format: Literal[1] = 1
    entry: str  # the symbol in `llvm`
    llvm: str = ""
    opencl: str = ""  # empty when there is no kernel
    opencl_origins: list[LineOrigin] = []
    generated_opencl: str = ""  # if `opencl` is the user's edit of it
    engine_job: EngineJob | None = None  # in place of those sources
    host: Host
    memory: Side  # whose memory the entry's buffers live in
    device: str | None = None  # the id of the device that it was compiled for
    arguments: list[Argument]
    launch_sites: list[LaunchSite] = []
    call_sites: list[CallSite] = []
    entry_has_loops: bool = False
    function_origins: dict[str, LineOrigin] = {}  # of all the lines of each host function and kernel, by its symbol
    outlines: dict[str, KernelOutline] = {}  # by the kernel's name
    repeat: int
    unchecked_reason: str = ""  # why there are no expected outputs, if there are none
    original: Original | None = None  # if the slack is not complete
    suspect: Suspect | None = None

    @property
    def libraries(self) -> list[str]:
        return sorted({site.kernel.partition(".")[0] for site in self.launch_sites if site.is_library})

    @property
    def has_parallel_loops(self) -> bool:
        return "@runtime.parallel_for" in self.llvm


@dataclass(frozen=True)
class Bundle:
    program: BuiltProgram
    values: dict[str, Array]  # by argument name, for every argument; constants and zeroed outputs included
    expected: dict[str, Array]  # by output key
    slack: dict[str, Array]  # by output key: what the reference knows may differ, see `reference/compare.py`
    original_values: dict[str, Array] = field(default_factory=dict)  # those of `program.original` that `values` lacks
    files: dict[str, Array] = field(default_factory=dict)  # the bytes of those that `program.engine_job` needs

    def pieces(self) -> Iterator[bytes]:
        """The length of a header, that header, and the arrays' own bytes. No large array is copied whole."""
        arrays = [(group, name, np.asarray(each)) for group in _GROUPS for name, each in getattr(self, group).items()]
        listed = [(group, name, array.dtype.name, array.shape) for group, name, array in arrays]
        header = BundleHeader(program=self.program, arrays=listed).model_dump_json().encode()
        pending = bytearray(len(header).to_bytes(_ALIGNMENT) + header + bytes(-len(header) % _ALIGNMENT))
        for _, _, array in arrays:
            for piece in in_pieces(as_bytes(np.ascontiguousarray(array, array.dtype.name)).data):
                pending += piece
                if len(pending) >= PIECE_BYTES:
                    yield bytes(pending)
                    pending.clear()
            pending += bytes(-array.nbytes % _ALIGNMENT)
        yield bytes(pending)

    def to_bytes(self) -> bytes:
        return b"".join(self.pieces())

    @classmethod
    def from_bytes(cls, data: Contents) -> Bundle:
        """Its arrays are views of `data`, and cannot be written."""
        end = _ALIGNMENT + int.from_bytes(data[:_ALIGNMENT])
        header = BundleHeader.model_validate_json(data[_ALIGNMENT:end])
        groups: dict[str, dict[str, Array]] = {group: {} for group in _GROUPS}
        for group, name, dtype, shape in header.arrays:
            start = end + -end % _ALIGNMENT
            groups[group][name] = array = np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)
            end = start + array.nbytes
        return cls(header.program, **groups)


class BundleHeader(Record):
    program: BuiltProgram
    arrays: list[tuple[str, str, str, tuple[int, ...]]]  # each one's group, name, element type and shape


_GROUPS = ("values", "expected", "slack", "original_values", "files")
_ALIGNMENT = 64
