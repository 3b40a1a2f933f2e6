from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count

from compiler.common.side import Side
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.equal import function_key
from compiler.ir.expr import Buffer, Expr, Load, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.node import Node
from compiler.ir.origin import Origin
from compiler.ir.printer.expressions import show
from compiler.ir.stmt import Allocate
from compiler.ir.visit import find, substitute_all, used_vars
from compiler.ops.loops import Loops, Tensor
from compiler.ops.rewrite import (
    GraphRewriter,
    NewFunctions,
    identity,
    map_graph_functions,
    only_calls,
    operands_in,
)
from compiler.ops.sizes import same_size
from compiler.ops.table import OPERATORS, expand
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.graph.storage import borrowed_outputs, is_view
from compiler.passes.placement.plan_devices import DEVICES_PLANNED


def _first_without_loops(module: Module) -> Node | None:
    for function in map(only_calls, g.graph_functions(module)):
        for binding in g.all_bindings(function):
            if isinstance(binding.value, g.CallOperator | g.MatchCast) and not is_view(binding.value):
                return binding
        if number := next((each for each in operands_in(function) if isinstance(each, g.Number)), None):
            return number
        if body := next(filter(borrowed_outputs, g.bodies(function)), None):
            return body.replace(origin=body.return_origin)
    return None


LEGALIZED = Invariant(
    "legalized",
    _first_without_loops,
    "No loop function computes this value, so there is nothing to run for it.",
    "written a loop function for each operator, and a copy for each output that needs one.",
)


@compiler_pass("LegalizeOps", requires=[DEVICES_PLANNED], ensures=[LEGALIZED])
def legalize_ops(module: Module, context: Context) -> Module:
    """Replace each operator by a call of a loop function that computes it.

    `R.matmul` says what to compute, and nothing about how. Its loop function is the plainest possible how: one loop for
    each axis, made for exactly these shapes. `R.call_tir` allocates the result and passes it as the last argument, so
    the loops write to memory while the graph still sees only values. Operators whose loops come out alike share one.

    A reshape gets no loops, since it is the same memory under another shape. The caller owns the outputs' memory,
    though, so an output that is an input, a constant or another output gets a copy.
    """
    library = LoopLibrary(module)
    module = map_graph_functions(module, lambda function: _Legalizer(function, library, context).run())
    return library.new.added_to(module)


class LoopLibrary:
    """The loop functions that have been written so far."""

    def __init__(self, module: Module) -> None:
        self.new = NewFunctions(module)
        self._names: dict[Hashable, str] = {}

    def call(
        self, loops: Loops, inputs: Mapping[Tensor, g.Operand], result: Tensor, sizes: Sequence[Var]
    ) -> g.CallLoops:
        """A call of a function that computes `result`. `sizes` are the caller's; the function gets its own."""
        stages = loops.stages_for(result)
        allocations = tuple(Allocate(stage.buffer, origin=loops.origin) for stage in stages[:-1])
        body = allocations + tuple(stmt for stage in stages for stmt in stage.nest)
        read = {load.buffer for load in find(body, Load)}
        args = {tensor.buffer: operand for tensor, operand in inputs.items() if tensor.buffer in read}

        buffers = [*args, result.buffer]
        shapes = [size for buffer in buffers for size in buffer.shape]
        used = used_vars((*shapes, *body))
        own_sizes = {var: var.replace() for var in sizes if var in used}
        passed = tuple(var for var in own_sizes if var not in shapes)  # `m` and `n`, if the shapes show only `m + n`
        own_buffers = {each: each.replace(shape=substitute_all(each.shape, own_sizes)) for each in buffers}
        params: tuple[Buffer | Var, ...] = (*own_buffers.values(), *(own_sizes[var] for var in passed))
        function = LoopFunction(loops.name, params, substitute_all(body, own_sizes | own_buffers), origin=loops.origin)

        key = function_key(function)
        if key not in self._names:
            self._names[key] = self.new.add(function)
        result_type = g.TensorType(result.shape, result.dtype)
        return g.CallLoops(self._names[key], tuple(args.values()), result_type, passed, origin=loops.origin)


class _Legalizer(GraphRewriter):
    def __init__(self, function: g.GraphFunction, library: LoopLibrary, context: Context) -> None:
        super().__init__()
        self.library, self.context = library, context
        self.function = only_calls(function)
        self.device: Side | None = None  # of the binding in hand
        self.variables = g.size_variables(function)
        self.item_names = {
            (binding.value.source, binding.value.index): binding.var.name
            for binding in g.all_bindings(function)
            if isinstance(binding.value, g.Item)
        }
        self.read = {identity(leaf) for operand in self._outermost_operands() for leaf in g.leaves(operand)}

    def _outermost_operands(self) -> Iterator[g.Operand]:
        yield from (body.result for body in g.bodies(self.function))
        for binding in g.all_bindings(self.function):
            assert isinstance(binding.value, g.GraphCall)
            yield from g.own_args(binding.value)

    def run(self) -> g.GraphFunction:
        return self.body(self.function)

    def visit(self, binding: g.Binding) -> None:
        call = self.value(binding.value)
        assert isinstance(call, g.GraphCall)
        self.device = next(filter(None, g.devices_of(binding.var.type)), None)
        if isinstance(call, g.MatchCast):
            call = self._checked_reshape(call)
        if isinstance(call, g.CallOperator):
            self.replacements[binding.var] = self._operator(call, binding.var)
        elif isinstance(call, g.IfElse):
            self.bindings.append(binding.replace(value=call.replace(condition=_as_scalar(call.condition))))
        elif isinstance(call, g.WhileLoop):
            self.bindings.append(binding.replace(value=call.replace(initial=self._first_state(call))))
        elif isinstance(call, g.AssertOp):
            self.bindings.append(binding.replace(value=call.replace(args=tuple(map(_as_scalar, call.args)))))
        else:
            self.device = Side.HOST if isinstance(call, g.CallHost | g.ReadSize) else self.device
            args = tuple(g.map_leaves(arg, self._in_memory) for arg in call.args)
            self.bindings.append(binding.replace(value=call.replace(args=args)))

    def result(self, body: g.Body) -> g.Operand:
        result = self.operand(body.result)
        borrowed, positions = borrowed_outputs(body.replace(bindings=tuple(self.bindings), result=result)), count()

        def owned(leaf: g.Operand) -> g.Operand:
            (self.device,) = g.devices_of(leaf.type)
            return self._copy(leaf, body.return_origin) if next(positions) in borrowed else leaf

        return g.map_leaves(result, owned) if borrowed else result

    def _first_state(self, loop: g.WhileLoop) -> g.Operand:
        devices = iter(g.devices_of(loop.state.type))

        def stored(leaf: g.Operand) -> g.Operand:
            self.device = next(devices)
            return self._in_memory(leaf)

        return g.map_leaves(loop.initial, stored)

    def _checked_reshape(self, cast: g.MatchCast) -> g.CallOperator:
        (source,), origin = cast.args, cast.origin
        for axis, (old, new) in enumerate(zip(g.sizes_in(source.type), cast.shape, strict=True)):
            if not same_size(old, new):
                message = f"{g.name_of(source)}.shape[{axis}] must be {show(new)}"
                self._check(build.equal(old, new), message, origin)
        return g.CallOperator("reshape", cast.args, {"shape": cast.shape}, origin=origin)

    def _check(self, condition: Expr, message: str, origin: Origin) -> None:
        check = g.AssertOp((g.Scalar(condition, origin=origin),), message, origin=origin)
        self.emit(g.GraphVar("checked", g.TupleType(()), origin=origin), check)

    def _loops(self, var: g.GraphVar, loops: Loops, inputs: Mapping[Tensor, g.Operand], result: Tensor) -> g.GraphVar:
        call = self.library.call(loops, inputs, result, self.variables)
        return self.emit(var, call.replace(result=var.type))

    def _operator(self, call: g.CallOperator, var: g.GraphVar) -> g.Operand:
        can_view = OPERATORS[call.operator].is_view and not self.function.is_group
        if can_view and isinstance(var.type, g.TensorType) and not isinstance(call.args[0], g.Number):
            self.context.remark(f"`{var.name}` needs no loops: it is its operand's memory under another shape.")
            return self.emit(var, g.CallOperator("reshape", call.args, {"shape": var.type.shape}, origin=call.origin))
        loops, inputs, result = expand(call)
        for condition, message in () if self.function.is_group else loops.requirements:
            self._check(condition, message, call.origin)
        if isinstance(result, Tensor):
            return self._loops(var, loops, inputs, result)
        # Each item that is read gets a call of its own, which can then fuse with whatever reads it.
        fields: list[g.Operand] = []
        for index, tensor in enumerate(result):
            name = self.item_names.get((var, index), f"{var.name}_{index}")
            field = g.GraphVar(name, g.TensorType(tensor.shape, tensor.dtype, self.device), origin=var.origin)
            if tensor not in inputs and (var, index) in self.read:
                self._loops(field, loops, inputs, tensor)
            fields.append(inputs.get(tensor, field))
        return g.Tuple(tuple(fields), origin=var.origin)

    def _in_memory(self, operand: g.Operand) -> g.Operand:
        return self._copy(operand, operand.origin) if isinstance(operand, g.Number) else operand

    def _copy(self, operand: g.Operand, origin: Origin) -> g.GraphVar:
        assert isinstance(operand.type, g.TensorType)
        literal = operand.value if isinstance(operand, g.Number) else None
        loops = Loops("fill" if literal else "copy", origin)
        source = Tensor(Buffer("x", operand.type.shape, operand.type.dtype, origin=origin), "", literal)
        var = g.GraphVar(f"{g.name_of(operand)}_copy", g.placed(operand.type, iter([self.device])), origin=origin)
        return self._loops(var, loops, {source: operand}, loops.compute(source.shape, lambda i: source[i]))


def _as_scalar(condition: g.Operand) -> g.Operand:
    return g.Scalar(condition.value, origin=condition.origin) if isinstance(condition, g.Number) else condition
