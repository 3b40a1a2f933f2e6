"""The list of functions that packed calls find by name, and the search through it."""

from __future__ import annotations

from collections.abc import Mapping

from compiler.codegen.llvm.values import Value
from compiler.codegen.llvm.writer import Globals, LlvmLine, LlvmWriter, c_identifier
from compiler.ir.dtype import HANDLE

# Only names that are in the list are ever looked for, so the search needs no other end.
_SEARCH = """\
define internal ptr @registry.find(ptr %wanted) noinline nounwind optnone {
entry:
  br label %compare
compare:
  %position = phi i32 [ 0, %entry ], [ %next, %compare ]
  %name.at = getelementptr { ptr, ptr }, ptr @registry, i32 %position, i32 0
  %name = load ptr, ptr %name.at
  %order = call i32 @strcmp(ptr %name, ptr %wanted)
  %same = icmp eq i32 %order, 0
  %next = add i32 %position, 1
  br i1 %same, label %found, label %compare
found:
  %function.at = getelementptr { ptr, ptr }, ptr @registry, i32 %position, i32 1
  %function = load ptr, ptr %function.at
  ret ptr %function
}"""


def find_function(out: LlvmWriter, name: str) -> Value:
    return out.define(name, HANDLE, f"call ptr @registry.find({_name(name, out.globals)})")


def registry(symbols: Mapping[str, str], shared: Globals) -> list[LlvmLine]:
    """`symbols` has each function's symbol, by name."""
    if not symbols:
        return []
    shared.declarations["strcmp"] = "declare i32 @strcmp(ptr, ptr)"
    rows = ",\n".join(f"  {{ ptr, ptr }} {{ {_name(name, shared)}, ptr @{each} }}" for name, each in symbols.items())
    table = f"@registry = private constant [{len(symbols)} x {{ ptr, ptr }}] [\n{rows}\n]"
    head, *body = _SEARCH.splitlines()
    return [
        LlvmLine(),
        LlvmLine(comment="The functions that are called by name."),
        *map(LlvmLine, table.splitlines()),
        LlvmLine(),
        LlvmLine(comment="Left unoptimised, or LLVM would do the search now and make each call a direct one."),
        LlvmLine(head, defines="registry.find"),
        *map(LlvmLine, body),
    ]


def _name(name: str, shared: Globals) -> Value:
    return shared.string(name, f"name.{c_identifier(name)}")
