from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler.common import limits
from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import DType
from compiler.ir.expr import Expr, FloatConst, IntConst
from compiler.ir.module import Module
from compiler.ir.printer.expressions import python_names
from compiler.ir.printer.graph import MAX_PRINTED_ELEMENTS
from compiler.ir.sizes import evaluate_size
from compiler.ops.attributes import map_expressions
from compiler.ops.operator import Fusion
from compiler.ops.rewrite import GraphRewriter, map_bodies, map_open_functions, operands_in
from compiler.ops.table import OPERATORS, apply_meaning
from compiler.passes.base import Context, compiler_pass

MAX_GROWTH = 2  # how many times more elements a result may have than the constants that it comes from

Value = Any  # an array, or a tuple of values


@compiler_pass("FoldConstant")
def fold_constant(module: Module, context: Context) -> Module:
    """Compute now whatever does not depend on the inputs.

    A transposed weight is the same on every run, so the compiler transposes it once and stores the result. Each value
    is rounded to its type, as a kernel would round it. An `if` whose condition is known becomes the branch that it
    takes, and a check that is known to hold goes.

    Three kinds of line stay. One is a result much larger than what it is made from, such as a broadcast: reading it
    from memory would cost more than computing it. Another widens weights that were stored in floats of 8 bits, or in 4
    bits, to save memory. The last is one that fails, such as a division by zero, which is an error only if the program
    gets there.
    """
    store = _Store(module)
    folded = map_open_functions(module, lambda function: _Folder(store, context).run(function))
    if folded is module:
        return module
    operands = (each for function in g.graph_functions(folded) for each in operands_in(function))
    kept = {*module.constants, *(each.name for each in operands if isinstance(each, g.Constant))}
    return folded.replace(constants={name: array for name, array in store.arrays.items() if name in kept})


class _Store:
    """A name is never reused for other data, so weights that are kept beside a text stay right at every stage."""

    def __init__(self, module: Module) -> None:
        self.arrays = dict(module.constants)
        self.room = limits.allowed("tensor_mb")
        self._names = python_names()
        params = [each.name for function in g.graph_functions(module) for each in function.params]
        sizes = [each.name for function in g.graph_functions(module) for each in g.size_variables(function)]
        for name in dict.fromkeys([*self.arrays, *module.blanks, *params, *sizes]):
            self._names.fresh(name)

    def operand(self, value: Value, like: g.Operand) -> g.Operand:
        """The value as an operand that has the type of `like`, and is named after it."""
        origin, wanted = like.origin, like.type
        if not isinstance(wanted, g.TensorType):
            return g.Tuple(tuple(map(self.operand, value, g.items(like))), origin=origin)
        if not wanted.shape:
            return g.Number(build.const(value.item(), wanted.dtype, origin), origin=origin)
        name = self._names.fresh(g.name_of(like))
        self.arrays[name] = value
        self.room -= value.nbytes
        return g.Constant(name, wanted, origin=origin)


class _Unknown(Exception):
    """The value is known only when the program runs."""


class _Folder(GraphRewriter):
    def __init__(self, store: _Store, context: Context) -> None:
        super().__init__()
        self.store, self.context = store, context
        self.known: dict[g.GraphVar, g.Operand] = {}  # what each variable that is no call's result stands for
        self.folded: set[g.GraphVar] = set()
        # Results that are too large to store, such as a broadcast. A weight that one scales can still be folded.
        self.spread: dict[g.Operand, g.CallOperator] = {}
        self.is_changed = False

    def run(self, function: g.GraphFunction) -> g.GraphFunction:
        """Of a chain of folded lines, only the last is left."""
        result = self.body(function)
        if not self.is_changed:
            return function
        unread = self.folded.difference(each for each in operands_in(result) if isinstance(each, g.GraphVar))
        for binding in g.all_bindings(result):
            if binding.var in self.folded and binding.var not in unread:
                self.context.remark(f"`{binding.var.name}` depends only on constants, and is computed now.")
        return map_bodies(result, lambda body: [each for each in body.bindings if each.var not in unread])

    def visit(self, binding: g.Binding) -> None:
        try:
            self._fold(binding)
            self.is_changed = True
        except _Unknown:
            self.keep(binding)
            if not isinstance(binding.value, g.GraphCall):
                self.known[binding.var] = binding.value

    def _fold(self, binding: g.Binding) -> None:
        var, line = binding.var, "".join(f" on line {number}" for number in binding.origin.lines[:1])
        match binding.value:
            case g.CallOperator() as call if not any(g.devices_of(var.type)):
                self.known[var] = self.store.operand(self._evaluate(call, var), var)
                self.bindings.append(binding.replace(value=self.known[var]))
                self.folded.add(var)
            case g.AssertOp((condition,)) if self._value(condition).item():
                self.context.remark(f"The check{line} always holds.")
                self.replacements[var] = g.Tuple((), origin=binding.origin)
            case g.IfElse(condition, then, otherwise):
                holds = bool(self._value(condition).item())
                taken = then if holds else otherwise
                if g.devices_of(taken.result.type) != g.devices_of(var.type):
                    raise _Unknown
                self.context.remark(f"The condition{line} is always {str(holds).lower()}, so one branch is left.")
                for each in taken.bindings:
                    self.visit(each)
                self.known[var] = self.replacements[var] = self.operand(taken.result)
            case _:
                raise _Unknown

    def _value(self, operand: g.Operand) -> Value:
        match operand := self._followed(operand):
            case g.Constant(name) if name in self.store.arrays:
                return self.store.arrays[name]
            case g.Number(number) | g.Scalar(number):
                return np.array(_number(number), number.dtype.name)
            case g.Tuple(fields):
                return tuple(map(self._value, fields))
            case g.GraphVar() if operand in self.spread:
                return self._compute(self.spread[operand], operand)
        raise _Unknown

    def _followed(self, operand: g.Operand) -> g.Operand:
        while True:
            if isinstance(operand, g.GraphVar) and operand in self.known:
                operand = self.known[operand]
            elif isinstance(operand, g.Item) and isinstance(whole := self._followed(operand.source), g.Tuple):
                operand = whole.fields[operand.index]
            else:
                return operand

    def _evaluate(self, call: g.CallOperator, var: g.GraphVar) -> Value:
        spread = [arg for arg in call.args if self._followed(arg) in self.spread]
        stored = _elements([self._value(arg) for arg in call.args if arg not in spread])
        map_expressions(tuple(call.attributes.values()), _number)  # a symbolic size there makes it unknown
        types, is_elementwise = g.leaf_types(var.type), OPERATORS[call.operator].fusion is Fusion.ELEMENTWISE
        count = sum(math.prod(_shape(each)) for each in types)
        if len(spread) > 1 or (spread and not is_elementwise):
            raise _Unknown
        if count > max(MAX_GROWTH * stored, MAX_PRINTED_ELEMENTS):
            if is_elementwise:
                self.spread[var] = call
            self.context.remark(f"`{var.name}` is constant, but its {count:,} elements are cheaper to compute.")
            raise _Unknown
        if count > MAX_PRINTED_ELEMENTS and _widens_storage(call, types[0].dtype):
            self.context.remark(f"`{var.name}` is constant, but is left to a kernel so that the weights stay small.")
            raise _Unknown
        if count == 0 or count * max(each.dtype.bytes for each in types) > self.store.room:
            raise _Unknown
        return self._compute(call, var)

    def _compute(self, call: g.CallOperator, var: g.GraphVar) -> Value:
        args, types = [self._value(arg) for arg in call.args], g.leaf_types(var.type)
        try:
            with np.errstate(all="ignore"):
                exact = apply_meaning(call, args, _number)
                results = exact if isinstance(var.type, g.TupleType) else [exact]
                rounded = [_rounded(*each) for each in zip(results, types, map(_shape, types), strict=True)]
        except (ZeroDivisionError, IndexError, ValueError):
            self.context.remark(f"`{var.name}` would fail, and is left for when the program runs.")
            raise _Unknown from None
        return tuple(rounded) if isinstance(var.type, g.TupleType) else rounded[0]


def _shape(of: g.GraphType) -> tuple[int, ...]:
    return tuple(int(_number(size)) for size in g.sizes_in(of))


def _widens_storage(call: g.CallOperator, result: DType) -> bool:
    reads_storage = any(leaf.dtype.is_for_storage for arg in call.args for leaf in g.leaf_types(arg.type))
    return call.operator == "unpack" or (reads_storage and not result.is_for_storage)


def _rounded(exact: Value, wanted: g.TensorType | g.ScalarType, shape: tuple[int, ...]) -> Array:
    array = np.asarray(exact).astype(wanted.dtype.name, copy=False)  # a transposed weight stays a view
    assert array.shape == shape, "an operator's meaning disagrees with its type"
    return array


def _number(value: Expr) -> float:
    number = value.value if isinstance(value, IntConst | FloatConst) else None
    if number is None and (value.dtype.is_float or (number := evaluate_size(value, {})) is None):
        raise _Unknown
    return number


def _elements(values: Sequence[Value]) -> int:
    return sum(_elements(each) if isinstance(each, tuple) else each.size for each in values)
