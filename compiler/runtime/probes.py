"""Lets a timeline see where the entry calls the other host functions.

Host functions call each other without the runtime's knowing. So the recorded call runs a copy of the host program in
which the entry reports each of its calls. The program that is timed has no such probes.
"""

from __future__ import annotations

from compiler.results.bundle import BuiltProgram

RETURNED = -1  # what a probe reports after a call; before it, the call's position among `call_sites`


def with_probes(program: BuiltProgram, address: int) -> BuiltProgram:
    """With a call of the `void (i32)` at that address on both sides of each call site."""
    lines, probe = program.llvm.split("\n"), f"  call void inttoptr (i64 {address} to ptr)"
    for position, site in enumerate(program.call_sites):
        lines[site.line] = f"{probe}(i32 {position})\n{lines[site.line]}\n{probe}(i32 {RETURNED})"
    return program.replace(llvm="\n".join(lines))
