"""Compiles the host program's LLVM IR and loads it into this process."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from compiler.common.arrays import Array
from compiler.common.diagnostic import DiagnosticError
from compiler.common.side import Side
from compiler.results.bundle import BuiltProgram
from compiler.runtime.half import half_conversions
from compiler.runtime.host import processor_name, this_host
from compiler.targets.host_abi import ELEMENT_TYPES, SCALAR_RANK, MemoryKind
from compiler.targets.llvm_machine import optimize, target_machine

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int32, ctypes.c_void_p)
_ALIASES = {"amd64": "x86_64", "arm64": "aarch64", "macosx": "darwin", "macos": "darwin"}
_SYSTEMS = ("linux", "darwin", "windows", "freebsd")


class PackedArgument(ctypes.Structure):
    """`lowerlab_argument` in `docs/internals/host-abi.md`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_int32),
        ("memory", ctypes.c_int32),
    )

    @classmethod
    def describe(cls, value: Array, data: int, memory: MemoryKind, *, scalar: bool = False) -> PackedArgument:
        """`data` is the address of the value's elements, or their handle on the device."""
        shape = (ctypes.c_int64 * value.ndim)(*value.shape)
        dtype = ELEMENT_TYPES.index(value.dtype.name) if value.dtype.name in ELEMENT_TYPES else -1
        return cls(data, shape, SCALAR_RANK if scalar else value.ndim, dtype, memory)


def pack(arguments: Sequence[PackedArgument]) -> ctypes.Array[PackedArgument]:
    return (PackedArgument * len(arguments))(*arguments)


class JitEntry:
    """The host program's entry function, ready to be called."""

    def __init__(self, program: BuiltProgram) -> None:
        linker = llvm.JITLibraryBuilder().add_object_img(_machine_code(program)).export_symbol(program.entry)
        if "half" in program.llvm:
            host = program.host
            linker.add_object_img(_compile(half_conversions(host.triple), host.triple, host.cpu, host.features))
        # The code is unloaded when these two go. JITLink keeps an object's sections together. The default linker may
        # map them over 2 GB apart in a large process, and then aborts it.
        self._jit = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        self._library = linker.link(self._jit, "program")
        self._function = _ENTRY(self._library[program.entry])

    def __call__(self, runtime: Any, arguments: ctypes.Array[PackedArgument], context: int | None) -> int:
        status: int = self._function(ctypes.addressof(runtime), arguments, len(arguments), context)
        return status

    def close(self) -> None:
        """The library must go before the JIT that holds it."""
        self._library.close()
        self._jit.close()


def warm_up() -> None:
    """LLVM sets much up at its first use."""
    host = this_host()
    _compile(half_conversions(host.triple), host.triple, host.cpu, host.features)


def _machine_code(program: BuiltProgram) -> bytes:
    """The program as an object file, provided that this processor can run it."""
    wanted, here = program.host, this_host()
    if _platform(wanted.triple) != _platform(here.triple):
        raise _foreign(program, f"it was compiled for `{wanted.triple}`, and this machine is `{here.triple}`")
    code = _compile(program.llvm, wanted.triple, wanted.cpu, wanted.features)
    if wanted != here:
        # Code for another model may still run. It does if it comes out the same without the features that we lack.
        lacking = [feature for feature in here.features.split(",") if feature.startswith("-")]
        features = ",".join(filter(None, (wanted.features, *lacking)))
        if code != _compile(program.llvm, wanted.triple, wanted.cpu, features):
            raise _foreign(program, f"it was compiled for instructions that this processor ({processor_name()}) lacks")
    return code


def _compile(text: str, triple: str, cpu: str, features: str) -> bytes:
    machine = target_machine(triple, cpu, features)
    code: bytes = machine.emit_object(optimize(text, machine))
    return code


def _platform(triple: str) -> tuple[str, list[str]]:
    """The architecture and the operating system. A triple may leave out its vendor, so position tells little."""
    architecture, *rest = triple.split("-")
    names = [part.rstrip("0123456789.") for part in rest]
    systems = [system for name in names if (system := _ALIASES.get(name, name)) in _SYSTEMS]
    return _ALIASES.get(architecture, architecture), systems + [part for part in rest if part.endswith("x32")]


def _foreign(program: BuiltProgram, reason: str) -> DiagnosticError:
    option = "target" if program.memory is Side.HOST else "host"
    return DiagnosticError.saying(
        "foreign-host",
        f"The host program was not run: {reason}. Its passes, LLVM IR and assembly are complete.",
        f"To run it here, use a plain `--{option} llvm`. To only read the code, use `lowerlab compile`.",
        fix_options={option: "llvm", "host": "llvm"},
    )
