"""Turns a graph of ATen calls into a module."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.frontends.graph.control import choose, repeat_while
from compiler.frontends.pytorch.aliases import Cell
from compiler.frontends.pytorch.archive import check_unpacked
from compiler.frontends.pytorch.graph import Graph, Input, Part, TorchNode, Weight, flattened, leaf_names
from compiler.frontends.pytorch.operators.aten import Aten, Unavailable
from compiler.frontends.pytorch.operators.converter import SHARING, Sharing
from compiler.frontends.pytorch.operators.table import apply_operator, check_operators, out_of_place
from compiler.ir import graph as g
from compiler.ir.expr import Expr
from compiler.ir.module import Module
from compiler.ir.origin import Origin, unsupported


def translate(graph: Graph, notes: list[Diagnostic]) -> Module:
    check_operators(graph.all_nodes())
    aten = Aten(["main", *(each.name for each in graph.inputs)], notes)
    translator, params = _Translator(aten), []
    for each in graph.inputs:
        tensor = g.TensorType(aten.sizes(each.shape), each.dtype)
        params.append(g.GraphVar(each.name, tensor, origin=Origin(nodes=(each.name,))))
        translator.values[each] = Cell(params[-1], each.name)
    with aten.at(Origin(nodes=("output",)), "output"):
        module = aten.module(aten.function("main", params, aten.one_or_tuple(translator.body(graph)), aten.origin))
    names = (
        leaf_name
        for result, name in zip(map(translator.resolve, graph.outputs), graph.output_names, strict=True)
        for leaf, leaf_name in zip(flattened(result), leaf_names(result, name), strict=True)
        if leaf is not None
    )
    return module.replace(output_names=tuple(names))


class _Translator:
    def __init__(self, aten: Aten) -> None:
        self.aten = aten
        self.values: dict[Input | Weight | TorchNode, Any] = {}  # a tensor's is a Cell
        self.weight_bytes = 0

    def body(self, graph: Graph) -> list[g.Operand]:
        aten = self.aten
        for node in graph.nodes:
            with aten.at(Origin(nodes=(node.place,)), node.name.strip("_")):
                try:
                    self.values[node] = self.node(node)
                except DiagnosticError as error:  # a model has no lines, so the message has to say where
                    message = f"At `{node.place}`: {error.diagnostic.message}"
                    raise DiagnosticError(error.diagnostic.replace(message=message)) from None
        outputs = [each for each in flattened(self.read(graph.outputs)) if each is not None]
        for each in outputs:
            if not isinstance(each, g.Operand | Expr | int | float):
                raise unsupported(aten.origin, f"a `{type(each).__name__}` as a model's output", "Return tensors.")
        return [aten.tensor(each) for each in outputs]

    def node(self, node: TorchNode) -> Any:
        aten = self.aten
        args = self.read(node.args)
        if node.operator == "cond":
            return self.choice(args[0], args[1], args[2])
        if node.operator == "while_loop":
            return self.loop(*args[:3])
        operator = out_of_place(node.operator)
        result = apply_operator(aten, operator, args, {name: self.read(each) for name, each in node.keywords.items()})
        if isinstance(result, list):
            result[: len(node.shapes)] = map(self.as_recorded, result, node.shapes)
        elif node.shapes and operator == node.operator:
            result = self.as_recorded(result, node.shapes[0])
        first = self.resolve(node.args[0]) if node.args else None
        if not isinstance(first, Cell) or (operator == node.operator and operator not in SHARING):
            return _cells(result, Cell)
        if operator in SHARING:
            view = _cells(result, partial(self.view, first, args[0], SHARING[operator]))
            if operator != node.operator:  # such as `unsqueeze_`, after which the old name means the view
                self.rename(node.args[0], view)
            return view
        first.write(aten, aten.broadcast(aten.cast(result, aten.dtype(args[0])), aten.shape(args[0])))
        if first.root.name:
            aten.note_update(first.root.name)
        return first

    def as_recorded(self, result: Any, shape: list[int | Expr] | None) -> Any:
        """Export writes `n - 1` where we would write `max(n - 1, 0)`, and its later calls rely on that spelling."""
        if shape is None or not isinstance(result, g.Operand) or not g.variables_in(self.aten.shape(result)):
            return result
        return self.aten.match_cast(result, self.aten.sizes(shape))

    def view(self, base: Cell, before: g.Operand, sharing: Sharing, value: g.Operand) -> Cell:
        if self.aten.dtype(value) is not self.aten.dtype(before):
            return Cell(value)
        return base.view(value, self.aten.calls_between(before, value) if sharing is Sharing.ALWAYS else None)

    def rename(self, reference: Input | Weight | TorchNode | Part, cell: Cell) -> None:
        if isinstance(reference, Part):
            self.values[reference.node][reference.index] = cell
        else:
            self.values[reference] = cell

    def choice(self, condition: Any, then: Graph, otherwise: Graph) -> Any:
        aten = self.aten
        if isinstance(condition, bool | int):
            condition = aten.tensor(bool(condition))
        condition = g.Scalar(condition, origin=aten.origin) if isinstance(condition, Expr) else aten.truth(condition)

        def branch(graph: Graph) -> g.Operand:
            results = [each if isinstance(each, g.GraphVar) else aten.bind(each) for each in self.body(graph)]
            return aten.one_or_tuple(results)

        chosen = choose(aten, condition, partial(branch, then), partial(branch, otherwise))
        return [Cell(each) for each in g.leaves(chosen)]

    def loop(self, test: Graph, step: Graph, initial: list[Any]) -> Any:
        aten = self.aten

        def called(graph: Graph, args: Sequence[g.Operand]) -> list[g.Operand]:
            self.values |= dict(zip(graph.inputs, map(Cell, args), strict=True))
            return self.body(graph)

        def with_test(state: Sequence[g.Operand]) -> list[g.Operand]:
            return [aten.reshape(aten.truth(called(test, state)[0]), []), *state]

        first = with_test([aten.tensor(each) for each in initial])
        _, *last = repeat_while(aten, first, lambda _, *state: with_test(called(step, state)))
        return [Cell(each) for each in last]

    def resolve(self, argument: Any) -> Any:
        if isinstance(argument, Part):
            results = self.values[argument.node]
            if not isinstance(results, list) or not -len(results) <= argument.index < len(results):
                raise unsupported(self.aten.origin, f"result {argument.index} of `{argument.node.place}`")
            return results[argument.index]
        if isinstance(argument, Weight) and argument not in self.values:
            array = argument.tensor.array()
            self.weight_bytes += array.nbytes
            check_unpacked("The weights unpack to at least", self.weight_bytes)  # views of a block can outgrow it
            name = argument.name.replace("CONSTANTS.", "constant_")
            self.values[argument] = Cell(self.aten.constant(array, name), argument.name)
        return self.values[argument] if isinstance(argument, Input | Weight | TorchNode) else argument

    def read(self, argument: Any) -> Any:
        """The argument as an operator gets it, with each tensor's present value."""
        value = self.resolve(argument)
        if isinstance(value, list):
            return [self.read(each) for each in value]
        value = value.read(self.aten) if isinstance(value, Cell) else value
        if isinstance(value, Unavailable):
            raise unsupported(self.aten.origin, value.construct, value.fix)
        return value


def _cells(result: Any, make: Any) -> Any:
    if isinstance(result, list | tuple):
        return [_cells(each, make) for each in result]
    return make(result) if isinstance(result, g.Operand) else result
