"""A parallel loop's body becomes a function of its own, a task, which the runtime's threads call on parts of the range.

What the body uses from the function around it is handed over in one structure.
"""

from __future__ import annotations

from compiler.codegen.llvm.expressions import Expressions
from compiler.codegen.llvm.values import Value, llvm_type
from compiler.ir import expr as ir
from compiler.ir.dtype import HANDLE
from compiler.ir.stmt import For
from compiler.ir.visit import mentioned


class Captures:
    def __init__(self, loop: For, outer: Expressions) -> None:
        used = mentioned(loop.body)
        self._outer = outer
        self._values: dict[ir.Var | ir.Buffer, Value] = {var: v for var, v in outer.variables.items() if var in used}
        self._values |= {buffer: address.pointer for buffer, address in outer.buffers.items() if buffer in used}
        self._type = f"{{ {', '.join(llvm_type(value.dtype) for value in self._values.values())} }}"

    def store(self) -> Value:
        """In the function around the loop. Returns the structure's address."""
        structure = self._outer.out.stack_slot("captured", self._type)
        for position, (name, value) in enumerate(self._values.items()):
            self._outer.out.emit(f"store {value}, {self._field(self._outer, structure, position, name.name)}")
        return structure

    def load(self, structure: Value, task: Expressions) -> None:
        for position, (name, value) in enumerate(self._values.items()):
            field = self._field(task, structure, position, name.name)
            copy = task.out.define(name.name, value.dtype, f"load {llvm_type(value.dtype)}, {field}")
            if isinstance(name, ir.Var):
                task.variables[name] = copy
            else:
                task.buffers[name] = self._outer.buffers[name]._replace(pointer=copy)

    def _field(self, where: Expressions, structure: Value, position: int, name: str) -> Value:
        return where.out.define(f"{name}.at", HANDLE, f"getelementptr {self._type}, {structure}, i32 0, i32 {position}")
