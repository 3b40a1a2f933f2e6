"""The files of an exported project. Those that are the same for every program are in `files/`."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import resources

from compiler.common.side import Side
from compiler.export.headers import Headers
from compiler.export.libraries import libraries_called, libraries_source
from compiler.ir.module import Module
from compiler.results.bundle import BuiltProgram, Bundle
from compiler.results.project import pack_project
from compiler.runtime.half import half_conversions
from compiler.targets.llvm_machine import optimize, target_machine

_MAKEFILE = """\
CFLAGS ?= -std=c99 -O2 -Wall -Wextra
LDLIBS = {libraries}
RUNTIME = {runtime}

# RUN may name an emulator, for a host that is not this machine.
test: test_model
\t$(RUN) ./test_model

test_model: test.c $(RUNTIME) host.o $(wildcard *.h)
\t$(CC) $(CFLAGS) $(CPPFLAGS) $(LDFLAGS) -o $@ test.c $(RUNTIME) host.o $(LDLIBS)

clean:
\trm -f test_model

.PHONY: test clean
"""

_README = """\
# {entry}, exported from lowerlab

`make test` builds it, runs it on the inputs in `data/`, and fails unless every output is right.{caveats}
It needs {needs}.

`host.o` is `host.ll` compiled for `{triple}` ({cpu}). On another kind of machine, export it again with
`--host "llvm -mtriple=..."`, or cross-compile with `make CC=... test_model`.{kernels}{threads}

To call it from your own code, read `model.h` and the end of `test.c`.{unchecked}
"""
_THREADS = "\n\nIts parallel loops use every core if you build it with OpenMP, as `make CFLAGS='-O2 -fopenmp'` does."


def export_project(module: Module, bundle: Bundle, profile: str, caveats: Sequence[str]) -> bytes:
    """A zip archive, from the final module and its bundle. `caveats` limit what its test shows."""
    program, headers = bundle.program, Headers(module, bundle)
    uses_device = program.memory is Side.DEVICE
    fixed = ["lowerlab.h", "runtime.c", "test.c", *(["device.h", "opencl.c"] if uses_device else [])]
    llvm = _self_contained(program)
    machine = target_machine(program.host.triple, program.host.cpu, program.host.features)
    texts = {
        "README.md": _readme(module.entry, program, profile, caveats),
        "Makefile": _makefile(program),
        "host.ll": llvm,
        "model.h": headers.model(),
        "test_case.h": headers.test_case(),
        **({"kernels.cl": program.opencl} if uses_device else {}),
        **({"libraries.c": libraries_source(program)} if libraries_called(program) else {}),
    }
    return pack_project(
        {name: text.encode() for name, text in texts.items()}
        | {name: resources.files(__package__).joinpath("files", name).read_bytes() for name in fixed}
        | {"host.o": machine.emit_object(optimize(llvm, machine))}
        | headers.files
    )


def _self_contained(program: BuiltProgram) -> str:
    """On x86-64, GCC before 12 lacks the conversions of halves. Ours are weak, so that they clash with none."""
    if "half" not in program.llvm or not program.host.triple.startswith(("x86_64", "amd64")):
        return program.llvm
    return program.llvm + half_conversions(program.host.triple).replace("define ", "define weak hidden ")


def _makefile(program: BuiltProgram) -> str:
    if program.memory is not Side.DEVICE:
        return _MAKEFILE.format(libraries="-lm", runtime="runtime.c")
    opencl = "-framework OpenCL" if "apple" in program.host.triple else "-lOpenCL"
    flags = [library.link_flag for library in libraries_called(program)]
    runtime = "runtime.c opencl.c" + " libraries.c" * bool(flags)
    return _MAKEFILE.format(libraries=" ".join([*flags, opencl, "-lm"]), runtime=runtime)


def _readme(entry: str, program: BuiltProgram, profile: str, caveats: Sequence[str]) -> str:
    uses_device = program.memory is Side.DEVICE
    kernels = (
        f"\n\n`kernels.cl` is scheduled for {profile}, and is built when the program starts. It runs on a GPU if there"
        "\nis one; set `LOWERLAB_DEVICE` to part of a device's name to choose."
    )
    libraries = "".join(f", and {each.name} with its `{each.c_header}`" for each in libraries_called(program))
    return _README.format(
        entry=entry,
        caveats="".join(f"\nNote: {each}." for each in caveats),
        needs=f"a C compiler, and OpenCL's headers, loader and a driver{libraries}"
        if uses_device
        else "only a C compiler",
        triple=program.host.triple,
        cpu=program.host.cpu or "any such processor",
        kernels=kernels if uses_device else "",
        threads=_THREADS if program.has_parallel_loops else "",
        unchecked=f"\n\nThe test cannot pass. {program.unchecked_reason}" if program.unchecked_reason else "",
    )
