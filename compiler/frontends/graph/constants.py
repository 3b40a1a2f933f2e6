"""Works out, on demand, the small tensors that decide shapes.

An exporter writes `x.view(x.size(0), -1)` as Shape, Gather, Concat and Reshape, and a trace does much the same. All are
converted like any other call. When the reshape asks for its target, the calls behind it are evaluated by their
operators' NumPy meanings, and those that no data reads are left out of the function. A tensor that holds symbolic sizes
is an array of polynomials.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from compiler.analysis.polynomial import Polynomial
from compiler.common import limits
from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.frontends.graph.broadcasting import broadcast, stretched
from compiler.frontends.graph.builder import Builder, Size
from compiler.frontends.graph.equal_sizes import is_broadcasting
from compiler.frontends.graph.symbolic import Undecided, apply_to_sizes, plain, variables_of
from compiler.ir import graph as g
from compiler.ir.expr import Expr, FloatConst, IntConst, Var
from compiler.ir.module import Module
from compiler.ir.origin import fault, over_limit
from compiler.ir.sizes import evaluate_size
from compiler.ops.attributes import map_expressions
from compiler.ops.sizes import as_size, volume
from compiler.ops.table import apply_meaning


class SizesNeeded(Exception):
    """There is no answer without numbers for these symbolic sizes."""

    def __init__(self, variables: Iterable[Var]) -> None:
        self.names = sorted({var.name for var in variables})


class _TooLarge(DiagnosticError):
    pass


class EvaluatingBuilder(Builder):
    """A builder that remembers how each value was made."""

    def __init__(self, reserved: Iterable[str], notes: list[Diagnostic]) -> None:
        super().__init__(reserved)
        self.notes = notes
        self._definitions: dict[g.GraphVar, g.GraphCall | g.Operand] = {}
        self._sources: dict[g.GraphVar, frozenset[g.GraphVar]] = {}
        self._values: dict[g.GraphVar, Any] = {}
        self._computed_bytes = 0

    def bind(self, value: g.GraphCall | g.Operand) -> g.GraphVar:
        var = super().bind(value)
        self._definitions[var] = value
        self._sources[var] = frozenset([var]) if isinstance(value, g.WhileLoop) else self.sources(value)
        return var

    def call(self, operator: str, /, *inputs: g.Operand | float | None, **attributes: Any) -> g.GraphVar:
        """No given input tells whether a size from the data is 1, so the program finds out whether it broadcasts."""
        tensors = [each for each in inputs if isinstance(each, g.Operand)]
        if len(tensors) > 1 and is_broadcasting(operator) and self._has_size_from_data(*tensors):
            remaining = iter(broadcast(self, *tensors))
            inputs = tuple(next(remaining) if isinstance(each, g.Operand) else each for each in inputs)
        return super().call(operator, *inputs, **attributes)

    def broadcast(self, tensor: g.Operand, shape: Iterable[Size]) -> g.Operand:
        sizes = self.sizes(shape)
        return super().broadcast(stretched(self, tensor, sizes) if self._has_size_from_data(tensor) else tensor, sizes)

    def _has_size_from_data(self, *tensors: g.Operand) -> bool:
        return bool(self.sizes_read) and g.has_any_size(self.sizes_read, *(each.type for each in tensors))

    def bindings_for(self, result: g.Operand) -> tuple[g.Binding, ...]:
        return tuple(g.live_bindings(self.bindings, result, stays=lambda value: isinstance(value, g.AssertOp)))

    def module(self, entry: g.GraphFunction) -> Module:
        read = [*(each.value for each in g.all_bindings(entry)), *(body.result for body in g.bodies(entry))]
        used = {constant.name for value in read for constant in g.constants_read(value)}
        self.constants = {name: array for name, array in self.constants.items() if name in used}
        return super().module(entry)

    def definition(self, tensor: g.Operand) -> g.GraphCall | g.Operand:
        return self._definitions.get(tensor, tensor) if isinstance(tensor, g.GraphVar) else tensor

    def sources(self, value: g.GraphCall | g.Operand) -> frozenset[g.GraphVar]:
        """The model's inputs on whose elements it depends. Their shapes do not count, and a loop is one of them."""
        return frozenset().union(*(self._sources.get(var, {var}) for var in g.variables_read(value)))

    def if_constant(self, tensor: g.Operand) -> Array | None:
        """The value, if it depends on no input of the model and is small enough to work out."""
        try:
            return None if self.sources(tensor) else self.known(tensor)
        except (SizesNeeded, _TooLarge):
            return None

    def known(self, tensor: g.Operand) -> Array:
        """The value of a tensor that decides a shape or the structure of the loops. Never ask this of data."""
        value: Array = self._value(tensor)
        if value.dtype == object:
            raise SizesNeeded(variables_of(value))
        return value

    def ints(self, tensor: g.Operand) -> tuple[int, ...]:
        """Like `known`, flattened."""
        return tuple(map(self._whole, self.known(tensor).ravel()))

    def as_sizes(self, tensor: g.Operand) -> tuple[Expr, ...]:
        """Like `ints`, where symbolic sizes will do."""
        elements = self._value(tensor).ravel()
        exact = (each if isinstance(each, Polynomial) else Polynomial.of(self._whole(each)) for each in elements)
        return tuple(as_size(each, self.origin) for each in exact)

    def input_value(self, param: g.GraphVar) -> Array:
        """A format may answer with the value that the user gives."""
        raise self.refuse(f"a shape that depends on the input `{param.name}`")

    def _whole(self, number: float) -> int:
        if not math.isfinite(number):
            raise self.invalid(f"A size or an axis here is {number}.", "Give it an integer.")
        return int(number)

    def _value(self, operand: g.Operand) -> Any:
        match operand:
            case g.Constant(name):
                return self.constants[name]
            case g.Number(IntConst(value) | FloatConst(value)):
                return np.array(value, operand.type.dtype.name)
            case g.Tuple(fields):
                return tuple(map(self._value, fields))
            case g.Item(source, index):
                return self._value(source)[index]
            case g.Scalar(formula):
                raise SizesNeeded(g.variables_in([formula]))
        assert isinstance(operand, g.GraphVar), "a number that an importer makes is a constant"
        pending = [operand]  # a chain of calls may be longer than Python's stack
        while pending:
            made = self.definition(var := pending[-1])
            reads = g.variables_read(g.own_args(made)[0] if isinstance(made, g.Control) else made)
            if waiting := [each for each in reads if each is not var and each not in self._values]:
                pending += reversed(waiting)
            elif pending.pop() not in self._values:
                self._values[var] = self.input_value(var) if made is var else self._evaluate(var)
        return self._values[operand]

    def _evaluate(self, var: g.GraphVar) -> Any:
        match self._definitions[var]:
            case g.CallOperator() as call:
                return self._apply(call, var.type)
            case g.MatchCast((tensor,)) | g.Place(args=(tensor,)):
                return self._value(tensor)
            case g.IfElse(condition, then, otherwise):
                return self._value((then if self.known(condition).item() else otherwise).result)
            case operand if isinstance(operand, g.Operand):
                return self._value(operand)
        raise self.refuse("a shape that is computed in this way", "Export the model with fixed shapes.")

    def _apply(self, call: g.CallOperator, result: g.GraphType) -> Any:
        args = [self._value(arg) for arg in call.args]
        if in_shapes := g.variables_in(g.sizes_in(result)):
            raise SizesNeeded(in_shapes)
        self._check_room(result)
        variables = [*variables_of(tuple(args)), *_variables_in(call.attributes)]
        failure = f"A shape here comes from `R.{call.operator}`, which fails"
        try:
            if variables:
                return plain(apply_to_sizes(call, args, self.origin), result)
            with np.errstate(all="ignore"):
                return plain(apply_meaning(call, args, _number), result)
        except Undecided:
            raise SizesNeeded(variables) from None
        except ZeroDivisionError:
            raise fault(self.origin, "division-by-zero", f"{failure}: it divides by zero.", "Correct it.") from None
        except IndexError as error:
            raise fault(self.origin, "out-of-bounds", f"{failure}: {error}.", "Keep the indices in range.") from None

    def _check_room(self, result: g.GraphType) -> None:
        sizes = ((volume(g.sizes_in(leaf)).constant or 0) * leaf.dtype.bytes for leaf in g.leaf_types(result))
        if (total := self._computed_bytes + sum(sizes)) > limits.allowed("tensor_mb"):
            subject = "With this one, the values that decide shapes take"
            raise _TooLarge(over_limit(self.origin, "tensor_mb", subject, total, "Use smaller shapes").diagnostic)
        self._computed_bytes = total


def _variables_in(attributes: Mapping[str, Any]) -> list[Var]:
    found: list[Expr] = []
    map_expressions(tuple(attributes.values()), found.append)
    return g.variables_in(found)


def _number(size: Expr) -> int:
    if (number := evaluate_size(size, {})) is None:
        raise ZeroDivisionError
    return number
