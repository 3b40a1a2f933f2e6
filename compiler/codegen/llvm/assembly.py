"""The assembly of the optimised module, with a line map.

LLVM carries debug locations through every optimisation, so we compile a copy of the IR in which each instruction has
one. Its "line number" is a position in our list of origins. The `.loc` directives that come out are read and removed.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from compiler.codegen.llvm.writer import LOOP_HINTS, LlvmLine
from compiler.ir.origin import NOWHERE, Origin
from compiler.results.line_origin import LineOrigin
from compiler.results.trace import GeneratedSource, SourceFunction
from compiler.targets.llvm_machine import optimize

_DEBUG_HEADER = (  # from !2 on, after the hints for loops
    '!DIFile(filename: "program", directory: "")',
    "distinct !DICompileUnit(language: DW_LANG_C, file: !2, isOptimized: true, emissionKind: DebugDirectivesOnly)",
    "!DISubroutineType(types: !{})",
    '!{i32 2, !"Debug Info Version", i32 3}',
    '!{i32 2, !"Dwarf Version", i32 4}',
)

_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_SECTION = re.compile(r"\s*\.(section|text|data)\b")
_SYMBOL = re.compile(r'"?([A-Za-z_][\w.]*)"?:')
_INSTRUCTION = re.compile(r"\s+[a-zA-Z]")
_CLUTTER = re.compile(r"\s*((#|//|;|@)\s|\.file\b|\.cfi_|\.size\b|\.?L\.?(tmp|func_begin|func_end)\d+:|$)")


def assemble(lines: Sequence[LlvmLine], machine: Any) -> GeneratedSource:
    origins = list(dict.fromkeys([NOWHERE, *(line.origin for line in lines)]))  # to LLVM, line 0 is "no line"
    text = machine.emit_assembly(optimize(_with_debug_locations(lines, origins), machine))
    return _read_locations(text, [origin.for_line_map() for origin in origins])


def _with_debug_locations(lines: Sequence[LlvmLine], origins: Sequence[Origin]) -> str:
    numbers = {origin: number for number, origin in enumerate(origins)}
    metadata = dict(enumerate(_DEBUG_HEADER, start=len(LOOP_HINTS)))
    code = []
    for line in lines:
        if line.role == "define":
            scope = len(LOOP_HINTS) + len(metadata)
            code.append(f"{line.code.removesuffix('{')}!dbg !{scope} {{")
            place = f"file: !2, line: {numbers[line.origin]}, scopeLine: {numbers[line.origin]}"
            metadata[scope] = (
                f'distinct !DISubprogram(name: "f", {place}, type: !4, spFlags: DISPFlagDefinition, unit: !3)'
            )
        elif line.role == "instruction":
            code.append(f"{line.code}, !dbg !DILocation(line: {numbers[line.origin]}, scope: !{scope})")
        else:
            code.append(line.code)
    code += ["!llvm.dbg.cu = !{!3}", "!llvm.module.flags = !{!5, !6}"]
    code += [f"!{number} = {node}" for number, node in metadata.items()]
    return "\n".join(code)


def _read_locations(assembly: str, origins: Sequence[LineOrigin]) -> GeneratedSource:
    kept: list[tuple[str, LineOrigin]] = []
    current: LineOrigin = []
    in_metadata = False
    for line in assembly.splitlines():
        if _SECTION.match(line):
            in_metadata = re.search(r"\.debug[_$]|__DWARF|\.note\.|\.custom_section", line) is not None
        if location := _LOCATION.match(line):
            current = origins[int(location[1])]
        elif not in_metadata and not _CLUTTER.match(line):
            kept.append((line.expandtabs(), current if _INSTRUCTION.match(line) else []))
    labels = (_SYMBOL.match(line) for line, _ in kept)
    functions = [SourceFunction(name=label[1], line=number) for number, label in enumerate(labels) if label]
    return GeneratedSource("".join(f"{line}\n" for line, _ in kept), [origin for _, origin in kept], functions)
