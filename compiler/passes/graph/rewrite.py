"""Rebuilding a graph function one binding at a time, which every graph pass does."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.expr import Expr, Var
from compiler.ir.module import Function, Module
from compiler.ir.stmt import CallFunction, LaunchKernel
from compiler.ir.visit import statements
from compiler.ops.attributes import map_expressions
from compiler.ops.calls import substitute_type
from compiler.ops.sizes import substitute_size


class Rewriter:
    """Collects the new bindings, and knows what each old variable and size has become."""

    def __init__(self, sizes: Mapping[Var, Expr] | None = None) -> None:
        self.sizes = sizes or {}
        self.replacements: dict[g.GraphVar, g.Operand] = {}
        self.bindings: list[g.Binding] = []

    def size(self, size: Expr) -> Expr:
        return substitute_size(size, self.sizes) if self.sizes else size

    def operand(self, operand: g.Operand) -> g.Operand:
        match operand:
            case g.GraphVar():
                return self.replacements.get(operand, operand)
            case g.Scalar(value):
                return operand.replace(value=build.cast(self.size(value), value.dtype))
            case g.Tuple(fields):
                return operand.replace(fields=tuple(map(self.operand, fields)))
            case g.Item(source, index):
                return g.item(self.operand(source), index)
        return operand

    def value(self, value: g.GraphCall | g.Operand) -> g.GraphCall | g.Operand:
        if not isinstance(value, g.GraphCall):
            return self.operand(value)
        args = tuple(map(self.operand, value.args))
        if isinstance(value, g.CallOperator):
            attributes = {name: map_expressions(each, self.size) for name, each in value.attributes.items()}
            return value.replace(args=args, attributes=attributes)
        if isinstance(value, g.CallLoops):
            result = substitute_type(value.result, self.sizes)
            return value.replace(args=args, result=result, sizes=tuple(map(self.size, value.sizes)))
        return value.replace(args=args)

    def emit(self, var: g.GraphVar, value: g.GraphCall | g.Operand) -> g.GraphVar:
        self.bindings.append(g.Binding(var, value, origin=value.origin))
        return var

    def keep(self, binding: g.Binding) -> None:
        self.bindings.append(binding.replace(value=self.value(binding.value)))

    def finish(self, function: g.GraphFunction) -> g.GraphFunction:
        return function.replace(bindings=tuple(self.bindings), result=self.operand(function.result))


def only_calls(function: g.GraphFunction) -> g.GraphFunction:
    """The function without the bindings that merely rename, pack or unpack. Their values stand where they are used."""
    if all(isinstance(binding.value, g.GraphCall) for binding in function.bindings):
        return function
    rewriter = Rewriter()
    for binding in function.bindings:
        if isinstance(binding.value, g.GraphCall):
            rewriter.keep(binding)
        else:
            rewriter.replacements[binding.var] = rewriter.operand(binding.value)
    return rewriter.finish(function)


def identity(operand: g.Operand) -> Hashable:
    """A value that is equal for two operands that name the same tensor in the same way."""
    if isinstance(operand, g.Item):
        return identity(operand.source), operand.index
    return operand.name if isinstance(operand, g.Constant) else operand


def name_of(operand: g.Operand) -> str:
    if isinstance(operand, g.Item):
        return f"{name_of(operand.source)}_{operand.index}"
    return operand.name if isinstance(operand, g.GraphVar | g.Constant) else "const"


def operands_in(function: g.GraphFunction) -> Iterator[g.Operand]:
    """Every operand that is written in the function, those inside tuples and items too."""
    pending: list[g.GraphCall | g.Operand] = [function.result, *(each.value for each in reversed(function.bindings))]
    while pending:
        value = pending.pop()
        if isinstance(value, g.GraphCall):
            pending.extend(value.args)
            continue
        yield value
        pending.extend(
            value.fields if isinstance(value, g.Tuple) else [value.source] if isinstance(value, g.Item) else []
        )


def map_graph_functions(module: Module, change: Callable[[g.GraphFunction], g.GraphFunction]) -> Module:
    functions = module.functions.values()
    return module.with_functions(change(each) if isinstance(each, g.GraphFunction) else each for each in functions)


def callees(function: Function) -> list[str]:
    if isinstance(function, g.GraphFunction):
        values = (binding.value for binding in function.bindings)
        return [value.function for value in values if isinstance(value, g.CallLoops | g.CallGraph)]
    return [stmt.function for stmt in statements(function) if isinstance(stmt, CallFunction | LaunchKernel)]


def reachable(module: Module, roots: Iterable[str]) -> set[str]:
    found: set[str] = set()
    pending = list(roots)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending.extend(callees(module.functions[name]))
    return found


class NewFunctions:
    """The functions that a pass adds to a module, named as TVM would name them: `add`, `add1`, `add2`."""

    def __init__(self, module: Module) -> None:
        self.functions: list[Function] = []
        self._taken = set(module.functions)
        self._numbers: dict[str, int] = {}

    def add(self, function: Function) -> str:
        name = stem = function.name
        while name in self._taken:
            self._numbers[stem] = self._numbers.get(stem, 0) + 1
            name = f"{stem}{'_' if stem[-1].isdigit() else ''}{self._numbers[stem]}"
        self._taken.add(name)
        self.functions.append(function.replace(name=name))
        return name

    def added_to(self, module: Module) -> Module:
        """They go ahead of the graph functions, so that callees stand above their callers."""
        old = list(module.functions.values())
        place = next((at for at, each in enumerate(old) if isinstance(each, g.GraphFunction)), len(old))
        return module.with_functions([*old[:place], *self.functions, *old[place:]])
