"""`@T.macro` and `@T.inline`: statements that are written out anew at each call."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from compiler.frontends.tvmscript.expressions import read_arguments, read_value
from compiler.frontends.tvmscript.jumps import remove_jumps
from compiler.frontends.tvmscript.scope import Scope
from compiler.ir.origin import Origin, require_within, unsupported

_OPERATIONS = (ast.stmt, ast.BinOp, ast.Call, ast.Subscript)


@dataclass(frozen=True)
class Macro:
    definition: ast.FunctionDef
    home: Scope | None  # whose names its body sees; None for those of its caller

    def bind(self, call: ast.Call, caller: Scope) -> Scope:
        """The scope of its body. An argument stands, unevaluated, wherever its parameter does."""
        signature, scope = self.definition.args, (self.home or caller).child()
        names = [arg.arg for arg in signature.args]
        args, keywords = read_arguments(call, caller)
        defaults = zip(reversed(names), reversed(signature.defaults), strict=False)
        given = dict(zip(names, args, strict=False))
        values = {name: read_value(node, scope) for name, node in defaults} | given | keywords
        if set(values) != set(names) or len(args) > len(names) or given.keys() & keywords.keys():
            message = f"`{self.definition.name}` takes ({', '.join(names)}), which these arguments do not fit."
            raise caller.fault(call, "syntax", message, "Give one argument for each parameter.")
        scope.names.update(values)
        return scope


class Expansions:
    """Counts what one function's macros write out: a few that each call the next twice would fill any memory."""

    def __init__(self) -> None:
        self._operations = 0

    def add(self, macro: Macro, origin: Origin) -> None:
        self._operations += sum(isinstance(node, _OPERATIONS) for node in ast.walk(macro.definition))
        subject = "With its macros written out, the function's operations number at least"
        require_within(origin, "unrolled_size", subject, self._operations, "Use a loop")


def is_macro(definition: ast.FunctionDef, scope: Scope) -> bool:
    return any(scope.path(decorator) in ("T.macro", "T.inline") for decorator in definition.decorator_list)


def define_macro(definition: ast.FunctionDef, scope: Scope) -> None:
    signature = definition.args
    if signature.vararg or signature.kwarg or signature.kwonlyargs or signature.posonlyargs:
        raise unsupported(scope.origin(definition), "a macro with other than plain parameters", "Name each of them.")
    options = [each for decorator in definition.decorator_list for each in getattr(decorator, "keywords", [])]
    is_hygienic = all(read_value(each.value, scope) for each in options if each.arg == "hygienic")
    remove_jumps(definition, scope)
    scope.define(definition.name, Macro(definition, scope if is_hygienic else None))
