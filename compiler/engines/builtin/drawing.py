"""Draws the entry's graph as it stands once calls are placed and fused, and finds the code that each call became."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from compiler.common.side import Side
from compiler.ir import graph as g
from compiler.ir.expr import Var
from compiler.ir.module import CallingConvention, LoopFunction, Module
from compiler.ir.origin import Origin
from compiler.ir.printer.expressions import show
from compiler.ir.stmt import CallFunction, CallLibrary, LaunchKernel
from compiler.ir.visit import statements
from compiler.ops.rewrite import only_calls
from compiler.ops.table import OPERATORS
from compiler.passes.graph.storage import is_view
from compiler.passes.placement.reading import runs_on
from compiler.results.diagram import Arrow, Box, BoxGroup, Diagram, Kind, Operation


def draw_graph(stages: Mapping[str, Module], final: Module | None, symbols: Mapping[str, str]) -> Diagram | None:
    """None for a program of loops alone. One that was refused is drawn as far as it got, with no `final` module.

    `symbols` are the names of the host's functions in the LLVM source.
    """
    graphs = {name: each for name, each in stages.items() if isinstance(each.functions[each.entry], g.GraphFunction)}
    if not graphs:
        return None
    stage = "FuseOps" if "FuseOps" in graphs else list(graphs)[-1]
    last = list(graphs.values())[-1]
    called = {
        binding.var: binding.value.function
        for binding in g.all_bindings(g.graph_function(last, last.entry))
        if isinstance(binding.value, g.CallLoops | g.CallHost)
    }
    drawing = _Drawing(graphs[stage], called, final, symbols)
    return Diagram(stage=stage, boxes=drawing.boxes, arrows=drawing.arrows, branches=drawing.branches)


class _Drawing:
    def __init__(
        self, module: Module, called: Mapping[g.GraphVar, str], final: Module | None, symbols: Mapping[str, str]
    ) -> None:
        """`called` names the loop function that computes a variable in the end."""
        self.module, self.called, self.final, self.symbols = module, called, final, symbols
        self.target: Side | None = final.loop_function(final.entry).memory if final else None
        self.boxes: list[Box] = []
        self.arrows: list[Arrow] = []
        self.branches: list[BoxGroup] = []
        self._box_of: dict[g.GraphVar, int] = {}
        self._readers: dict[Var, int] = {}  # the box that reads each size from data
        self._branch: int | None = None

        entry = only_calls(g.graph_function(module, module.entry))
        for param in entry.params:
            operation = _operation(param.name, param, param.origin)
            self._box_of[param] = self._add("input", "Input", self._home(param), [operation], [])
        for binding in entry.bindings:
            self._binding(binding)
        for number, leaf in enumerate(g.leaves(entry.result)):
            operation = _operation(g.name_of(leaf), leaf, entry.return_origin, g.constants_read(leaf))
            self._add("output", f"Output {number}", self._home(leaf), [operation], [leaf])

    def _binding(self, binding: g.Binding) -> None:
        value, var = binding.value, binding.var
        device, operations = runs_on(binding) or self.target, [_step(binding)]
        match value:
            case g.IfElse():
                box = self._choice(binding, value)
            case g.WhileLoop():
                box = self._loop(binding, value)
            case g.ReadSize(_, size):
                box = self._add("check", "Read size", device, [operations[0].replace(name=size.name)], [value])
                self._readers[size] = box
            case g.Place("to_vdevice"):
                box = self._add("copy", "Copy", device, operations, [value])
            case g.AssertOp():
                box = self._add("check", "Check", device, operations, [value])
            case g.CallOperator() | g.CallLoops() | g.CallGraph() | g.CallHost() if not is_view(value):
                box = self._call(binding, device)
            case _:
                box = self._add("view", "View", device, operations, [value])
        self._box_of[var] = box
        given = g.variables_in(g.sizes_in(*(arg.type for arg in getattr(value, "args", ()))))
        for size in g.variables_in(g.sizes_in(var.type)):
            if size not in given and self._readers.get(size, box) != box:
                self.arrows.append(Arrow(source=self._readers[size], target=box, is_control=True))

    def _call(self, binding: g.Binding, device: Side | None) -> int:
        call, operations = binding.value, [_step(binding)]
        kind: Kind = "call"
        callee = self.module.functions.get(getattr(call, "function", ""))
        if isinstance(call, g.CallGraph) and isinstance(callee, g.GraphFunction) and callee.bindings:
            given = dict(zip(callee.params, call.args, strict=True))
            operations = [_step(each, given) for each in only_calls(callee).bindings] or operations
        elif isinstance(callee, LoopFunction):
            calls = [each for each in statements(callee.body) if isinstance(each, CallLibrary)]
            if calls:
                kind = "library"
                operations = [operations[0].replace(name=", ".join(f"{c.library}.{c.routine}" for c in calls))]
        title = self.called.get(binding.var, callee.name if callee else binding.var.name)
        if not self.final or title not in self.final.functions:
            return self._add(kind, title, device, operations, [call])
        kernels = _kernels(self.final, title)
        return self._add(kind, title, device, operations, [call], function=self.symbols.get(title), kernels=kernels)

    def _choice(self, binding: g.Binding, choice: g.IfElse) -> int:
        condition = _operation(g.name_of(choice.condition), choice.condition, binding.origin)
        decision = self._add("if", "If", Side.HOST, [condition], [choice.condition])
        for title, branch in zip(("then", "else"), choice.branches, strict=True):
            if branch.bindings:
                self.arrows.append(Arrow(source=decision, target=len(self.boxes), is_control=True))
                self._group(title, branch)
        result = _operation(binding.var.name, binding.var, binding.origin)
        merge = self._add("merge", "End if", self._home(binding.var), [result], [b.result for b in choice.branches])
        if not all(branch.bindings for branch in choice.branches):
            self.arrows.append(Arrow(source=decision, target=merge, is_control=True))
        return merge

    def _loop(self, binding: g.Binding, loop: g.WhileLoop) -> int:
        state = _operation(binding.var.name, binding.var, binding.origin)
        self._box_of[loop.state] = self._add("if", "While", Side.HOST, [state], [loop.initial])
        if loop.body.bindings:
            self._group("repeated", loop.body)
        return self._add("merge", "End while", self._home(binding.var), [state], [loop.body.result])

    def _group(self, title: str, branch: g.Branch) -> None:
        around, self._branch = self._branch, len(self.branches)
        self.branches.append(BoxGroup(title=title, parent=around))
        for inner in branch.bindings:
            self._binding(inner)
        self._branch = around

    def _add(
        self,
        kind: Kind,
        title: str,
        device: Side | None,
        operations: list[Operation],
        reads: Iterable[g.GraphCall | g.Operand],
        **code: Any,
    ) -> int:
        sources = dict.fromkeys(self._box_of[var] for value in reads for var in g.variables_read(value))
        self.arrows += [Arrow(source=source, target=len(self.boxes)) for source in sources]
        self.boxes.append(
            Box(kind=kind, title=title, device=device, operations=operations, branch=self._branch, **code)
        )
        return len(self.boxes) - 1

    def _home(self, value: g.Operand) -> Side | None:
        if isinstance(value.type, g.ScalarType):
            return Side.HOST
        return next(filter(None, g.devices_of(value.type)), self.target)


def _step(binding: g.Binding, given: Mapping[g.GraphVar, g.Operand] | None = None) -> Operation:
    """In a fused group, `given` holds what the caller passes, since that is where the constants are."""
    value, given = binding.value, given or {}
    passed = [given[var] for var in g.variables_read(value) if var in given]
    constants = [each for operand in (value, *passed) for each in g.constants_read(operand)]
    match value:
        case g.CallOperator(operator):
            name = operator.removeprefix("nn.")
        case g.CallLoops(function) | g.CallGraph(function) | g.CallHost(function):
            name = _operator_of(function)
        case g.AssertOp(_, message):
            name = message
        case _:
            name = binding.var.name
    return _operation(name, binding.var, binding.origin, constants)


def _operator_of(function: str) -> str:
    """LegalizeOps names a loop function after its operator, and adds a number to keep namesakes apart."""
    known = {operator.short_name for operator in OPERATORS.values()}
    stems = (function[:end] for end in range(len(function), len(function.rstrip("0123456789")) - 1, -1))
    return next((stem for stem in stems if stem in known), function)


def _operation(name: str, value: g.Operand, origin: Origin, constants: Iterable[g.Constant] = ()) -> Operation:
    return Operation(
        name=name,
        variable=g.name_of(value),
        type=_type(value.type),
        constants=[f"{each.name}: {_type(each.type)}" for each in constants],
        lines=origin.lines,
        nodes=list(origin.nodes),
    )


def _type(whole: g.GraphType) -> str:
    match whole:
        case g.TupleType(fields):
            return ", ".join(map(_type, fields))
        case g.TensorType(shape, dtype) if shape:
            return f"{dtype}[{', '.join(map(show, shape))}]"
    return str(whole.dtype)


def _kernels(final: Module, name: str) -> list[str]:
    """Those that a function launches, itself or through the functions that it calls."""
    function = final.loop_function(name)
    if function.convention == CallingConvention.KERNEL:
        return [name]
    callees = [each.function for each in statements(function.body) if isinstance(each, CallFunction | LaunchKernel)]
    return list(dict.fromkeys(kernel for callee in callees for kernel in _kernels(final, callee)))
