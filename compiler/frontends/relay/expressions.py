"""Reads expressions. A function is read at its calls, with their types, so it needs no annotations of its own."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, TypeAlias

from lark import Token

from compiler.common.counts import counted
from compiler.common.side import Side
from compiler.frontends.dialects import Dialect
from compiler.frontends.graph.control import choose
from compiler.frontends.relay.annotations import RelayTensorType, conformed, pattern_in_comment, read_pattern
from compiler.frontends.relay.constants import RelayConstants
from compiler.frontends.relay.grammar import Syntax, origin_of
from compiler.frontends.relay.literals import read_attributes, read_device, read_number
from compiler.frontends.relay.operators.converter import Relay
from compiler.frontends.relay.paste import Paste
from compiler.frontends.relay.releases import apply_in_dialect
from compiler.frontends.relay.untyped import UntypedValue, weight_type
from compiler.frontends.tvmscript.scope import suggestion
from compiler.ir import graph as g
from compiler.ir.origin import Origin, fault, require_within, unsupported
from compiler.ir.printer.graph import type_text

_OPERATIONS_PER_FUNCTION = 10  # what one counts as: it is copied for each set of argument types

_MARKS = {"Primitive": "is_primitive", "Composite": "composite", "Compiler": "codegen"}
_BROADCASTING = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "power")
_INFIX = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "==": "equal",
    "!=": "not_equal",
}


@dataclass(eq=False)
class RelayClosure:
    """A `def` or a `fn`, with the names that it can see."""

    name: str
    syntax: Syntax
    scope: Scope
    is_being_read: bool = False
    lifted: dict[Any, tuple[str, tuple[g.Operand, ...]]] = field(default_factory=dict)  # by its arguments' types

    def __post_init__(self) -> None:
        signature, self.result, self.body = self.syntax.children[-3:]
        self.origin = origin_of(signature)
        self.variables: list[Syntax] = [node for node in signature.children if node.data == "variable"]
        given = read_attributes(signature.children)
        self.device = read_device(given.get("virtual_device", given.get("result_se_scope")), self.origin)
        marks = {ours: given[theirs] for theirs, ours in _MARKS.items() if given.get(theirs)}
        self.marks = {name: name == "is_primitive" or str(mark) for name, mark in marks.items()}


Value: TypeAlias = g.Operand | RelayClosure | UntypedValue
Scope: TypeAlias = ChainMap[str, Value]  # by name, with its `%` or `@`


class Reader:
    def __init__(self, paste: Paste, builder: Relay, dialect: Dialect) -> None:
        self.paste, self.builder, self.dialect = paste, builder, dialect
        self.constants = RelayConstants(paste, builder)

    def operand(self, node: Syntax, scope: Scope, name: str = "lv") -> g.Operand:
        return as_operand(self.value(node, scope, name), origin_of(node))

    def value(self, node: Syntax, scope: Scope, name: str = "lv", written: str = "") -> Value:
        """`written` is what diagnostics call it, where the user never wrote `name`."""
        match node:
            case Syntax("operator", [operator, _]) if name == "lv":
                written = f"{operator}(...)"
        with self.builder.at(replace(origin_of(node), written=written), name):
            return self._value(node, scope, name)

    def _value(self, node: Syntax, scope: Scope, name: str) -> Value:
        builder = self.builder
        match node:
            case Syntax("local" | "global", [token]):
                return self._look_up(token, scope)
            case Syntax("operator", [operator, Syntax(_, arguments)]) if operator != "call_lowered":
                return self._operator(str(operator), arguments, scope)
            case Syntax("operator", [_, Syntax(_, arguments)]):
                return self._call_lowered(arguments, scope)
            case Syntax("call", [callee, Syntax(_, arguments)]):
                return self.call(self.value(callee, scope), self._arguments(arguments, scope))
            case Syntax("infix", [left, symbol, right]):
                return self._operator(_INFIX[symbol], [left, right], scope)
            case Syntax("literal", [token]):
                return self._literal(token, node, 1)
            case Syntax("negation", [_, Syntax("literal", [Token("NUMBER") as token])]):
                return self._literal(token, node, -1)
            case Syntax("negation", [_, operand]):
                return self._operator("negative", [operand], scope)
            case Syntax("meta"):
                return self.constants.read(node)
            case Syntax("tuple", fields):
                return builder.tuple_of([self.operand(each, scope) for each in fields])
            case Syntax("item", [whole, index]):
                return self._item(self.value(whole, scope), index[1:])
            case Syntax("function"):
                return RelayClosure("fn" if re.fullmatch(r"[lg]v|v\d+", name) else name, node, _snapshot(scope))
            case Syntax("if", [condition, then, otherwise]):
                return self._choice(self.operand(condition, scope), then, otherwise, scope)
        return self._body(node, scope.new_child(), name)

    def _choice(self, condition: g.Operand, then: Syntax, otherwise: Syntax, scope: Scope) -> g.Operand:
        return choose(
            self.builder, condition, lambda: self.operand(then, scope), lambda: self.operand(otherwise, scope)
        )

    def _body(self, body: Syntax, scope: Scope, name: str) -> Value:
        *lines, last = body.children
        for line in lines:
            match line:
                case Syntax("binding", [variable, value]):
                    scope[str(variable)] = self.value(value, scope, variable_name(variable), str(variable))
                case Syntax("let", [Syntax(_, [variable, *_]) as declared, value]):
                    bound = self.value(value, scope, variable_name(variable))
                    if isinstance(bound, RelayClosure):
                        bound.scope.setdefault(str(variable), bound)  # so that recursion is named as such
                    else:
                        with self.builder.at(origin_of(line), variable_name(variable)):
                            bound = self._hinted(self._declared(bound, declared), device_of(declared))
                    scope[str(variable)] = bound
                case Syntax("effect", [value]):
                    self.value(value, scope)
        return self.value(last, scope, name)

    def _look_up(self, token: Token, scope: Scope) -> Value:
        """Both names and tuple items have dots: `%layer1.0.weight`, `%3.0`. The longest name that is defined wins."""
        name, indices = str(token), list[str]()
        while name not in scope and name.rpartition(".")[2].isdecimal():
            name, _, index = name.rpartition(".")
            indices.insert(0, index)
        if name not in scope:
            fix = suggestion(name, scope, cutoff=0.75) or f"Make it a parameter: `{name}: Tensor[(2, 3), float32]`."
            if name.startswith("@"):
                fix = f"Paste `def {name}` too. If TVM has already lowered it, print the module before `LowerTE`."
            raise fault(self.builder.origin, "undefined-name", f"`{name}` is not defined.", fix)
        value = scope[name]
        for index in indices:
            value = self._item(value, index)
        return value

    def _item(self, value: Value, index: str) -> g.Operand:
        origin = self.builder.origin
        whole = as_operand(value, origin)
        if not isinstance(whole.type, g.TupleType):
            raise fault(origin, "shape-mismatch", "This is a tensor, and only a tuple has items.", f"Drop `.{index}`.")
        if len(index) > 9 or int(index) >= len(whole.type.fields):
            message = f"This tuple has {counted(len(whole.type.fields), 'item')}, and `.{index}` is not one of them."
            raise fault(origin, "shape-mismatch", message, "Count its items from 0.")
        return g.item(whole, int(index))

    def _literal(self, token: Token, node: Syntax, sign: int) -> g.Number:
        """Early versions printed no width, so only the comment tells `1 /* ty=int64 */` from an int32."""
        value, dtype = read_number(token)
        noted = None if re.search(r"[fiu]\d+$", token) else pattern_in_comment(self.paste, node)
        if isinstance(noted, RelayTensorType) and not noted.shape and not dtype.is_bool:
            dtype = noted.dtype if noted.dtype.is_float == dtype.is_float else dtype
        if dtype.is_integer and not dtype.holds(int(sign * value)):
            raise fault(self.builder.origin, "dtype-mismatch", f"This does not fit in {dtype}.", "Use a wider type.")
        return self.builder.number(sign * value, dtype)

    def _arguments(self, nodes: Sequence[Syntax], scope: Scope) -> list[Value]:
        return [self.value(node, scope) for node in nodes if node.data != "attribute"]

    def _operator(self, operator: str, nodes: Sequence[Syntax], scope: Scope) -> Value:
        values, attributes, origin = self._arguments(nodes, scope), read_attributes(nodes), self.builder.origin
        if operator == "on_device" and values and isinstance(values[0], RelayClosure):
            return values[0]  # a function is in no memory
        if operator in _BROADCASTING and len(values) == 2:
            for value, other in (values, values[::-1]):
                if isinstance(value, UntypedValue) and isinstance(other, g.Operand):
                    self.constants.assume_like(value, other.type)
        inputs: list[g.Operand] = []
        for value in values:
            if isinstance(value, UntypedValue) and inputs:
                value.settle(weight_type(operator, inputs, attributes, origin))
            inputs.append(as_operand(value, origin))
        return apply_in_dialect(self.builder, operator, inputs, attributes, self.dialect)

    def _call_lowered(self, nodes: Sequence[Syntax], scope: Scope) -> Value:
        match self._arguments(nodes, scope):
            case [callee, g.Tuple() | g.GraphVar(type=g.TupleType()) as arguments]:
                return self.call(callee, g.items(arguments))
        message = "`call_lowered` takes a function, and one tuple of its arguments."
        raise fault(self.builder.origin, "syntax", message, "Write `call_lowered(@f, (%x, %y))`.")

    def call(self, callee: Value, values: Sequence[Value]) -> g.Operand:
        builder, origin = self.builder, self.builder.origin
        if not isinstance(callee, RelayClosure):
            raise fault(origin, "syntax", "This calls a tensor.", "Call an operator, an `@` function or a `fn`.")
        if len(values) != len(callee.variables):
            message = (
                f"This function takes {counted(len(callee.variables), 'argument')}, but the call gives {len(values)}."
            )
            fix = f"Pass `({', '.join(variable.children[0] for variable in callee.variables)})`."
            raise fault(origin, "shape-mismatch", message, fix, [(callee.origin, "This is the function.")])
        args = [self._declared(value, variable) for value, variable in zip(values, callee.variables, strict=True)]
        key = tuple(arg if isinstance(arg, RelayClosure) else type_text(_unplaced(arg.type)) for arg in args)
        if key not in callee.lifted:
            callee.lifted[key] = self._lift(callee, args)
        name, captured = callee.lifted[key]
        tensors = (arg for arg in args if not isinstance(arg, RelayClosure))
        return builder.bind(g.CallGraph(name, (*tensors, *captured), origin=origin))

    def _lift(
        self, callee: RelayClosure, args: Sequence[g.Operand | RelayClosure]
    ) -> tuple[str, tuple[g.Operand, ...]]:
        builder, scope, params = self.builder, callee.scope.new_child(), []
        if callee.is_being_read:
            raise unsupported(builder.origin, "recursion", "Write the steps out one after another.")
        subject = f"With a function for each set of argument types, {len(builder.functions):,} so far, the size is"
        size = len(builder.functions) * _OPERATIONS_PER_FUNCTION
        require_within(builder.origin, "unrolled_size", subject, size, "Use a smaller graph")
        for variable, arg in zip(callee.variables, args, strict=True):
            token = variable.children[0]
            if not isinstance(arg, RelayClosure):
                device = device_of(variable) or (callee.device if callee.marks else None)
                arg = g.GraphVar(variable_name(token), g.placed(arg.type, repeat(device)), origin=origin_of(token))
                params.append(arg)
            scope[str(token)] = arg
        with builder.body():
            result = self.result_of(callee, scope)
            return builder.lift(builder.function(callee.name, params, result, callee.origin, **callee.marks))

    def result_of(self, function: RelayClosure, scope: Scope) -> g.Operand:
        function.is_being_read = True
        result = self.operand(function.body, scope, "gv")
        function.is_being_read = False
        with self.builder.at(function.origin, "gv"):
            if function.result:
                result = conformed(self.builder, result, function.result, "The result")
            return result if function.marks else self._hinted(result, function.device)

    def _declared(self, value: Value, variable: Syntax) -> g.Operand | RelayClosure:
        """The value, as the variable that it is bound to declares it."""
        token, _, annotation = variable.children
        if isinstance(value, RelayClosure):
            return value
        if isinstance(value, UntypedValue):
            value = value.settle(annotation and self.constants.static_type(read_pattern(annotation)))
        return conformed(self.builder, value, annotation, f"`{token}`") if annotation else value

    def _hinted(self, value: g.Operand | RelayClosure, device: Side | None) -> Any:
        if device is None or isinstance(value, RelayClosure):
            return value
        return self.builder.place("hint_on_device", value, device)


def as_operand(value: Value, origin: Origin) -> g.Operand:
    if isinstance(value, RelayClosure):
        raise unsupported(origin, "a function where a tensor is needed", "Call it, and use its result.")
    return value.settle(None) if isinstance(value, UntypedValue) else value


def variable_name(token: str) -> str:
    """`%x` becomes `x`, and `%3` becomes `v3`."""
    return f"v{token[1:]}" if token[1].isdecimal() else token[1:]


def device_of(variable: Syntax) -> Side | None:
    given = read_attributes([variable.children[1]])
    return read_device(given.get("virtual_device", given.get("se_scope")), origin_of(variable))


def _unplaced(given: g.GraphType) -> g.GraphType:
    return g.placed(given, repeat(None))


def _snapshot(scope: Scope) -> Scope:
    """A later line that binds a name again must not change what a function means."""
    return ChainMap(*(dict(names) for names in scope.maps))
