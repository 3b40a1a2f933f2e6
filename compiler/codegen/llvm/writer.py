"""Lines of LLVM IR, each with its origin.

We write the text ourselves and leave parsing, checking and compiling to llvmlite. Its own builder quotes every name
and has no way to tell which line came from where, and this text is meant to be read.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from compiler.codegen.llvm.values import Value, llvm_type, string_constant
from compiler.ir.dtype import HANDLE, DType
from compiler.ir.origin import NOWHERE, Origin
from compiler.ir.writer import Names

LOOP_HINTS = {"pragma_unroll": "llvm.loop.unroll.full", "pragma_nounroll": "llvm.loop.unroll.disable"}  # !0 and !1
_LONGEST_NAME = 80
_COMMENT_COLUMN = 64


@dataclass(slots=True)
class LlvmLine:
    code: str = ""
    origin: Origin = NOWHERE
    role: Literal["define", "instruction", "other"] = "other"
    comment: str = ""
    defines: str = ""  # the symbol of the function that begins here
    calls: str = ""  # the symbol of the host function that it calls

    def __str__(self) -> str:
        if not self.comment:
            return self.code
        comment = "".join(character if character.isprintable() else " " for character in self.comment)
        return f"{self.code:<{_COMMENT_COLUMN}} ; {comment}" if self.code.strip() else f"{self.code}; {comment}"


class LlvmNames(Names):
    """Hands out distinct identifiers that LLVM accepts, as close as it can to the wanted ones."""

    def __init__(self) -> None:
        super().__init__(clean=lambda hint: re.sub(r"[^\w.]|^(?=\d|$)", "_", hint[:_LONGEST_NAME]), separator=".")

    def fresh(self, hint: str) -> str:
        name = super().fresh(hint)
        return name if name.isascii() else f'"{name}"'


def c_identifier(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name[:_LONGEST_NAME], flags=re.ASCII)


class Globals:
    """What a module's functions share: constants, and declarations of the functions that they call."""

    def __init__(self) -> None:
        self.names = LlvmNames()
        self.declarations: dict[str, str] = {}
        self._constants: dict[str, str] = {}

    def string(self, text: str, name: str) -> Value:
        return self.constant(string_constant(text), name)

    def constant(self, contents: str, name: str) -> Value:
        if contents not in self._constants:
            self._constants[contents] = "@" + self.names.fresh(name)
        return Value(HANDLE, self._constants[contents])

    def lines(self) -> list[LlvmLine]:
        constants = [f"{name} = private constant {contents}" for contents, name in self._constants.items()]
        return [LlvmLine(code) for group in (constants, self.declarations.values()) if group for code in ("", *group)]


class LlvmWriter:
    """Appends instructions to one function. They are all put down to `origin`, the statement being written."""

    def __init__(self, shared: Globals, origin: Origin) -> None:
        self.globals = shared
        self.origin = origin
        self.names = LlvmNames()
        self.block = self.names.fresh("entry")
        self._head = [LlvmLine(f"{self.block}:", origin)]
        self._body: list[LlvmLine] = []
        self._scratch: dict[str, Value] = {}

    def lines(self) -> list[LlvmLine]:
        return self._head + self._body

    def local(self, name: str, dtype: DType) -> Value:
        """A new name, for a value that is yet to be defined."""
        return Value(dtype, "%" + self.names.fresh(name))

    def emit(self, code: str, comment: str = "") -> LlvmLine:
        line = LlvmLine("  " + code, self.origin, "instruction", comment)
        self._body.append(line)
        return line

    def comment(self, text: str) -> None:
        self._body.append(LlvmLine("  ", self.origin, comment=text))

    def define(self, name: str, dtype: DType, code: str, comment: str = "", calls: str = "") -> Value:
        result = self.local(name, dtype)
        self.emit(f"{result.text} = {code}", comment).calls = calls
        return result

    def name_result(self, name: str, compute: Callable[[], Value]) -> Value:
        """Writes a computation and, if its last instruction gives the result, calls that `name`."""
        start = len(self._body)
        value = compute()
        definition = f"  {value.text} = "
        if len(self._body) == start or not self._body[-1].code.startswith(definition):
            return value
        renamed, line = self.local(name, value.dtype), self._body[-1]
        line.code = f"  {renamed.text} = {line.code.removeprefix(definition)}"
        return renamed

    def stack_slot(self, name: str, contents: str) -> Value:
        """Stack memory. It is reserved in the first block, so that a loop does not reserve it again and again."""
        slot = self.local(name, HANDLE)
        self._head.append(LlvmLine(f"  {slot.text} = alloca {contents}", self.origin, "instruction"))
        return slot

    def scratch(self, name: str, contents: str) -> Value:
        """Stack memory for the length of one call. Every call that asks for the same gets the same."""
        if (key := name + contents) not in self._scratch:
            self._scratch[key] = self.stack_slot(name, contents)
        return self._scratch[key]

    def call_pure(self, name: str, dtype: DType, function: str, *arguments: Value) -> Value:
        """Calls one of LLVM's intrinsics or a function of the C maths library."""
        if function not in self.globals.declarations:
            parameters = ", ".join(llvm_type(argument.dtype) for argument in arguments)
            attributes = "" if function.startswith("llvm.") else " nounwind willreturn memory(none)"
            self.globals.declarations[function] = f"declare {llvm_type(dtype)} @{function}({parameters}){attributes}"
        return self.define(name, dtype, f"call {llvm_type(dtype)} @{function}({', '.join(map(str, arguments))})")

    def start_block(self, label: str, comment: str = "") -> None:
        self._body += [LlvmLine(), LlvmLine(f"{label}:", self.origin, comment=comment)]
        self.block = label

    def jump(self, label: str, unrolling: str = "") -> None:
        """The jump that closes a loop carries the hint for its kind, if there is one."""
        if unrolling not in LOOP_HINTS:
            self.emit(f"br label %{label}")
            return
        node = f"!{list(LOOP_HINTS).index(unrolling)}"
        self.globals.declarations[node] = f'{node} = distinct !{{{node}, !{{!"{LOOP_HINTS[unrolling]}"}}}}'
        self.emit(f"br label %{label}, !llvm.loop {node}")

    def branch(self, condition: Value, when_true: str, when_false: str) -> None:
        self.emit(f"br {condition}, label %{when_true}, label %{when_false}")
