"""Works out, on demand, the small tensors that decide shapes.

An exporter writes `x.view(x.size(0), -1)` as Shape, Gather, Concat and Reshape. All of them are converted like any
other node. When Reshape asks for its target, the calls behind it are evaluated, and `prune.py` later drops those that
no data reads. A tensor that holds symbolic sizes is an array of polynomials.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from compiler.analysis.polynomial import Polynomial
from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic
from compiler.frontends.builder import Builder
from compiler.frontends.onnx.symbolic import Undecided, apply_to_sizes, plain, variables_of
from compiler.ir import graph as g
from compiler.ir.dtype import DType
from compiler.ir.expr import Expr, FloatConst, IntConst, Var
from compiler.ir.origin import diagnostic_at, fault, require_within, unsupported
from compiler.ir.sizes import evaluate_size
from compiler.ops.attributes import map_expressions
from compiler.ops.sizes import as_size, volume
from compiler.ops.table import OPERATORS


class SizesNeeded(Exception):
    """The import has to start again, with numbers for these symbolic sizes."""

    def __init__(self, variables: Iterable[Var]) -> None:
        self.names = sorted({var.name for var in variables})


class KnownValues(Builder):
    """A builder that remembers how each value was made."""

    def __init__(self, reserved: Iterable[str]) -> None:
        super().__init__(reserved)
        self.notes: list[Diagnostic] = []
        self.specialised: dict[g.GraphVar, Array] = {}
        self._given: dict[g.GraphVar, Array | None] = {}
        self.given_sizes: dict[Var, int] = {}
        self._definitions: dict[g.GraphVar, g.GraphCall | g.Operand] = {}
        self._sources: dict[g.GraphVar, frozenset[g.GraphVar]] = {}
        self._values: dict[g.GraphVar, Any] = {}
        self._constant_bytes = self._computed_bytes = 0

    def constant(self, array: Array, name: str = "const") -> g.Constant | g.Number:
        """They can outgrow the file: varints widen, and a loop reads its body's tensors in each iteration."""
        self._constant_bytes += array.nbytes
        subject, advice = "With this tensor, the model unpacks to", "Use a smaller model, or a part of this one"
        require_within(self.origin, "model_mb", subject, self._constant_bytes, advice)
        return super().constant(array, name)

    def add_input(self, param: g.GraphVar, given: Array | None) -> None:
        self._given[param] = given
        self._sources[param] = frozenset([param])
        if given is not None:
            pairs = zip(self.shape(param), given.shape, strict=True)
            self.given_sizes |= {size: number for size, number in pairs if isinstance(size, Var)}

    def match_cast(self, tensor: g.Operand, shape: Sequence[Expr]) -> g.Operand:
        """Symbolic sizes are taken to be equal where they meet, unless the given inputs make one of them broadcast."""
        for pair in zip(self.shape(tensor), shape, strict=True):
            numbers = {evaluate_size(size, self.given_sizes) for size in pair}
            if len(numbers) == 2 and 1 in numbers and None not in numbers:
                ones = [size for size in pair if evaluate_size(size, self.given_sizes) == 1]
                if variables := g.variables_in(ones):
                    raise SizesNeeded(variables)
        return super().match_cast(tensor, shape)

    def bind(self, value: g.GraphCall | g.Operand) -> g.GraphVar:
        var = super().bind(value)
        self._definitions[var] = value
        self._sources[var] = self.sources(value)
        return var

    def definition(self, tensor: g.Operand) -> g.GraphCall | g.Operand:
        return self._definitions.get(tensor, tensor) if isinstance(tensor, g.GraphVar) else tensor

    def sources(self, value: g.GraphCall | g.Operand) -> frozenset[g.GraphVar]:
        """The model's inputs on whose elements it depends. Their shapes do not count."""
        return frozenset().union(*(self._sources[var] for var in g.variables_read(value)))

    def if_constant(self, tensor: g.Operand) -> Array | None:
        if self.sources(tensor):
            return None
        try:
            return self.numbers(tensor)
        except SizesNeeded:
            return None

    def numbers(self, tensor: g.Operand) -> Array:
        value: Array = self._value(tensor)
        if value.dtype == object:
            raise SizesNeeded(variables_of(value))
        return value

    def as_sizes(self, tensor: g.Operand) -> tuple[Expr, ...]:
        elements = self._value(tensor).ravel()
        exact = (each if isinstance(each, Polynomial) else Polynomial.of(self.whole(each)) for each in elements)
        return tuple(as_size(each, self.origin) for each in exact)

    def whole(self, number: float) -> int:
        if not math.isfinite(number):
            raise fault(self.origin, "bad-attribute", f"A size or an axis here is {number}.", "Give it an integer.")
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
        assert isinstance(operand, g.GraphVar), "the importer makes no scalars"
        if operand not in self._values:
            self._values[operand] = self._specialise(operand) if operand in self._given else self._evaluate(operand)
        return self._values[operand]

    def _specialise(self, param: g.GraphVar) -> Array:
        given, name = self._given[param], param.name
        if given is None:
            message = f"The input `{name}` decides a shape, so its value is needed to compile the model."
            fix = f"Give `{name}` in `--inputs`, or export the model with it as a constant."
            raise fault(self.origin, "unsupported", message, fix)
        shown = f"its value, {given.tolist()}" if given.size <= 8 else "its value"
        message = f"The input `{name}` decides a shape or an axis, so the program is specialised on {shown}."
        fix = "The program checks that value when it runs. For another, import the model again with that input."
        self.notes.append(diagnostic_at(self.origin, "specialised", message, fix, severity="note"))
        with np.errstate(all="ignore"):
            self.specialised[param] = given.astype(self.dtype(param).name)
        return self.specialised[param]

    def _evaluate(self, var: g.GraphVar) -> Any:
        match self._definitions[var]:
            case g.CallOperator() as call:
                return self._apply(call, var.type)
            case g.MatchCast((tensor,)):
                return self._value(tensor)
            case g.IfElse(condition, then, otherwise):
                return self._value((then if self.numbers(condition).item() else otherwise).result)
            case operand if isinstance(operand, g.Operand):
                return self._value(operand)
        raise unsupported(self.origin, "a shape that is computed in this way", "Export the model with fixed shapes.")

    def _apply(self, call: g.CallOperator, result: g.GraphType) -> Any:
        args = [self._value(arg) for arg in call.args]
        in_shapes = g.variables_in(g.sizes_in(result))
        if in_shapes:
            raise SizesNeeded(in_shapes)
        self._check_room(result)
        variables = [*variables_of(tuple(args)), *_variables_in(call.attributes)]
        failure = f"A shape here comes from `R.{call.operator}`, which fails"
        try:
            if variables:
                return plain(apply_to_sizes(call, args, self.origin), result)
            declared = OPERATORS[call.operator]
            attributes = {name: _as_numbers(value) for name, value in call.attributes.items()}
            with np.errstate(all="ignore"):
                return plain(declared.numpy(*declared.arguments(args, attributes)), result)
        except Undecided:
            raise SizesNeeded(variables) from None
        except ZeroDivisionError:
            raise fault(self.origin, "division-by-zero", f"{failure}: it divides by zero.", "Correct it.") from None
        except IndexError as error:
            raise fault(self.origin, "out-of-bounds", f"{failure}: {error}.", "Keep the indices in range.") from None

    def _check_room(self, result: g.GraphType) -> None:
        for leaf in g.leaf_types(result):
            assert isinstance(leaf, g.TensorType)
            self._computed_bytes += (volume(leaf.shape).constant or 0) * leaf.dtype.bytes
            subject = "With this one, the values that decide shapes take"
            require_within(self.origin, "tensor_mb", subject, self._computed_bytes)


def _variables_in(attributes: Mapping[str, Any]) -> list[Var]:
    found: list[Expr] = []
    map_expressions(tuple(attributes.values()), found.append)
    return g.variables_in(found)


def _as_numbers(attribute: Any) -> Any:
    if isinstance(attribute, DType):
        return np.dtype(attribute.name)
    return map_expressions(attribute, lambda size: evaluate_size(size, {}))
