"""Evaluates graph functions by their operators' NumPy meanings."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from compiler.analysis.facts import MAX_SIZE
from compiler.common.arrays import Array
from compiler.common.contents import release_mapped_pages
from compiler.common.diagnostic import DiagnosticError
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.expr import Cast, Expr, FloatConst, Var
from compiler.ir.origin import Origin, fault, require_within
from compiler.ir.sizes import evaluate_size, solve_sizes
from compiler.ops.table import apply_meaning
from compiler.reference.nudges import APPROXIMATED
from compiler.reference.run import Evaluation

Value = Any  # an array (of rank 0 for a scalar), or a tuple of values
LoopCaller = Callable[[str, list[Array]], Array | None]


def evaluate_graph(run: Evaluation, values: Mapping[str, Array], call_loops: LoopCaller) -> dict[str, Array]:
    """The entry's outputs, keyed "0", "1", ... `call_loops` runs a loop function on arrays, in place."""
    entry = g.graph_function(run.module, run.module.entry)
    with np.errstate(all="ignore"):
        result = _Call(run, entry, [values[param.name] for param in entry.params], call_loops).run(entry)
    return {str(position): np.array(leaf) for position, leaf in enumerate(_leaves(result))}


def _leaves(value: Value) -> list[Array]:
    return [leaf for field in value for leaf in _leaves(field)] if isinstance(value, tuple) else [value]


class _Call:
    """One call of a graph function."""

    def __init__(
        self,
        evaluation: Evaluation,
        function: g.GraphFunction,
        args: Sequence[Value],
        call_loops: LoopCaller,
    ) -> None:
        self.evaluation, self.call_loops = evaluation, call_loops
        self.module, self.nudge = evaluation.module, evaluation.nudge
        self.values = dict(zip(function.params, args, strict=True))
        self.sizes: dict[Var, int] = {}
        pairs: list[tuple[Expr, int]] = []
        signature = g.TupleType(tuple(param.type for param in function.params))
        for leaf, array in zip(g.leaf_types(signature), _leaves(tuple(args)), strict=True):
            if isinstance(leaf, g.TensorType):
                pairs.extend(zip(leaf.shape, array.shape, strict=True))
            elif leaf.value:
                pairs.append((leaf.value, int(array)))
        for var, solution in solve_sizes([(size, build.index(got, size.origin)) for size, got in pairs]).items():
            self.sizes[var] = int(self.number(solution))

    def run(self, body: g.Body) -> Value:
        bindings, result = body.bindings, body.result
        own = {binding.var for binding in bindings}
        readers = Counter(
            var for value in (*(each.value for each in bindings), result) for var in g.variables_read(value)
        )
        for binding in bindings:
            self.values[binding.var] = self.bound_value(binding)
            release_mapped_pages()
            for var in g.variables_read(binding.value):
                readers[var] -= 1
                if not readers[var] and var in own:
                    del self.values[var]  # so that a deep model does not hold all its layers at once
        return self.operand(result)

    def bound_value(self, binding: g.Binding) -> Value:
        match binding.value:
            case g.CallOperator() as call:
                self.check_room(binding.var.type, call.origin)
                if call.operator == "reshape" and isinstance(binding.var.type, g.TensorType):
                    # Beside a size that comes to 0, only the type still tells what a -1 stands for.
                    call = call.replace(attributes={"shape": binding.var.type.shape})
                value = self.in_type(self.apply(call), binding.var.type, call.origin)
                return self.nudge.of(value) if self.nudge and call.operator in APPROXIMATED else value
            case g.CallLoops(name, args, result, sizes) as call:
                self.check_room(result, call.origin)
                outputs = [np.zeros(self.shape(leaf), leaf.dtype.name) for leaf in g.leaf_types(result)]
                given = [*map(self.operand, args), *outputs, *map(self.number, sizes)]
                self.call_function(name, given)
                return tuple(outputs) if isinstance(result, g.TupleType) else outputs[0]
            case g.CallGraph(name, args):
                callee = g.graph_function(self.module, name)
                return _Call(self.evaluation, callee, list(map(self.operand, args)), self.call_loops).run(callee)
            case g.CallHost(name, args):
                return self.call_function(name, list(map(self.operand, args)))
            case g.Place(args=args):
                return self.operand(args[0])
            case g.MatchCast(args, shape) as cast:
                array, wanted = self.operand(args[0]), tuple(int(self.number(size)) for size in shape)
                if array.shape != wanted:
                    raise self.bad_sizes(cast.origin, f"A tensor of shape {array.shape} is cast to shape {wanted}")
                return array
            case g.AssertOp(args, message) as check:
                if not self.operand(args[0]).item():
                    said = f"The program stopped at a failed check: {message.rstrip('.')}."
                    fix = "Give inputs for which the check holds, or change the check."
                    raise fault(check.origin, "assertion-failed", said, fix)
                return ()
            case g.IfElse(condition, then, otherwise):
                return self.run(then if self.operand(condition).item() else otherwise)
            case g.WhileLoop(initial, state, body):
                self.values[state] = self.operand(initial)
                while self.values[state][0].item():
                    self.evaluation.budget.require(0)
                    self.values[state] = self.run(body)
                return self.values.pop(state)
            case g.ReadSize(args, size) as read:
                self.sizes[size] = number = self.operand(args[0]).item()
                if not 0 <= number <= MAX_SIZE:
                    said = f"The size `{size.name}` is read as {number}, but a size is from 0 to {MAX_SIZE:,}."
                    raise fault(read.origin, "assertion-failed", said, "Give inputs that lead to such a size.")
                self.evaluation.sizes_read.setdefault(size.name, set()).add(number)
                return np.array(number, np.int64)
            case operand:
                return self.operand(operand)

    def call_function(self, name: str, given: Sequence[Value]) -> Array | None:
        pairs = zip(given, self.module.loop_function(name).params, strict=True)
        return self.call_loops(name, [np.asarray(value, param.dtype.name, order="C") for value, param in pairs])

    def operand(self, operand: g.Operand) -> Value:
        match operand:
            case g.GraphVar():
                return self.values[operand]
            case g.Constant(name):
                return self.module.constants[name]
            case g.Number(value) | g.Scalar(value):
                return np.array(self.number(value), value.dtype.name)
            case g.Tuple(fields):
                return tuple(map(self.operand, fields))
            case g.Item(source, index):
                return self.operand(source)[index]

    def apply(self, call: g.CallOperator) -> Value:
        failure = f"`R.{call.operator}` fails on these inputs"
        try:
            return apply_meaning(call, map(self.operand, call.args), self.number)
        except ZeroDivisionError:
            message, fix = f"{failure}: an integer is divided by zero.", "Give it divisors that are not zero."
            raise fault(call.origin, "division-by-zero", message, fix) from None
        except IndexError as error:
            fix = "Keep the indices in range" + (', or use `mode="clip"`.' if "mode" in call.attributes else ".")
            raise fault(call.origin, "out-of-bounds", f"{failure}: {error}.", fix) from None
        except ValueError as error:
            if not self.sizes:  # the type rule should have refused it
                raise
            raise self.bad_sizes(call.origin, f"{failure}: {error}") from None

    def in_type(self, value: Value, expected: g.GraphType, origin: Origin) -> Value:
        """A meaning may work in a more exact type than its result's, but must arrive at the same shape."""
        if isinstance(expected, g.TupleType):
            return tuple(self.in_type(*pair, origin) for pair in zip(value, expected.fields, strict=True))
        array, shape = np.asarray(value).astype(expected.dtype.name, copy=False), self.shape(expected)
        if array.shape != shape:
            problem = f"This result has shape {array.shape}, but its type comes to {shape}"
            raise self.bad_sizes(origin, problem) if self.sizes else AssertionError(problem)
        return array

    def check_room(self, result: g.GraphType, origin: Origin) -> None:
        for leaf in g.leaf_types(result):
            shape = self.shape(leaf)
            if min(shape, default=0) < 0:
                raise self.bad_sizes(origin, f"This result would have shape {shape}")
            size = math.prod(max(each, 1) for each in shape) * leaf.dtype.bytes  # NumPy refuses (0, 2**62) too
            require_within(origin, "tensor_mb", "This result takes", size)

    def bad_sizes(self, origin: Origin, problem: str) -> DiagnosticError:
        sizes = ", ".join(f"{var.name} = {value}" for var, value in self.sizes.items())
        fix = "Choose sizes that suit it, with `--dim` or through the inputs' shapes."
        return fault(origin, "shape-mismatch", f"{problem}, with {sizes}.", fix)

    def shape(self, leaf: g.TensorType | g.ScalarType) -> tuple[int, ...]:
        return tuple(int(self.number(size)) for size in leaf.shape) if isinstance(leaf, g.TensorType) else ()

    def number(self, value: Expr) -> float:
        if isinstance(value, FloatConst):
            return value.value
        if isinstance(value, Cast) and value.dtype.is_float:
            return float(self.number(value.value))
        result = evaluate_size(value, self.sizes)
        if result is None:
            raise self.bad_sizes(value.origin, "A size here divides by zero")
        return result
