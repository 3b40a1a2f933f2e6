"""Reads the expressions of a Relax function. A call inside another gets a binding of its own, ahead of it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from compiler.common.diagnostic import DiagnosticError
from compiler.common.side import Side
from compiler.frontends.nesting import check_tuple
from compiler.frontends.tvmscript.calls import names_a_function
from compiler.frontends.tvmscript.expressions import call_with, quote, read_value
from compiler.frontends.tvmscript.hints import keep
from compiler.frontends.tvmscript.operators import apply_operator
from compiler.frontends.tvmscript.relax_callees import callee_name, packed_name
from compiler.frontends.tvmscript.relax_casts import read_match_cast
from compiler.frontends.tvmscript.relax_constants import RelaxConstants, UntypedConstant
from compiler.frontends.tvmscript.relax_devices import read_device
from compiler.frontends.tvmscript.relax_dialects import in_dialect, modern_call, pad_arguments, without_separators
from compiler.frontends.tvmscript.relax_index_maps import read_index_map
from compiler.frontends.tvmscript.relax_operands import Operands
from compiler.frontends.tvmscript.relax_selections import selecting_calls
from compiler.frontends.tvmscript.relax_sizes import KnownSizes
from compiler.frontends.tvmscript.relax_types import Annotation, full_type, read_annotation
from compiler.frontends.tvmscript.relax_untyped import implied_type, static_type
from compiler.frontends.tvmscript.scope import Scope, Value, suggestion
from compiler.ir import graph as g
from compiler.ir.hints import hinted
from compiler.ir.module import Function, LoopFunction, Module
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.stmt import CallFunction, LaunchKernel
from compiler.ir.visit import statements
from compiler.ops.attributes import make_call
from compiler.ops.calls import type_of
from compiler.ops.operator import REQUIRED
from compiler.ops.table import OPERATORS

_LONGEST_QUOTE = 60
_ALIASES = {"R.nn.attention_bias": "R.nn.attention"}  # TVM prints this name if there is a bias
_IN_RUNTIME = {"relax.run.shape_to_tensor": "R.shape_to_tensor", "vm.builtin.tensor_to_shape": "R.tensor_to_shape"}
_INFIX: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}


class Closure(NamedTuple):
    """A nested function, now one of the module's. What it read from around it has become its last parameters."""

    function: str
    captured: tuple[g.Operand, ...]


class ValueReader:
    """A value is an operand, a size expression, a plain Python constant, or a Python tuple of values."""

    def __init__(self, operands: Operands, constants: RelaxConstants, known: dict[str, Function]) -> None:
        self.operands = operands
        self.constants = constants
        self.bindings: list[g.Binding] = []
        self.unannotated: set[g.GraphVar] = set()
        self.hidden: set[str] = set()  # names that a finished dataflow block kept to itself
        self.annotations: dict[Origin, tuple[ast.expr, Scope]] = {}  # by where the annotated value stands
        self._callees = known
        self.builder = KnownSizes(constants)

    def bind(self, name: str, value: g.GraphCall | g.Operand, origin: Origin) -> g.GraphVar:
        var = g.GraphVar(name, type_of(value, Module(self._callees, "")), origin=origin)
        check_tuple(var.type, origin)
        self.bindings.append(g.Binding(var, value, origin=origin))
        self.builder.remember(self.bindings[-1])
        if not isinstance(value, g.CallLoops):
            self.unannotated.add(var)
        return var

    @contextmanager
    def building(self, origin: Origin) -> Iterator[None]:
        """For a line that stands for several. What `builder` makes inside becomes the function's."""
        self.builder.functions = self._callees
        with self.builder.body(), self.builder.at(origin):
            yield
            made = self.builder.bindings
        self.bindings += made
        self.unannotated.update(binding.var for binding in made)
        self.operands.bound.update(each.value.size for each in made if isinstance(each.value, g.ReadSize))

    def pin(self, var: g.GraphVar, devices: Sequence[Side | None]) -> g.GraphVar:
        """Gives the variable that was bound last the devices that its annotation names."""
        binding, own = self.bindings[-1], g.devices_of(var.type)
        if all(device in (None, its) for device, its in zip(devices, own, strict=True)):
            return var
        if any(own) or not isinstance(binding.value, g.GraphCall):
            hinted = self.hinted(var, devices, var.origin)
            return hinted if isinstance(hinted, g.GraphVar) else self.bind(var.name, hinted, var.origin)
        pinned = var.replace(type=g.placed(var.type, iter(devices)))
        value = binding.value.replace(result=pinned.type) if isinstance(binding.value, g.CallLoops) else binding.value
        self.bindings[-1] = binding.replace(var=pinned, value=value)
        self.builder.remember(self.bindings[-1])
        return pinned

    def hinted(self, operand: g.Operand, devices: Sequence[Side | None], origin: Origin) -> g.Operand:
        """The operand, with a hint on each tensor that is not yet known to be on its device."""
        remaining = iter(devices)

        def hint(leaf: g.Operand) -> g.Operand:
            if (device := next(remaining)) is None or [device] == g.devices_of(leaf.type):
                return leaf
            return self.bind(g.name_of(leaf), g.Place("hint_on_device", (leaf,), device, origin=origin), origin)

        return g.map_leaves(operand, hint) if list(devices) != g.devices_of(operand.type) and any(devices) else operand

    def value(self, node: ast.expr, scope: Scope, hint: str = "") -> Value:
        """Without a `hint`, a call's result has no name of the user's, and so diagnostics quote the call."""
        value = self.value_or_call(node, scope)
        if not isinstance(value, g.GraphCall):
            return value
        if hint:
            return self.bind(hint, value, value.origin)
        written = ast.unparse(node)
        written = written if len(written) <= _LONGEST_QUOTE else f"{written[:_LONGEST_QUOTE]}..."
        return self.bind("lv", value, replace(value.origin, written=written))

    def annotated_value(self, node: ast.expr, annotation: ast.expr, scope: Scope, name: str) -> Value:
        """The annotation may be all that gives a constant its type."""
        self.annotations[scope.origin(node)] = annotation, scope
        value = self.value_or_call(node, scope, name)
        if isinstance(value, UntypedConstant):
            value.settle(static_type(read_annotation(annotation, scope)))
        return value

    def value_or_call(self, node: ast.expr, scope: Scope, name: str = "const") -> Value:
        origin = scope.origin(node)
        match node:
            case ast.Name(hidden) if hidden in self.hidden and hidden not in scope:
                message = f"`{hidden}` is not visible outside its dataflow block."
                raise fault(origin, "undefined-name", message, f"Add it to the block's `R.output({hidden})`.")
            case ast.Tuple(parts) | ast.List(parts):
                return tuple(self.value(part, scope) for part in parts)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                sides = [self.value(left, scope), self.value(right, scope)]
                if not any(map(_is_tensor, sides)):
                    first, second = (self.operands.plain(side, origin) for side in sides)
                    return apply_operator(op, first, second, origin)
                if type(op) not in _INFIX:
                    raise unsupported(origin, f"the Python operator `{type(op).__name__}` on tensors")
                return self._operator(_INFIX[type(op)], sides, {}, scope, origin)
            case ast.BoolOp(op, parts):
                plain = [self.operands.plain(self.value(part, scope), origin) for part in parts]
                return reduce(lambda first, second: apply_operator(op, first, second, origin), plain)
            case ast.UnaryOp(ast.Not(), operand):
                if _is_tensor(value := self.value(operand, scope)):
                    return self._operator("logical_not", [value], {}, scope, origin)
                return apply_operator(ast.Eq(), self.operands.plain(value, origin), False, origin)
            case ast.UnaryOp(ast.USub(), operand) if _is_tensor(value := self.value(operand, scope)):
                return self._operator("negative", [value], {}, scope, origin)
            case ast.Subscript():
                return self._subscript(node, scope)
            case ast.Call() if scope.path(node) == "R.const":
                return self.constants.read(node, scope, name)
            case ast.Lambda() | ast.Call() if isinstance(node, ast.Lambda) or scope.path(node) == "T.index_map":
                return read_index_map(node, scope)
            case ast.Call():
                return self._call(node, scope)
        return read_value(node, scope)

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Value:
        origin = scope.origin(node)
        match node.value:
            case ast.Attribute(attr="constants") if names_a_function(node.value, scope):
                return self.constants.named(read_value(node.slice, scope), origin)
            case ast.Subscript(ast.Name("metadata"), table):
                return self.constants.entry(table, node.slice, scope, origin)
        whole = self.value(node.value, scope)
        if isinstance(whole, g.Operand) and isinstance(whole.type, g.TupleType):
            whole = tuple(g.items(whole))
        if not isinstance(whole, tuple):
            message = f"`{quote(node.value)}` is not a tuple, so it has no items."
            raise fault(origin, "syntax", message, "To take part of a tensor, use `R.strided_slice` or `R.take`.")
        index = read_value(node.slice, scope)
        if type(index) is not int or not -len(whole) <= index < len(whole):
            message = f"`{quote(node.value)}` has {len(whole)} items, and `{quote(node.slice)}` is not one of them."
            raise fault(origin, "shape-mismatch", message, f"Use a number from 0 to {len(whole) - 1}.")
        return whole[index].replace(origin=origin) if isinstance(whole[index], g.Item) else whole[index]

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        path, origin = scope.path(node) or "", scope.origin(node)
        is_packed = path in ("R.call_packed", "R.call_pure_packed") and node.args
        if is_packed and (symbol := packed_name(node.args[0], scope)) in _IN_RUNTIME:
            path, node = _IN_RUNTIME[symbol], ast.copy_location(ast.Call(node.func, node.args[1:], []), node)
        if path in ("R.call_tir", "R.call_dps_packed"):
            return self._call_loops(modern_call(node), scope)
        if path in ("R.to_vdevice", "R.hint_on_device", "R.on_device"):
            return self._place(node, scope)
        if path == "R.assert_op":
            return self._check(node, scope)
        if path == "R.read_size":
            raise fault(origin, "syntax", "`R.read_size` gives a size a name.", "Write `n = R.read_size(count)`.")
        if path == "R.match_cast":
            return read_match_cast(node, scope, self.operands, lambda part: self.value(part, scope))
        local = scope.get(node.func.id) if isinstance(node.func, ast.Name) else None
        if names_a_function(node.func, scope) or isinstance(local, Closure):
            if node.keywords:
                raise unsupported(origin, "keyword arguments here", "Pass the arguments in order.")
            given = [self.value(arg, scope) for arg in node.args]
            if any(isinstance(each, UntypedConstant) for each in given):
                nested = self._callees[local.function] if isinstance(local, Closure) else None
                _settle(given, nested or self._callee(node.func, scope))
            args = tuple(self.operands.operand(each, origin) for each in given)
            if isinstance(local, Closure):
                return g.CallGraph(local.function, (*args, *local.captured), origin=origin)
            callee = self._callee(node.func, scope)
            if isinstance(callee, LoopFunction) and not callee.returns:
                fix = f"Call it with `R.call_tir({quote(node.func)}, ...)`, which allocates its result."
                raise unsupported(origin, "calling a PrimFunc that returns nothing directly from a graph", fix)
            return (g.CallHost if isinstance(callee, LoopFunction) else g.CallGraph)(callee.name, args, origin=origin)
        if not path and isinstance(node.func, ast.Attribute) and node.func.attr == "astype":
            path, node = "R.astype", ast.Call(node.func, [node.func.value, *node.args], node.keywords)
        if not path.startswith("R."):
            return read_value(node, scope)
        name = path.removeprefix("R.").removeprefix("op.")
        name = _ALIASES.get(f"R.{name}", name).removeprefix("R.")
        helper = (self.operands.helpers(origin) | selecting_calls(self.builder, self.operands, origin)).get(name)
        if helper is None and name not in OPERATORS:
            raise _unknown_operator(f"R.{name}", origin)
        values = [self.value(arg, scope) for arg in node.args]
        keywords = {str(each.arg): self.value(each.value, scope) for each in node.keywords}
        if name in ("nonzero", "unique") and "size" not in keywords:
            keep(scope, f"R.{name}", origin)  # TVM is given our steps, and not its own operator
        if helper:
            with self.building(origin):
                result = call_with(helper, node, scope, values, keywords)
                if self.builder.bindings and result is self.builder.bindings[-1].var:  # the line will name it
                    result = self.builder.bindings.pop().value
            return result
        return self._operator(name, values, keywords, scope, origin)

    def _place(self, node: ast.Call, scope: Scope) -> g.Place:
        how: Any = str(scope.path(node)).removeprefix("R.")
        origin = scope.origin(node)

        def place(data: ast.expr, dst_vdevice: ast.expr, memory_scope: ast.expr | None = None) -> g.Place:
            source = self.operands.operand(self.value(data, scope), origin)
            return g.Place(how, (source,), read_device(dst_vdevice, scope, origin), origin=origin)

        made: g.Place = call_with(place, node, scope, list(node.args), _keywords(node))
        return made

    def _check(self, node: ast.Call, scope: Scope) -> g.AssertOp:
        """The message is fixed text, so each `{}` in it shows its argument's name, not its value."""
        origin, keywords = scope.origin(node), _keywords(node)
        parts = [*filter(None, [keywords.get("condition")]), *node.args]
        if not parts:
            raise fault(origin, "syntax", "A check needs a condition.", 'Write `R.assert_op(ok, format="why")`.')
        condition, *others = [*parts, *(keywords[key] for key in ("format_args", "format") if key in keywords)]
        texts = [text for each in others if (text := _text(each, scope)) is not None]
        shown = [part for each in others if _text(each, scope) is None for part in getattr(each, "elts", [each])]
        message = texts[-1] if texts and texts[-1] else f"{quote(condition)} is false"
        for part in shown:
            message = message.replace("{}", quote(part), 1)
        return g.AssertOp((self.operands.operand(self.value(condition, scope), origin),), message, origin=origin)

    def _operator(
        self, name: str, values: Sequence[Value], keywords: dict[str, Value], scope: Scope, origin: Origin
    ) -> Value:
        declared = OPERATORS[name]
        if name == "nn.pad":
            values, keywords = pad_arguments(values, keywords)
        if name == "layout_transform":
            keywords = without_separators(keywords, origin)
        unnamed = [parameter.name for parameter in declared.parameters if parameter.name not in keywords]
        usage = f"Write `R.{name}({', '.join(parameter.name for parameter in declared.parameters)})`."
        if len(values) > len(unnamed):
            raise fault(origin, "syntax", f"`R.{name}` is given too many arguments.", usage)
        given = keywords | dict(zip(unnamed, values, strict=False))
        inputs = []
        for parameter in declared.inputs:
            if (value := given.pop(parameter.name, None)) is not None:
                inputs.append(value)
            elif parameter.default is REQUIRED:
                raise fault(origin, "syntax", f"`R.{name}` needs a tensor for `{parameter.name}`.", usage)
        plain = {key: self.operands.plain(value, origin) for key, value in given.items()}
        call = make_call(declared, (), plain, origin)

        def annotation() -> Annotation:
            return read_annotation(*self.annotations[origin]) if origin in self.annotations else None

        for position, value in enumerate(inputs):
            if isinstance(value, UntypedConstant):
                value.settle(implied_type(call, position, getattr(inputs[0], "type", None), annotation()))
        dtype = getattr(annotation(), "dtype", None) if name == "one_hot" else call.attributes.get("dtype")
        if name in ("one_hot", "take") and not dtype:  # here a bare number does not take its neighbour's type
            inputs = [self.operands.operand(value, origin) for value in inputs]
        call = call.replace(args=self.operands.tensors(inputs, dtype, origin))
        return in_dialect(call, plain, annotation, scope.dialect)

    def _call_loops(self, node: ast.Call, scope: Scope) -> g.CallLoops:
        origin, path = scope.origin(node), scope.path(node)
        if path == "R.call_dps_packed":
            origin = hinted(origin, *keep(scope, path, origin))

        def call_tir(gvar: ast.expr, args: ast.expr, out_sinfo: ast.expr, tir_vars: ast.expr | None = None) -> Value:
            callee = self._callee(gvar, scope)
            if isinstance(callee, g.GraphFunction):
                message = f"`{callee.name}` is a Relax function, and `{path}` calls PrimFuncs."
                raise fault(origin, "syntax", message, f"Call it directly: `Module.{callee.name}(...)`.")
            read = self.value(args, scope)
            _settle(read if isinstance(read, tuple) else [read], callee)
            given = self.operands.operand(read, origin)
            inputs = g.items(given) if isinstance(given.type, g.TupleType) else [given]
            result = full_type(read_annotation(out_sinfo, scope), scope.origin(out_sinfo))
            fields = result.fields if isinstance(result, g.TupleType) else (result,)
            if not fields or not all(isinstance(field, g.TensorType) for field in fields):
                raise scope.fault(out_sinfo, "syntax", f"`{path}` gives tensors.", "Give a type, or a list of them.")
            self.operands.check_bound(g.sizes_in(result), origin)
            sizes = self.operands.scalars(self.value(tir_vars, scope), origin) if tir_vars else ()
            # As in TVM, a list of one type gives a tensor.
            return g.CallLoops(
                callee.name, tuple(inputs), fields[0] if len(fields) == 1 else result, sizes, origin=origin
            )

        call: g.CallLoops = call_with(call_tir, node, scope, list(node.args), _keywords(node))
        return call

    def _callee(self, node: ast.expr, scope: Scope) -> Function:
        wanted = [own := callee_name(node, scope)]
        while wanted:  # a call is checked against all that its callee calls in turn
            if (name := wanted.pop()) not in self._callees:
                callee = self._callees[name] = scope.module.function(name, scope.origin(node))
                wanted += [
                    stmt.function for stmt in statements(callee) if isinstance(stmt, CallFunction | LaunchKernel)
                ]
        return self._callees[own]


def _settle(args: Sequence[Value], callee: Function) -> None:
    """A constant of no known type has that of the parameter that it is passed to."""
    assert isinstance(callee, g.GraphFunction | LoopFunction)
    for arg, param in zip(args, callee.params, strict=False):
        if isinstance(arg, UntypedConstant):
            arg.settle(static_type(param.type if isinstance(param, g.GraphVar) else param))


def _keywords(node: ast.Call) -> dict[str, ast.expr]:
    return {str(each.arg): each.value for each in node.keywords}


def _text(node: ast.expr, scope: Scope) -> str | None:
    inner = node.args[0] if isinstance(node, ast.Call) and scope.path(node) == "R.str" and node.args else node
    return inner.value if isinstance(inner, ast.Constant) and isinstance(inner.value, str) else None


def _is_tensor(value: Value) -> bool:
    return isinstance(value, UntypedConstant) or (
        isinstance(value, g.Operand) and not isinstance(value.type, g.ScalarType)
    )


def _unknown_operator(path: str, origin: Origin) -> DiagnosticError:
    """A near miss of a name that we know is a slip. Any other may well be one of TVM's operators."""
    known = [f"R.{name}" for name in OPERATORS]
    moved = next((name for name in known if name.rpartition(".")[2] == path.rpartition(".")[2]), None)
    if fix := f"Did you mean `{moved}`?" if moved else suggestion(path, known, cutoff=0.9):
        return fault(origin, "undefined-name", f"Relax has no `{path}`.", fix)
    fix = "Write it as a `@T.prim_func` and call that with `R.call_tir`, or build it from other operators."
    return unsupported(origin, f"`{path}`", fix)
