"""Rebuilding a graph function one binding at a time, which every graph pass does."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar, cast

from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.expr import Expr, Var
from compiler.ir.module import Function, Module
from compiler.ir.stmt import CallFunction, LaunchKernel
from compiler.ir.visit import statements
from compiler.ops.attributes import map_expressions
from compiler.ops.calls import substitute_type
from compiler.ops.sizes import substitute_size

AnyBody = TypeVar("AnyBody", bound=g.Body)


class GraphRewriter:
    """Collects the new bindings, and knows what each old variable and size has become.

    A pass overrides `visit`. `body` calls it for each binding, and `value` goes on into branches.
    """

    def __init__(self, sizes: Mapping[Var, Expr] | None = None) -> None:
        self.sizes = sizes or {}
        self.replacements: dict[g.GraphVar, g.Operand] = {}
        self.bindings: list[g.Binding] = []

    def size(self, size: Expr) -> Expr:
        return substitute_size(size, self.sizes) if self.sizes else size

    def renew(self, var: g.GraphVar) -> g.GraphVar:
        """The variable that stands for a loop's state from now on. A pass that changes types makes a new one."""
        return var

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
        if isinstance(value, g.IfElse):
            then, otherwise = map(self.body, value.branches)
            return value.replace(condition=self.operand(value.condition), then=then, otherwise=otherwise)
        if isinstance(value, g.WhileLoop):
            initial, state = self.operand(value.initial), self.renew(value.state)
            return value.replace(initial=initial, state=state, body=self.body(value.body))
        args = tuple(map(self.operand, value.args))
        if isinstance(value, g.ReadSize):
            return value.replace(args=args, size=self.size(value.size))
        if isinstance(value, g.MatchCast):
            return value.replace(args=args, shape=tuple(map(self.size, value.shape)))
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

    def visit(self, binding: g.Binding) -> None:
        self.keep(binding)

    def result(self, body: g.Body) -> g.Operand:
        return self.operand(body.result)

    def body(self, body: AnyBody) -> AnyBody:
        around, self.bindings = self.bindings, []
        for binding in body.bindings:
            self.visit(binding)
        result = self.result(body)
        inside, self.bindings = self.bindings, around
        return cast("AnyBody", body.replace(bindings=tuple(inside), result=result))


class GraphCopier(GraphRewriter):
    """Makes a new variable for each that it meets, and a new size for each that the body reads."""

    def __init__(self, body: g.Body, sizes: Mapping[Var, Expr] | None = None) -> None:
        super().__init__({**(sizes or {}), **{size: size.replace() for size in g.sizes_read(body)}})

    def renew(self, var: g.GraphVar) -> g.GraphVar:
        self.replacements[var] = new = var.replace(type=substitute_type(var.type, self.sizes))
        return new

    def visit(self, binding: g.Binding) -> None:
        value = self.value(binding.value)
        self.bindings.append(binding.replace(var=self.renew(binding.var), value=value))


class _OnlyCalls(GraphRewriter):
    def visit(self, binding: g.Binding) -> None:
        if isinstance(binding.value, g.GraphCall):
            self.keep(binding)
        else:
            self.replacements[binding.var] = self.operand(binding.value)


def only_calls(function: g.GraphFunction) -> g.GraphFunction:
    """The function without the bindings that merely rename, pack or unpack. Their values stand where they are used."""
    if all(isinstance(binding.value, g.GraphCall) for binding in g.all_bindings(function)):
        return function
    return _OnlyCalls().body(function)


def resolved_calls(function: g.GraphFunction) -> tuple[dict[g.GraphVar, g.GraphCall], list[g.Operand]]:
    """Each call by its variable, and the result of each body, seen through the bindings that merely rename."""
    flat = only_calls(function)
    calls = {each.var: each.value for each in g.all_bindings(flat) if isinstance(each.value, g.GraphCall)}
    return calls, [body.result for body in g.bodies(flat)]


def map_bodies(body: AnyBody, change: Callable[[g.Body], Iterable[g.Binding]]) -> AnyBody:
    """Gives the body and each of its branches new bindings, innermost first. What does not change is kept."""

    def inside(binding: g.Binding) -> g.Binding:
        old = g.branches_of(value := binding.value)
        if (new := tuple(map_bodies(branch, change) for branch in old)) == old:
            return binding
        fields = ("then", "otherwise") if isinstance(value, g.IfElse) else ("body",)
        return binding.replace(value=value.replace(**dict(zip(fields, new, strict=True))))

    def having(old: AnyBody, bindings: tuple[g.Binding, ...]) -> AnyBody:
        return old if bindings == old.bindings else cast("AnyBody", old.replace(bindings=bindings))

    body = having(body, tuple(map(inside, body.bindings)))
    return having(body, tuple(change(body)))


def has_effect(value: g.GraphCall | g.Operand, module: Module) -> bool:
    """Whether it may stop the program, and so matters even if nothing reads its result."""
    if isinstance(value, g.CallGraph):
        return any(has_effect(each.value, module) for each in g.graph_function(module, value.function).bindings)
    if isinstance(value, g.Control):
        return any(has_effect(each.value, module) for branch in value.branches for each in branch.bindings)
    return isinstance(value, g.AssertOp)


def identity(operand: g.Operand) -> Hashable:
    """A value that is equal for two operands that name the same tensor in the same way."""
    if isinstance(operand, g.Item):
        return identity(operand.source), operand.index
    return operand.name if isinstance(operand, g.Constant) else operand


def operands_in(function: g.GraphFunction) -> Iterator[g.Operand]:
    """Every operand that is written in the function, those inside tuples, items and branches too."""
    pending: list[g.GraphCall | g.Operand] = [body.result for body in g.bodies(function)]
    pending += reversed([binding.value for binding in g.all_bindings(function)])
    while pending:
        value = pending.pop()
        if isinstance(value, g.GraphCall):
            pending.extend(g.own_args(value))
            continue
        yield value
        pending.extend(
            value.fields if isinstance(value, g.Tuple) else [value.source] if isinstance(value, g.Item) else []
        )


def map_graph_functions(module: Module, change: Callable[[g.GraphFunction], g.GraphFunction]) -> Module:
    functions = module.functions.values()
    return module.with_functions(change(each) if isinstance(each, g.GraphFunction) else each for each in functions)


def map_open_functions(module: Module, change: Callable[[g.GraphFunction], g.GraphFunction]) -> Module:
    """Leaves out the functions that the entry never reaches, and groups, whose calls are meant to stay as they are."""
    used = reachable(module, [module.entry])
    return map_graph_functions(module, lambda each: change(each) if each.name in used and not each.is_group else each)


def callees(function: Function) -> list[str]:
    if isinstance(function, g.GraphFunction):
        values = (binding.value for binding in g.all_bindings(function))
        return [value.function for value in values if isinstance(value, g.CallLoops | g.CallGraph | g.CallHost)]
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
        self.functions.append(function.replace(name=self.name(function.name)))
        return self.functions[-1].name

    def name(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._numbers[stem] = self._numbers.get(stem, 0) + 1
            name = f"{stem}{'_' if stem[-1].isdigit() else ''}{self._numbers[stem]}"
        self._taken.add(name)
        return name

    def added_to(self, module: Module) -> Module:
        """They go ahead of the graph functions, so that callees stand above their callers."""
        old = list(module.functions.values())
        place = next((at for at, each in enumerate(old) if isinstance(each, g.GraphFunction)), len(old))
        return module.with_functions([*old[:place], *self.functions, *old[place:]])
