"""Reads the generated sources for a timeline: where each function came from, and where the entry calls the others.

Host functions call each other without the runtime's knowing. So the recorded call runs a copy of the host program in
which the entry reports each of its calls. The program that is timed has no such probes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from compiler.results.bundle import BuiltProgram
from compiler.results.trace import LineOrigin

RETURNED = -1  # what a probe reports after a call; before it, the call's position among `Sources.calls`

_DEFINITION = re.compile(r"(?:define [^@]*@|__kernel .*\bvoid )([\w.]+)\(")
_CALL = re.compile(r"= call i32 (?:@(host\.[\w.]+)|%)")
_LOOKUP = re.compile(r"@registry\.find\(ptr @name\.(\w+)")
_LOOP = re.compile(r'"?(?:for|while)\.')


class CallSite(NamedTuple):
    row: int  # in the LLVM source, from 0
    symbol: str
    origin: LineOrigin


class LineSources:
    def __init__(self, program: BuiltProgram) -> None:
        self._rows = program.llvm.split("\n")
        host = _functions(self._rows)
        entry = host.get(program.entry, [])
        self.calls = self._calls(entry, program.llvm_origins)
        self.entry_has_loops = any(_LOOP.match(self._rows[row]) for row in entry)
        self._of_calls = {key for call in self.calls for key in call.origin}
        self._origins = {name: _joined(rows, program.llvm_origins) for name, rows in host.items()}
        for name, rows in _functions(program.opencl.split("\n")).items():
            self._origins[name] = _joined(rows, program.opencl_origins)

    def origin_of(self, function: str) -> LineOrigin:
        return self._origins.get(function, [])

    def without_calls(self, origin: LineOrigin) -> LineOrigin:
        return [key for key in origin if key not in self._of_calls]

    def within(self, call: CallSite | None, origin: LineOrigin) -> LineOrigin:
        """Equal operators share one function, which has the origins of them all. Only this call's belong to its bar."""
        return list(dict.fromkeys([*call.origin, *self.without_calls(origin)] if call else origin))

    def with_probes(self, address: int) -> str:
        """The LLVM source, with a call of the `void (i32)` at that address on both sides of each of `calls`."""
        rows, probe = list(self._rows), f"  call void inttoptr (i64 {address} to ptr)"
        for position, call in enumerate(self.calls):
            rows[call.row] = f"{probe}(i32 {position})\n{rows[call.row]}\n{probe}(i32 {RETURNED})"
        return "\n".join(rows)

    def _calls(self, entry: Sequence[int], origins: Sequence[LineOrigin]) -> list[CallSite]:
        calls, looked_up = [], ""
        for row in entry:
            code = self._rows[row].partition(";")[0]
            if found := _LOOKUP.search(code):
                looked_up = f"host.{found[1]}"  # a packed call finds its callee just before it calls it
            elif found := _CALL.search(code):
                calls.append(CallSite(row, found[1] or looked_up, _joined([row], origins)))
        return calls


def _functions(rows: Sequence[str]) -> dict[str, list[int]]:
    """The rows of each host function or kernel, by its name."""
    functions: dict[str, list[int]] = {}
    current: list[int] = []
    for row, text in enumerate(rows):
        if found := _DEFINITION.match(text):
            current = functions[found[1]] = []
        current.append(row)
        if text == "}":
            current = []
    return functions


def _joined(rows: Sequence[int], origins: Sequence[LineOrigin]) -> LineOrigin:
    return list(dict.fromkeys(key for row in rows if row < len(origins) for key in origins[row]))
