"""Undoes TVM's LowerTVMBuiltin in a packed function: its launches, its workspaces and the value that it returns.

A lowered call first writes its arguments into a stack, with `T.tvm_struct_set`, and then names a range of that stack.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence

from compiler.frontends.dlpack import DLPACK_TYPES
from compiler.frontends.tvmscript.rewriting import argument, attributes_of, calls_to, expression, statement
from compiler.frontends.tvmscript.scope import Scope
from compiler.ir.origin import unsupported

_TYPE, _VALUE = 13, 15  # fields of an argument or a result
_RESULT_TYPES: dict[object, str] = {1: "T.int64", 2: "T.bool", 3: "T.float64"}
_LAUNCHES = ("T.call_ffi_kernel", "T.call_packed", "T.tvm_call_packed")
_ALLOCATE = "T.TVMBackendAllocWorkspace"


class PackedCalls:
    def __init__(self, scope: Scope, functions: Mapping[str, ast.FunctionDef]) -> None:
        self.scope, self._functions = scope, functions
        self.returns: ast.expr | None = None  # the type of the function's own result

    def suite(self, suite: Sequence[ast.stmt], is_outermost: bool = True) -> list[ast.stmt]:
        stack: dict[tuple[str, int], ast.expr] = {}
        kept: list[ast.stmt] = []
        for stmt in suite:
            has_result = bool(kept) and isinstance(kept[-1], ast.Return)
            if self._returns_success(stmt) and (is_outermost or has_result):
                break
            read = self._statement(stmt, stack)
            if read and has_result:
                raise unsupported(self.scope.origin(stmt), "a packed function that goes on after it has set its result")
            if not all(isinstance(each, ast.AnnAssign) for each in read):
                stack.clear()  # it may have written to the stack, or to memory that an argument was read from
            kept += read
        return kept

    def _statement(self, stmt: ast.stmt, stack: dict[tuple[str, int], ast.expr]) -> list[ast.stmt]:
        value = getattr(stmt, "value", None)
        if isinstance(stmt, ast.If) and self._is_bookkeeping(stmt):
            return []
        if isinstance(stmt, ast.If | ast.For | ast.While | ast.With):
            for name in ("body", "orelse"):
                if hasattr(stmt, name):
                    setattr(stmt, name, self.suite(getattr(stmt, name), is_outermost=False))
        if not isinstance(value, ast.Call):
            return [stmt]
        match self.scope.path(value), value.args:
            case "T.tvm_stack_alloca", [ast.Constant("tvm_ffi_any"), _]:
                return []
            case "T.tvm_struct_set", [ast.Name("result"), _, ast.Constant(field), given]:
                return self._result(field, given, stmt)
            case "T.tvm_struct_set", [ast.Name(name), ast.Constant(int(slot)), ast.Constant(field), given]:
                stack |= {(name, slot): given} if field == _VALUE else {}
                return []
            case _, [ast.Constant("__tvm_set_device"), *_]:
                return []
            case "T.call_packed_lowered", [callee, ast.Name(name), ast.Constant(int(start)), ast.Constant(int(stop))]:
                if stop - start > len(stack) or any((name, slot) not in stack for slot in range(start, stop)):
                    raise unsupported(self.scope.origin(stmt), "a packed call whose arguments are not set just above")
                value.func = expression("T.call_packed", value)
                value.args = [callee, *(stack[name, slot] for slot in range(start, stop))]
            case "T.decl_buffer", _ if (data := argument(value, 2, "data")) and self.scope.path(data) == _ALLOCATE:
                assert isinstance(stmt, ast.Assign) and isinstance(data, ast.Call)
                name = f"{ast.unparse(stmt.targets[0])}_workspace"
                allocation = self._workspace(name, data)
                value.args, value.keywords = value.args[:2], [each for each in value.keywords if each.arg != "data"]
                value.keywords.append(ast.keyword("data", expression(name, data)))
                return [allocation, stmt]
            case path, _ if path == _ALLOCATE and isinstance(stmt, ast.AnnAssign):
                return [self._workspace(ast.unparse(stmt.target), value)]
        if self.scope.path(value) in _LAUNCHES and not value.keywords:
            value.keywords = self._launch_parameters(value)
        return [stmt]

    def _is_bookkeeping(self, choice: ast.If) -> bool:
        """Whether it only reports a workspace that could not be had or freed, or says if a pointer is null."""
        tests = ("T.isnullptr", "T.TVMBackendFreeWorkspace")
        return any(any(calls_to(test, choice.test, self.scope)) for test in tests) and all(
            isinstance(stmt, ast.Expr)
            and isinstance(call := stmt.value, ast.Call)
            and (self.scope.path(call) == "T.tvm_throw_last_error" or _sets_a_type(call))
            for stmt in (*choice.body, *choice.orelse)
        )

    def _returns_success(self, stmt: ast.stmt) -> bool:
        return isinstance(stmt, ast.Return | ast.Expr) and ast.unparse(stmt) in ("return 0", "T.ret(0)")

    def _result(self, field: object, given: ast.expr, stmt: ast.stmt) -> list[ast.stmt]:
        if field == _TYPE:
            if not isinstance(given, ast.Constant) or given.value not in _RESULT_TYPES:
                raise unsupported(self.scope.origin(stmt), "a packed function that returns anything but a number")
            self.returns = expression(_RESULT_TYPES[given.value], stmt)
        return [ast.copy_location(ast.Return(given), stmt)] if field == _VALUE else []

    def _workspace(self, name: str, call: ast.Call) -> ast.stmt:
        match call.args:
            case [_, _, size, ast.Constant(int(code)), ast.Constant(int(bits))] if (code, bits) in DLPACK_TYPES:
                dtype = DLPACK_TYPES[code, bits]
                count = f"T.Cast('int64', {ast.unparse(size)}) // {bits // 8}"
                match size:
                    case ast.Call(args=[ast.Constant(int(known))]):
                        count = str(known * 8 // bits)
                return statement(f"{name} = T.alloc_buffer(({count},), '{dtype}')", call)
        raise unsupported(self.scope.origin(call), "a workspace of this type")

    def _launch_parameters(self, call: ast.Call) -> list[ast.keyword]:
        """What the last arguments of a launch mean is now written only on the kernel."""
        kernel = self._functions.get(getattr(call.args[0], "value", "")) if call.args else None
        attributes = kernel and attributes_of(kernel, self.scope)
        pairs = zip(attributes.keys, attributes.values, strict=True) if attributes else ()
        named = (value for key, value in pairs if str(getattr(key, "value", "")).endswith(".kernel_launch_params"))
        return [ast.keyword("launch_params", value) for value in named]


def _sets_a_type(call: ast.Call) -> bool:
    return ast.unparse(call.func).endswith("tvm_struct_set") and getattr(argument(call, 2, ""), "value", None) == _TYPE
