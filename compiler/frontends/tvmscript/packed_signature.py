"""Gives a function that TVM's MakePackedAPI has been through its parameters back.

Such a function takes `(self_handle, args, num_args, result)`, and reads each tensor's description out of `args` with
`T.tvm_struct_get`. Those reads become parameters again, and every line that stays keeps its place in the text.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from compiler.common.number_types import ADDED_FLOATS
from compiler.frontends.dlpack import DLPACK_TYPES
from compiler.frontends.tvmscript.expressions import read_value
from compiler.frontends.tvmscript.operands import as_dtype
from compiler.frontends.tvmscript.packed_calls import PackedCalls
from compiler.frontends.tvmscript.rewriting import argument, attributes_of, calls_to, expression, statement
from compiler.frontends.tvmscript.scope import Scope, Value
from compiler.ir.origin import unsupported
from compiler.ir.target import device_of_type

# By TVM's `TVMStructFieldKind`.
_OF_ARGUMENT = {13: "type", 15: "value"}
_OF_TENSOR = dict(enumerate(["data", "shape", "strides", "rank", "code", "bits", "lanes", "offset", "id", "device"], 1))
_OF_ARRAY = {"shape": "size", "strides": "stride"}
_TYPE_CODES = {name: code for (code, _), name in DLPACK_TYPES.items()}
_FRAMES = ("storage_alignment", "device_id", "device_type", "compute_scope")


class Field(NamedTuple):
    """Something that the caller says about one of its arguments."""

    position: int
    kind: str
    axis: int = 0


def is_packed(definition: ast.FunctionDef) -> bool:
    return [arg.arg for arg in definition.args.args] == ["self_handle", "args", "num_args", "result"]


def unpack(definition: ast.FunctionDef, scope: Scope, others: Mapping[str, ast.FunctionDef]) -> None:
    """Rewrites the definition in place. `others` are the module's functions, by name."""
    signature, calls = _PackedSignature(scope), PackedCalls(scope, others)
    body = [kept for stmt in _unnested(definition.body, scope) for kept in signature.read(stmt)]
    body = [ast.fix_missing_locations(signature.visit(stmt)) for stmt in calls.suite(body)]
    definition.args.args, definition.returns = signature.parameters(definition), calls.returns
    definition.body = [*signature.head, *signature.checks_of_sizes(), *body]
    if attributes := attributes_of(definition, scope):
        place = ast.Constant(signature.memory(definition))
        for at, key in enumerate(attributes.keys):
            if isinstance(key, ast.Constant) and key.value == "calling_conv":
                key.value, attributes.values[at] = "device", ast.copy_location(place, key)


def _unnested(suite: Sequence[ast.stmt], scope: Scope) -> Iterator[ast.stmt]:
    """Each tensor opens a `with` of its own, and none of them bears on the result."""
    for stmt in suite:
        match stmt:
            case ast.With([ast.withitem(ast.Call() as call)]) | ast.Expr(ast.Call() as call) if (
                scope.path(call) == "T.attr"
            ):
                keys = (
                    call.args[0].keys if len(call.args) == 1 and isinstance(call.args[0], ast.Dict) else call.args[1:2]
                )
                if all(getattr(key, "value", None) in _FRAMES for key in keys):
                    yield from _unnested(getattr(stmt, "body", ()), scope)
                    continue
        yield stmt


def _message(written: ast.Tuple) -> str:
    """TVM prints the kind of error, and then the pieces of its text. The function's signature follows a missing one."""
    pieces = takewhile(lambda piece: isinstance(piece, ast.Constant), getattr(written.elts[-1], "elts", ()))
    return "".join(str(piece.value) for piece in pieces)


class _PackedSignature(ast.NodeTransformer):
    """`read` takes the lines that describe the arguments out of the body. `visit` then replaces what still asks."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.head: list[ast.stmt] = []  # the symbolic sizes and the buffers
        self._named: dict[str, Field] = {}
        self._demanded: dict[Field, Value] = {}  # by the function's own checks
        self._params: dict[int, ast.arg] = {}
        self._buffers: dict[int, tuple[str, ast.Call]] = {}  # the name and the declaration of each
        self._sizes: list[tuple[str, Field, ast.stmt]] = []  # each with the axis that it is read from
        self._count: int | None = None

    def read(self, stmt: ast.stmt) -> list[ast.stmt]:
        match stmt:
            case ast.Assert(ast.Compare(ast.Name("num_args"), [ast.Eq()], [ast.Constant(int(count))])):
                self._count = count
                return []
            case ast.Assert(test) | ast.If(test, [ast.Assert()], []) if self._is_about_the_call(test):
                self._note(test)
                return []
            case ast.AnnAssign(ast.Name(name), ast.Subscript(_, dtype), ast.expr() as value):
                if field := self._field(value):
                    self._bind(name, dtype, field, stmt)
                    return []
            case ast.Assign([ast.Name(name)], ast.Call() as call) if self.scope.path(call) == "T.Buffer":
                return [stmt] if argument(call, 2, "data") else []  # it only announces the line below
            case ast.Assign([ast.Name(name)], ast.Call() as call) if self.scope.path(call) == "T.decl_buffer":
                data = argument(call, 2, "data")
                if data and (field := self._field(data)) and field.kind == "data":
                    return self._declare(data.id if isinstance(data, ast.Name) else name, field.position, call, stmt)
        if isinstance(stmt, ast.Assert) and isinstance(stmt.msg, ast.Tuple) and stmt.msg.elts:
            stmt.msg = ast.copy_location(ast.Constant(_message(stmt.msg)), stmt)
        return [stmt]

    def _field(self, node: ast.AST) -> Field | None:
        match self.scope.path(node) if isinstance(node, ast.Call) else None, node:
            case None, ast.Name(name):
                return self._named.get(name)
            case "T.tvm_struct_get", ast.Call(args=[base, ast.Constant(int(at)), ast.Constant(int(number)), *_]):
                if isinstance(base, ast.Name) and base.id == "args" and number in _OF_ARGUMENT:
                    return Field(at, _OF_ARGUMENT[number])
                if (whole := self._field(base)) and whole.kind in _OF_ARRAY:
                    return Field(whole.position, _OF_ARRAY[whole.kind], at)
                if whole and whole.kind == "value" and number in _OF_TENSOR:
                    return Field(whole.position, _OF_TENSOR[number])
            case ("T.reinterpret" | "T.Cast", ast.Call(args=[_, inner])) | (
                "T.handle_add_byte_offset",
                ast.Call(args=[inner, ast.Constant(24)]),  # a tensor object has a header before its description
            ):
                return self._field(inner)
            case "T.Div", ast.Call(args=[inner, _]):  # from bytes to elements
                return field if (field := self._field(inner)) and field.kind == "offset" else None
            case "T.if_then_else", ast.Call(args=[test, _, given]) if self.scope.path(test) == "T.isnullptr":
                return self._field(given)  # a stride, which a contiguous tensor may leave out
            case "T.Select" | "T.if_then_else", ast.Call(args=[_, one, other]):
                return field if (field := self._field(one)) == self._field(other) else None
        return None

    def _is_about_the_call(self, test: ast.expr) -> bool:
        """Whether it checks types, pointers or devices. A check of sizes stays in the function."""
        if pointers := [arg for call in calls_to("T.isnullptr", test, self.scope) for arg in call.args]:
            return all(self._field(each) or ast.unparse(each) == "args" for each in pointers)
        kinds = {field.kind for node in ast.walk(test) if (field := self._field(node))}
        return bool(kinds) and "size" not in kinds

    def _note(self, test: ast.expr) -> None:
        match test:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    self._note(part)
            case ast.Compare(left, [ast.Eq()], [right]):
                for asked, given in ((left, right), (right, left)):
                    if (field := self._field(asked)) and not self._field(given):
                        value = read_value(given, self.scope)
                        self._demanded[field] = getattr(value, "value", value)

    def _bind(self, name: str, dtype: ast.expr, field: Field, stmt: ast.stmt) -> None:
        if field.kind in ("size", "stride", "offset"):
            self.head.append(statement(f"{name} = {ast.unparse(dtype)}()", stmt))
            self._sizes += [(name, field, stmt)] if field.kind == "size" else []
        elif field.kind == "value" and self.scope.path(dtype) != "T.handle":
            self._params[field.position] = ast.copy_location(ast.arg(name, dtype), stmt)
        else:
            self._named[name] = field

    def _declare(self, name: str, position: int, call: ast.Call, stmt: ast.Assign) -> list[ast.stmt]:
        """The first buffer over a tensor's memory has its shape. Up to TVM 0.26, that memory has a name too."""
        if position not in self._buffers:
            self._buffers[position] = name, call
            self._params[position] = ast.copy_location(ast.arg(f"{name}.handle", expression("T.handle", stmt)), stmt)
            matched = statement(f"{name} = T.match_buffer()", stmt)
            assert isinstance(matched, ast.Assign) and isinstance(matched.value, ast.Call)
            matched.value.args = [ast.copy_location(ast.Name(f"{name}.handle"), call), *call.args[:2]]
            matched.value.keywords = [each for each in call.keywords if each.arg != "data"]
            self.head.append(matched)
        return [] if ast.unparse(stmt.targets[0]) == self._buffers[position][0] else [stmt]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        field = self._field(node) if self.scope.path(node) != "T.Cast" else None
        if field and field.position in self._buffers and field.kind in ("size", "data"):
            name = self._buffers[field.position][0]
            return expression(f"{name}.shape[{field.axis}]" if field.kind == "size" else f"{name}.data", node)
        return self.generic_visit(node)

    def checks_of_sizes(self) -> Iterator[ast.stmt]:
        """A size gets its value from the buffers' shapes here. That has to be the value that the text gives it."""
        for size, field, stmt in self._sizes:
            name, call = self._buffers.get(field.position, ("", None))
            declared = [*map(ast.unparse, getattr(call.args[0], "elts", ()))] if call else []
            if not 0 <= field.axis < len(declared):
                raise unsupported(self.scope.origin(stmt), "a size that is read from no axis of a buffer")
            if declared[field.axis] != size:
                message = f"{size} is read from axis {field.axis} of {name}, so it must be that long"
                yield statement(f"assert {size} == {name}.shape[{field.axis}], {message!r}", stmt)

    def parameters(self, definition: ast.FunctionDef) -> list[ast.arg]:
        fix = "Paste the program as it was before MakePackedAPI."
        if sorted(self._params) != list(range(self._count or 0)) or self._count is None:
            raise unsupported(self.scope.origin(definition), "a packed function that leaves an argument unread", fix)
        for position, (name, call) in self._buffers.items():
            origin, given = self.scope.origin(call), argument(call, 1, "dtype")
            dtype = as_dtype(read_value(given, self.scope) if given else "float32", origin)
            declared = {
                "rank": len(getattr(call.args[0], "elts", [call])),
                "code": _TYPE_CODES.get(dtype.scalar.name),
                "bits": dtype.scalar.bytes * 8,
                "lanes": dtype.lanes,
                "offset": 0,
            }
            demanded = DLPACK_TYPES.get((self._demanded.get(Field(position, "code"), 0), dtype.bits))
            if dtype.kind == "uint" and demanded in ADDED_FLOATS:
                raise unsupported(origin, f"the {demanded} argument `{name}`, once TVM has retyped it as {dtype}", fix)
            if any(self._demanded.get(Field(position, kind), own) != own for kind, own in declared.items()):
                raise unsupported(origin, f"a packed function whose checks do not fit its buffer `{name}`", fix)
        return [self._params[position] for position in sorted(self._params)]

    def memory(self, definition: ast.FunctionDef) -> str:
        """Where its tensors have to be."""
        numbers = (number for field, number in self._demanded.items() if field.kind == "device")
        return str(device_of_type(next(numbers, 1), self.scope.origin(definition)))
